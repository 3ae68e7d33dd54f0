op: head_norm
summary: RMS norm with a weight for each head.

axes:
  token: x.shape[:-2]
  head: x.shape[-2:-1]
  col: x.shape[-1:]
inputs:
  x: [token, head, col]
  weight: [head, col]
outputs:
  y: [token, head, col]

forward: y = x * rsqrt(Mean(x**2, col) + 1e-6) * weight
