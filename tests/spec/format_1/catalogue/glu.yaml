op: glu
summary: Multiply the first half of a dimension by the sigmoid of the second half.

axes:
  outer: x.shape[:dim]
  halved: {run: "x.shape[dim:dim + 1]", split: [half = 2, lane]}
  inner: x.shape[dim + 1:]
inputs:
  x: [outer, halved, inner]
params:
  dim: {type: int32, default: -1, doc: "The dimension to halve, whose length must be even."}
outputs:
  y: [outer, lane, inner]

forward: |
  value = At(x, half, 0)
  gate = sigmoid(At(x, half, 1))
  y = value * gate

backward:
  documented:
    - source: MIOpen, miopenGLUBackward
      formula: dx = Piecewise((dy * gate, half == 0), (dy * value * gate * (1 - gate), True))

c_api:
  miopenGLUForward:
    forward: handle, [input=x], [output=y], uint32_t dim
  miopenGLUBackward:
    backward: handle, [input=x], [outputGrad=dy], [inputGrad=dx], uint32_t dim
