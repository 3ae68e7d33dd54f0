op: t5_layer_norm
summary: Scale each row by the reciprocal of its root mean square, then by a weight.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  weight: {axes: [col], default: 1}
params:
  epsilon: {type: float, default: 1e-5, assume: nonnegative, doc: Added to the mean square.}
outputs:
  y: [row, col]
saved:
  rstd: {axes: [row], doc: The reciprocal of the root mean square.}

forward: |
  rstd = 1 / sqrt(Mean(x**2, col) + epsilon)
  y = x * rstd * weight

backward:
  reads: [x, weight, rstd]
  documented:
    - source: MIOpen, miopenT5LayerNormBackward
      formula: |
        g = dy * weight
        dx = rstd * g - rstd**3 * x * Mean(g * x, col)
        dweight = Sum(dy * x * rstd, row)
