op: llama_rms_norm
summary: RMS norm in Llama's order, which rounds to the input's type before it multiplies by the weight.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  weight: {axes: [col], default: 1}
params:
  epsilon: {type: float, default: 1e-6, assume: nonnegative, doc: Added to the mean square.}
outputs:
  y: [row, col]
saved:
  rstd: {axes: [row], doc: The reciprocal of the root mean square.}

forward: |
  rstd = 1 / sqrt(Mean(x**2, col) + epsilon)
  y = weight * Cast(x * rstd, x)

backward:
  reads: [x, weight, rstd]
  documented:
    - source: the RMS norm's gradient, with the rounded value in the weight's
      formula: |
        g = dy * weight
        dx = rstd * g - rstd**3 * x * Mean(g * x, col)
        dweight = Sum(dy * Cast(x * rstd, x), row)
