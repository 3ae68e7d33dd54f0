op: swiglu_fp8
summary: Multiply one projection by the SiLU of another, and quantise each group to FP8; the product is q * scale.
include: [shared/fp8.yaml]

axes:
  row: gate.shape[:-1]
  col: {run: "gate.shape[-1:]", split: [group, member = group_size]}
inputs:
  gate: [row, col]
  up: [row, col]
params:
  group_size: {type: int32, default: 128, assume: positive, doc: It must divide the last dimension.}
outputs:
  q: [row, col]
  scale: {axes: [row, group], dtype: float32}

forward: |
  y = gate * sigmoid(gate) * up
  scale = Max(MaxOver(Abs(y), member), 1e-10) / largest
  q = y / scale

backward:
  wrt: []
