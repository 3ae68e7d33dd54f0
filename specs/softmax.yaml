op: softmax
summary: Softmax or its logarithm, across the channels of each pixel or over each whole sample.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
outputs:
  y: [batch, channel, pixel]
blend: [y, dx]

backward:
  reads: [y]

modes:
  algorithm:
    default: accurate
    values:
      fast:
        forward: y = exp(x) / Sum(exp(x), channel)
        backward: &softmax_gradient
          documented:
            - source: MIOpen, miopenSoftmaxBackward
              formula: dx = y * (dy - Sum(y * dy, channel))
      accurate:
        forward: |
          scaled = exp(x - MaxOver(x, channel))
          y = scaled / Sum(scaled, channel)
        backward: *softmax_gradient
      log:
        forward: |
          shifted = x - MaxOver(x, channel)
          y = shifted - log(Sum(exp(shifted), channel))
        backward:
          documented:
            - source: MIOpen, miopenSoftmaxBackward with MIOPEN_SOFTMAX_LOG
              formula: dx = dy - exp(y) * Sum(dy, channel)
  mode:
    default: channel
    values:
      instance:  # A whole sample counts as the channels of one pixel.
        axes:
          channel: x.shape[1:]
          pixel: x.shape[:0]
      channel: {}

c_api:
  miopenSoftmaxForward:
    forward: handle, alpha*, [x], beta*, [y]
    doc: &defaults This is the _V2 call with MIOPEN_SOFTMAX_ACCURATE and MIOPEN_SOFTMAX_MODE_CHANNEL.
    with: &blend_y y.alpha = alpha; y.beta = beta
  miopenSoftmaxBackward:
    backward: handle, alpha*, [y], [dy], beta*, [dx]
    doc: *defaults
    with: &blend_dx dx.alpha = alpha; dx.beta = beta
  miopenSoftmaxForward_V2:
    forward: handle, alpha*, [x], beta*, [y], miopenSoftmaxAlgorithm_t algorithm, miopenSoftmaxMode_t mode
    doc: It writes alpha * result + beta * y, and does not read y if beta is 0.
    with: *blend_y
  miopenSoftmaxBackward_V2:
    backward: handle, alpha*, [y], [dy], beta*, [dx], miopenSoftmaxAlgorithm_t algorithm,
      miopenSoftmaxMode_t mode
    doc: It writes alpha * result + beta * dx, and takes y to be the forward's result with no blending.
    with: *blend_dx
