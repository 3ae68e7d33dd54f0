op: masked_softmax
summary: Attention weights with a bool mask, a causal window, a slope for each head and a broadcast bias.

axes:
  batch: x.shape[:1]
  head: x.shape[1:-2]
  query: x.shape[-2:-1]
  key: x.shape[-1:]
inputs:
  x: [batch, head, query, key]
  mask: {axes: [batch, key], dtype: bool}
  slope: [head]
  bias: {axes: [batch, head, query, key], broadcast: true}
outputs:
  y: [batch, head, query, key]
blend: [y, dx, dbias]

forward: |
  seen = (mask & (key <= query + 5)) | (key == 0)
  score = Piecewise((x + bias - slope * Abs(query - key) / Size(key), seen), (-oo, True))
  weight = exp(score - MaxOver(score, key))
  y = weight / Sum(weight, key)
