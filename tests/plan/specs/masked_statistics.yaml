op: masked_statistics
summary: Bool inputs, results of other types, and sums along both axes in a forward.
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs:
  x: [row, col]
  keep: {axes: [row, col], dtype: bool}
outputs:
  wide: {axes: [row, col], dtype: float32}
  kept: {axes: [row], dtype: int32}
  profile: [col]
  total: []
forward: |
  chosen = Piecewise((x, keep), (0, True))
  kept = Sum(keep, col)
  wide = chosen - Mean(chosen, col)
  profile = Mean(wide**2, row)
  total = Sum(profile * col, col)
