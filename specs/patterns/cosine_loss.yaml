op: cosine_loss
summary: One less the mean cosine of two tensors' rows.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  other: [row, col]
outputs:
  loss: []

forward: |
  cosine = Sum(x * other, col) * rsqrt(Sum(x**2, col) * Sum(other**2, col) + 1e-12)
  loss = 1 - Mean(cosine, row)
