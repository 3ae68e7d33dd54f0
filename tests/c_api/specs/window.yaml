# A result that is both clipped and blended.
op: window
axes:
  row: {run: "x.shape[:1]", clip: [top, height]}
  col: {run: "x.shape[1:]", clip: [left, 2]}
inputs:
  x: [row, col]
params:
  top: {type: int64}
  height: {type: int64}
  left: {type: int64}
outputs:
  y: [row, col]
blend: [y]
forward: y = x + row
