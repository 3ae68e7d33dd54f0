op: dropout
summary: Saves a random bool mask, and gives an integer output.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  bias: {axes: [col], default: 0}
params:
  odds: {type: float, default: 0.5, assume: positive}
  seed: {type: int64, default: 1}
outputs:
  y: [row, col]
  kept: {axes: [row], dtype: int32}
saved:
  keep: {axes: [row, col], dtype: bool}

forward: |
  keep = Uniform(seed, 3, col, row) < 1 / (1 + odds)
  y = Piecewise(((x + bias) * (1 + odds), keep), (0, True))
  kept = Sum(Piecewise((1, keep), (0, True)), col)

backward:
  reads: [keep]
