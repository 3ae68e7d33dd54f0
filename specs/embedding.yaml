op: embedding
summary: Look up a row of a table for each id.

axes:
  token: ids.shape
  entry: weight.shape[:1]
  col: weight.shape[1:]
inputs:
  ids: {axes: [token], dtype: int64, doc: "One that is outside the table gives zeros, and no gradient."}
  weight: [entry, col]
outputs:
  y: [token, col]

forward: y = At(weight, entry, ids)

backward:
  reads: [ids]
  documented:
    - source: each row adds up the gradients of its uses
      formula: dweight = Sum(dy * (ids == entry), token)
