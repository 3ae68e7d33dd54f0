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
