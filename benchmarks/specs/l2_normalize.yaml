op: l2_normalize
summary: Scale each row to unit length, then by a learned gain for each column.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  gain: [col]
params:
  epsilon: {type: float, default: 1e-12, assume: positive}
outputs:
  y: [row, col]

forward: y = gain * x / sqrt(Sum(x**2, col) + epsilon)
