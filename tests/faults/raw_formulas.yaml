op: raw_formulas
summary: Functions as a textbook writes them, with no thought for floating point.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  a: {type: float, default: 2}
outputs:
  y: [element]

modes:
  function:
    values:
      sigmoid: {forward: y = 1 / (1 + exp(-x))}
      silu: {forward: y = x / (1 + exp(-x))}
      softplus: {forward: y = log(1 + exp(x))}
      power: {forward: y = x**a}
      relu: {forward: "y = Max(x, 0)"}
      elu: {forward: "y = Piecewise((x, x > 0), (exp(x) - 1, True))"}
