op: layer_norm
summary: Give each row mean 0 and variance 1, then scale and shift it.

axes:
  row: x.shape[:normalized_dim]
  col: x.shape[normalized_dim:]
inputs:
  x: [row, col]
  weight: {axes: [col], default: 1}
  bias: {axes: [col], default: 0}
params:
  epsilon: {type: float, default: 1e-5, assume: nonnegative, doc: Added to the variance.}
  normalized_dim: {type: int32, default: -1, doc: The first dimension of a row.}
outputs:
  y: [row, col]
saved:
  mean: [row]
  rstd: {axes: [row], doc: The reciprocal of the standard deviation.}

forward: |
  mean = Mean(x, col)
  centered = x - mean
  rstd = 1 / sqrt(Mean(centered**2, col) + epsilon)
  y = centered * rstd * weight + bias

backward:
  reads: [x, weight, mean, rstd]
  documented:
    - source: MIOpen, miopenLayerNormBackward
      formula: |
        g = dy * weight
        xhat = (x - mean) * rstd
        dx = rstd * (g - Mean(g, col) - xhat * Mean(g * xhat, col))
        dweight = Sum(dy * xhat, row)
        dbias = Sum(dy, row)
