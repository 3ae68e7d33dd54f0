op: twice
summary: Double each element.
axes:
  element: x.shape[:]
inputs:
  x: [element]
outputs:
  y: [element]
forward: |
  y = 2 * x
