op: partial_rope
summary: Rotary position embedding of each head's first features, with tables that are read by position.

axes:
  token: x.shape[:-2]
  head: x.shape[-2]
  feature: x.shape[-1]
  position: cos.shape[0]
  pair: cos.shape[1]
inputs:
  x: [token, head, feature]
  cos: {axes: [position, pair], doc: "Twice as many features turn as this has columns, one half with the other."}
  sin: [position, pair]
  positions: {axes: [token], dtype: int64, doc: One that is outside the tables gives zeros where x would turn.}
outputs:
  y: [token, head, feature]

forward: |
  half = Size(pair)
  angle = feature if feature < half else feature - half
  c = At(At(cos, position, positions), pair, angle)
  s = At(At(sin, position, positions), pair, angle)
  y = Piecewise((x * c - At(x, feature, feature + half) * s, feature < half),
                (x * c + At(x, feature, feature - half) * s, feature < 2 * half),
                (x, True))

backward:
  wrt: [x]
  reads: [cos, sin, positions]
