op: scans
summary: A running sum and a gated recurrence.

axes:
  t: x.shape[:1]
  col: x.shape[1:]
inputs:
  x: [t, col]
  gate: [t, col]
outputs:
  total: [t, col]
  h: [t, col]

forward: |
  total = CumSum(x, t)
  h = Recurrence(cos(gate), x, t)
