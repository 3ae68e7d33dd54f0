op: head_gate
summary: Scales each head by a softmax, over the heads, of their scores.

axes:
  token: x.shape[:-2]
  head: x.shape[-2:-1]
  col: x.shape[-1:]
inputs:
  x: [token, head, col]
  gain: [head]
outputs:
  y: [token, head, col]

forward: |
  score = gain * Mean(x, col)
  y = x * exp(score) / Sum(exp(score), head)
