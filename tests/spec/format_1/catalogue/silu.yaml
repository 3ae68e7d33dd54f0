op: silu
summary: Multiply each element by its sigmoid.

axes:
  element: x.shape[:]
inputs:
  x: [element]
outputs:
  y: [element]

forward: y = x * sigmoid(x)

backward:
  documented:
    - source: the product rule
      formula: dx = dy * sigmoid(x) * (1 + x * (1 - sigmoid(x)))
