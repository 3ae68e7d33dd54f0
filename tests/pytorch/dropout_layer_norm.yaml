op: dropout_layer_norm
summary: Drop elements at random, then take the layer norm.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  weight: [col]
params:
  p: {type: double, default: 0.25}
  seed: int64
outputs:
  y: [row, col]
saved:
  mean: [row]
  rstd: [row]

forward: |
  kept = Piecewise((x / (1 - p), Uniform(seed, 0, row, col) >= p), (0, True))
  mean = Mean(kept, col)
  rstd = 1 / sqrt(Mean((kept - mean)**2, col) + 1e-5)
  y = (kept - mean) * rstd * weight
