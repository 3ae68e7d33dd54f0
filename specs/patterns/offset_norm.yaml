op: offset_norm
summary: RMS norm whose weight is stored less 1.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  weight: [col]
outputs:
  y: [row, col]
saved:
  rstd: [row]

forward: |
  rstd = rsqrt(Mean(x**2, col) + 1e-6)
  y = x * rstd * (1 + weight)
