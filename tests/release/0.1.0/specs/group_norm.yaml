op: group_norm
summary: Normalize each group of a sample's channels, then scale and shift each channel.

axes:
  batch: x.shape[:1]
  channel: {run: "x.shape[1:2]", split: [group = num_groups, member]}
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  weight: {axes: [channel], default: 1}
  bias: {axes: [channel], default: 0}
params:
  num_groups: {type: int32, assume: positive, doc: It must divide the number of channels.}
  epsilon: {type: float, default: 1e-5, assume: nonnegative, doc: Added to the variance.}
outputs:
  y: [batch, channel, pixel]
saved:
  mean: [batch, group]
  rstd: {axes: [batch, group], doc: The reciprocal of the standard deviation.}

forward: |
  mean = Mean(x, member, pixel)
  centered = x - mean
  rstd = 1 / sqrt(Mean(centered**2, member, pixel) + epsilon)
  y = centered * rstd * weight + bias

backward:
  reads: [x, weight, mean, rstd]
  documented:
    - source: layer norm's gradient, within each group
      formula: |
        g = dy * weight
        xhat = (x - mean) * rstd
        dx = rstd * (g - Mean(g, member, pixel) - xhat * Mean(g * xhat, member, pixel))
        dweight = Sum(dy * xhat, batch, pixel)
        dbias = Sum(dy, batch, pixel)

c_api:
  miopenGroupNormForward:
    forward: handle, miopenNormMode_t mode, [x], [weight], [bias], uint64_t num_groups, epsilon,
      [y], [mean]?, [rstd]?
    doc: &modes With MIOPEN_ELEMENTWISE_AFFINE the weight is 1 and the bias 0, and both may be null.
    with: |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE, MIOPEN_WEIGHT_BIAS)
      if mode == MIOPEN_ELEMENTWISE_AFFINE: weight = bias = None
  opsmithGroupNormBackward:
    backward: handle, miopenNormMode_t mode, workspace, [dy], [x], [weight], [mean], [rstd],
      uint64_t num_groups, [dx], [dw=dweight]?, [db=dbias]?
    query: opsmithGetGroupNormBackwardWorkspaceSize
    doc: *modes
    with: |
      assert mode in (MIOPEN_ELEMENTWISE_AFFINE, MIOPEN_WEIGHT_BIAS)
      if mode == MIOPEN_ELEMENTWISE_AFFINE: weight = None
