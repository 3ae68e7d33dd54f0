# Rotary position embedding. The spec that includes this says which features form a pair,
# by splitting the axis `feature` so that one part is `side = 2`.

inputs:
  x: [token, feature]
  cos: {axes: [token, feature], broadcast: true, doc: The cosine of each element's angle.}
  sin: {axes: [token, feature], broadcast: true, doc: The sine of each element's angle.}
outputs:
  y: [token, feature]

forward: |
  turned = Piecewise((-Partner(x, side), side == 0), (Partner(x, side), True))
  y = x * cos + turned * sin

backward:
  wrt: [x]
  reads: [cos, sin]
  documented:
    # Each element takes its partner's sine, which need not equal its own.
    - source: MIOpen, miopenRoPEBackward
      formula: |
        crossed = Partner(dy * sin, side)
        dx = dy * cos + Piecewise((crossed, side == 0), (-crossed, True))
