op: router
summary: The largest probabilities of each row, and their places.

axes:
  row: x.shape[:-1]
  expert: x.shape[-1:]
  k: {size: "Min(count, Size(expert))"}
inputs:
  x: [row, expert]
params:
  count: {type: int32, default: 2, assume: positive}
outputs:
  gate: [row, k]
  chosen: {axes: [row, k], dtype: int32}

forward: |
  e = exp(x - MaxOver(x, expert))
  p = e / Sum(e, expert)
  chosen = ArgTop(p, expert, k)
  gate = At(p, expert, chosen)
