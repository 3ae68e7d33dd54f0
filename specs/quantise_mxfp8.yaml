op: quantise_mxfp8
summary: Quantise to MXFP8, in which each 32 elements share a power of two; x is about q * scale.
include: [shared/microscale.yaml]

axes:
  row: x.shape[:-1]
  col: {run: "x.shape[-1:]", split: [block, member = 32]}
inputs:
  x: [row, col]
outputs:
  q: {axes: [row, col], dtype: float8_e4m3fn}
  scale: {axes: [row, block], dtype: float8_e8m0fnu}

forward: |
  top_power = 256
  q = x * inverse
