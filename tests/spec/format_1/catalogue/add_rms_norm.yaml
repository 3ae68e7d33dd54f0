op: add_rms_norm
summary: Add a residual and take the RMS norm of the sum; return both.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  residual: [row, col]
  weight: {axes: [col], default: 1}
params:
  epsilon: {type: float, default: 1e-5, assume: nonnegative, doc: Added to the mean square.}
outputs:
  y: [row, col]
  h: {axes: [row, col], doc: "The sum, which is the next layer's residual."}
saved:
  rstd: {axes: [row], doc: The reciprocal of the root mean square.}

forward: |
  h = x + residual
  rstd = 1 / sqrt(Mean(h**2, col) + epsilon)
  y = h * rstd * weight

backward:
  reads: [h, weight, rstd]
  documented:
    - source: the RMS norm's gradient, plus dh, which bypasses the norm
      formula: |
        g = dy * weight
        dx = dh + rstd * g - rstd**3 * h * Mean(g * h, col)
        dresidual = dx
        dweight = Sum(dy * h * rstd, row)
