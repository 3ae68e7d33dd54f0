op: head_softmax
summary: Softmax of attention scores, with a learned temperature for each head.

axes:
  batch: x.shape[:1]
  head: x.shape[1:2]
  query: x.shape[2:-1]
  key: x.shape[-1:]
inputs:
  x: [batch, head, query, key]
  temperature: [head]
outputs:
  y: [batch, head, query, key]

forward: |
  score = x * temperature
  power = exp(score - MaxOver(score, key))
  y = power / Sum(power, key)
