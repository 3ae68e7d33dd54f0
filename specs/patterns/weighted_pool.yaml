op: weighted_pool
summary: A weighted mean over the tokens of each sequence.

axes:
  batch: x.shape[:1]
  token: x.shape[1:-1]
  col: x.shape[-1:]
inputs:
  x: [batch, token, col]
  weight: [batch, token]
outputs:
  y: [batch, col]

forward: y = Mean(x * weight, token)
