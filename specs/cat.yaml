op: cat
summary: Join a list of tensors end to end along one dimension.

axes:
  before: x.shape[:dim]
  along: x.shape[dim]
  after: x.shape[dim + 1:]
inputs:
  x: [before, along, after]
params:
  dim: {type: int32, default: 0, doc: The dimension in which the tensors may differ.}
outputs:
  y: {axes: [before, along, after], joins: along}

forward: y = x

backward:
  reads: []
  documented:
    - source: each tensor takes its own stretch of the gradient
      formula: dx = dy

c_api:
  miopenCatForward:
    forward: handle, int32_t xCount, [x] * xCount, [y], dim
