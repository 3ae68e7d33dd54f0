op: weight_norm
summary: Give each row a learned length.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  length: [row]
outputs:
  y: [row, col]

forward: y = length * x * rsqrt(Sum(x**2, col))
