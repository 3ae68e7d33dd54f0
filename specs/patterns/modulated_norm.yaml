op: modulated_norm
summary: Layer norm with a scale and a shift for each batch item, as in diffusion transformers.

axes:
  batch: x.shape[:1]
  token: x.shape[1:-1]
  col: x.shape[-1:]
inputs:
  x: [batch, token, col]
  scale: [batch, col]
  shift: [batch, col]
outputs:
  y: [batch, token, col]
saved:
  mean: [batch, token]
  rstd: [batch, token]

forward: |
  mean = Mean(x, col)
  rstd = rsqrt(Mean((x - mean)**2, col) + 1e-6)
  y = (x - mean) * rstd * (1 + scale) + shift
