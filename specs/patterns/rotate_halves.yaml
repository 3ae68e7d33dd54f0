op: rotate_halves
summary: Rotary embedding that pairs the two halves of each head.

axes:
  batch: x.shape[:1]
  head: x.shape[1:2]
  token: x.shape[2:3]
  feature: {run: "x.shape[3:]", split: [half = 2, lane]}
inputs:
  x: [batch, head, token, feature]
  cos: [token, feature]
  sin: [token, feature]
outputs:
  y: [batch, head, token, feature]

forward: y = x * cos + (2 * half - 1) * Partner(x, half) * sin

backward:
  wrt: [x]
  reads: [cos, sin]
