op: threshold
summary: Replace each element that is not above a threshold by a value.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  threshold: {type: double, default: 1e-6}
  value: {type: double, default: 0}
outputs:
  y: [element]

# NaN fails the test, and so passes through.
forward: y = Piecewise((value, x <= threshold), (x, True))

backward:
  documented:
    - source: THNN, Threshold_updateGradInput
      formula: dx = Piecewise((dy, x > threshold), (0, True))
