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

c_api:
  miopenT5LayerNormForward:
    forward: handle, miopenNormMode_t mode, [x], [weight], epsilon, [y], [rstd]?
    doc: &modes With MIOPEN_ELEMENTWISE_AFFINE_T5 the weight is 1, and may be null.
    with: &weight_by_mode |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE_T5, MIOPEN_WEIGHT_BIAS_T5)
      if mode == MIOPEN_ELEMENTWISE_AFFINE_T5: weight = None
  miopenT5LayerNormBackward:
    backward: handle, miopenNormMode_t mode, workspace, [dy]?, [x], [weight], [rstd], [dx], [dw=dweight]?
    query: miopenGetT5LayerNormBackwardWorkspaceSize
    doc: *modes
    with: *weight_by_mode
