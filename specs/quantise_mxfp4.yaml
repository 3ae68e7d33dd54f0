op: quantise_mxfp4
summary: Quantise blocks of 32 elements to MXFP4, two elements to a byte, with a power of two for each block.
include: [shared/microscale.yaml]

axes:
  block: x.shape[:-1]
  member: {size: 32, split: [pair, side = 2]}
inputs:
  x: {axes: [block, member], doc: "Its last dimension is one block: view rows as (..., n // 32, 32)."}
outputs:
  q: {axes: [block, pair], dtype: uint8, doc: "Two E2M1 codes, the first in the low four bits."}
  scale: {axes: [block], dtype: float8_e8m0fnu}

# The sizes 0, 0.5, 1, 1.5, 2, 3, 4 and 6 have the codes 0 to 7. Only 1 / x shows the sign of a zero.
forward: |
  top_power = 4
  size = Cast(Abs(x) * inverse, float4_e2m1fn)
  code = Min(2 * size, size + 2, size / 2 + 4) + 8 * ((x < 0) | (1 / x < 0))
  q = At(code, side, 0) + 16 * At(code, side, 1)
