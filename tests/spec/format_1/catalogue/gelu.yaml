op: gelu
summary: Gaussian error linear unit, exact or by its tanh approximation.

axes:
  element: x.shape[:]
inputs:
  x: [element]
outputs:
  y: [element]

modes:
  approximate:
    default: none
    values:
      none:
        forward: |
          cdf = (1 + erf(x / sqrt(2))) / 2
          y = x * cdf
        backward:
          documented:
            - source: the product rule, with the normal density
              formula: dx = dy * (cdf + x * exp(-x**2 / 2) / sqrt(2 * pi))
      tanh:
        forward: |
          inner = sqrt(2 / pi) * (x + 0.044715 * x**3)
          y = x * (1 + tanh(inner)) / 2
        backward:
          documented:
            - source: the product and chain rules
              formula: |
                t = tanh(inner)
                slope = sqrt(2 / pi) * (1 + 3 * 0.044715 * x**2)
                dx = dy * ((1 + t) / 2 + x * (1 - t**2) * slope / 2)
