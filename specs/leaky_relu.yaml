op: leaky_relu
summary: Multiply negative values by a fixed slope.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  negative_slope: {type: double, default: 0.01}
outputs:
  y: [element]

forward: y = Piecewise((x, x > 0), (negative_slope * x, True))

backward:
  documented:
    - source: THNN, LeakyReLU_updateGradInput
      formula: dx = Piecewise((dy, x > 0), (negative_slope * dy, True))
