op: two_pairs
summary: Halves of pairs, with a broadcast table that takes a gradient.
axes:
  row: {run: "x.shape[:-1]", split: [half = 2, line]}
  feature: {run: "x.shape[-1:]", split: [pair, side = 2]}
inputs:
  x: [row, feature]
  table: {axes: [row, feature], broadcast: true}
outputs: {y: [row, feature], energy: [line, pair]}
forward: |
  y = Partner(x, side) * table - Partner(x, half) * (side + 1)
  energy = Sum(x**2, half, side)
