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

c_api:
  miopenLayerNormForward:
    forward: handle, miopenNormMode_t mode, [x], [weight], [bias], epsilon, normalized_dim,
      [y], [mean]?, [rstd]?
    doc: &modes With MIOPEN_ELEMENTWISE_AFFINE the weight is 1 and the bias 0, and both may be null.
    with: |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE, MIOPEN_WEIGHT_BIAS)
      assert normalized_dim >= 0
      if mode == MIOPEN_ELEMENTWISE_AFFINE: weight = bias = None
  miopenLayerNormBackward:
    backward: handle, miopenNormMode_t mode, workspace, [dy], [x], [weight], [mean], [rstd], normalized_dim,
      [dx], [dw=dweight]?, [db=dbias]?
    query: miopenGetLayerNormBackwardWorkspaceSize
    doc: *modes
    with: |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE, MIOPEN_WEIGHT_BIAS)
      assert normalized_dim >= 0
      if mode == MIOPEN_ELEMENTWISE_AFFINE: weight = None
