op: geglu
summary: GELU of a gate, by tanh, times a value.

axes:
  element: x.shape[:]
inputs:
  x: [element]
  gate: [element]
outputs:
  y: [element]

forward: y = x * gate * (1 + tanh(sqrt(2 / pi) * (gate + 0.044715 * gate**3))) / 2
