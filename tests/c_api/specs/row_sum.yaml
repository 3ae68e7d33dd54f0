# The gradient of the offset reads no tensor that tells how long a row is.
op: row_sum
axes:
  row: x.shape[:split]
  col: x.shape[split:]
inputs:
  x: [row, col]
  offset: [row]
params:
  split: {type: int32, default: 1}
  shift: {type: float, default: 0}
outputs:
  y: [row]
forward: y = Sum(x + offset, col) + shift
backward:
  wrt: [offset]
  reads: []
