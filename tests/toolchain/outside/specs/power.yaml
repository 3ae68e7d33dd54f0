op: power
summary: A power of each element.
include: [shared/formula.yaml]
axes:
  element: x.shape[:]
inputs:
  x: [element]
outputs:
  y: [element]
