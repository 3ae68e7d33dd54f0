op: lookup
summary: Gathers rows of a table, and adds them up by segment.

axes:
  token: ids.shape[:]
  entry: table.shape[:1]
  col: table.shape[1:]
  segment: {size: segments}
inputs:
  table: [entry, col]
  ids: {axes: [token], dtype: int64}
  owner: {axes: [token], dtype: int32}
params:
  segments: {type: int32, assume: nonnegative}
outputs:
  rows: [token, col]
  bags: [segment, col]

forward: |
  rows = At(table, entry, ids)
  bags = Scatter(tanh(rows), token, segment, owner)
