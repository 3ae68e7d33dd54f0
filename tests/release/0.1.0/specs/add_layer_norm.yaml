op: add_layer_norm
summary: Layer norm of the sum of two tensors.

axes:
  row: x.shape[:normalized_dim]
  col: x.shape[normalized_dim:]
inputs:
  x: [row, col]
  x2: [row, col]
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
  h = x + x2
  mean = Mean(h, col)
  centered = h - mean
  rstd = 1 / sqrt(Mean(centered**2, col) + epsilon)
  y = centered * rstd * weight + bias

backward:
  reads: [x, x2, weight, mean, rstd]
  documented:
    - source: layer norm's gradient, for both addends
      formula: |
        g = dy * weight
        xhat = (x + x2 - mean) * rstd
        dx = rstd * (g - Mean(g, col) - xhat * Mean(g * xhat, col))
        dx2 = dx
        dweight = Sum(dy * xhat, row)
        dbias = Sum(dy, row)

c_api:
  miopenAddLayerNormForward:
    forward: handle, miopenNormMode_t mode, [x], [x2], [weight], [bias], epsilon, normalized_dim,
      [y], [mean]?, [rstd]?
    doc: &modes With MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD the weight is 1 and the bias 0, and both may be null.
    with: |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD, MIOPEN_WEIGHT_BIAS_FUSED_ADD)
      assert normalized_dim >= 0
      if mode == MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD: weight = bias = None
  opsmithAddLayerNormBackward:
    backward: handle, miopenNormMode_t mode, workspace, [dy], [x], [x2], [weight], [mean], [rstd],
      normalized_dim, [dx], [dx2]?, [dw=dweight]?, [db=dbias]?
    query: opsmithGetAddLayerNormBackwardWorkspaceSize
    doc: *modes
    with: |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD, MIOPEN_WEIGHT_BIAS_FUSED_ADD)
      assert normalized_dim >= 0
      if mode == MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD: weight = None
