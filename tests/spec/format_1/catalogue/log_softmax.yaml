op: log_softmax
summary: Logarithm of the softmax across channels, at every position.

axes:
  batch: x.shape[:dim]
  channel: x.shape[dim:dim + 1]
  pixel: x.shape[dim + 1:]
inputs:
  x: [batch, channel, pixel]
params:
  dim: {type: int32, default: 1, doc: The dimension that holds the channels.}
outputs:
  y: [batch, channel, pixel]

forward: |
  shifted = x - MaxOver(x, channel)
  y = shifted - log(Sum(exp(shifted), channel))

backward:
  reads: [y]
  documented:
    - source: Apple, MPSCNNLogSoftMaxGradient
      formula: dx = dy - exp(y) * Sum(dy, channel)

c_api:
  opsmithLogSoftmaxForward:
    forward: handle, [x], dim, [y]
  opsmithLogSoftmaxBackward:
    backward: handle, [dy], [y], dim, [dx]
  opsmithCNNLogSoftMaxGradient:
    backward: handle, [primary=dy], [secondary=y], [destination=dx]
    doc: Metal's MPSCNNLogSoftMaxGradient. Lengths are N, C, H, W; for channels last, set the NHWC layout.
