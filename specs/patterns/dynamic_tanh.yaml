op: dynamic_tanh
summary: A tanh with one learned slope, and a weight and a bias for each column.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  alpha: []
  weight: [col]
  bias: [col]
outputs:
  y: [row, col]

forward: y = weight * tanh(alpha * x) + bias
