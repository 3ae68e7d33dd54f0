op: prelu
summary: Multiply negative values by a learned slope, shared or one for each channel.

axes:
  batch: x.shape[:channel_dim]
  channel: x.shape[channel_dim:channel_dim + 1]
  pixel: x.shape[channel_dim + 1:]
inputs:
  x: [batch, channel, pixel]
  weight: {axes: [channel], broadcast: true, doc: "One slope for each channel, or one for all."}
params:
  channel_dim: {type: int32, default: 1, doc: The dimension that holds the channels.}
outputs:
  y: [batch, channel, pixel]
blend: [dweight]

forward: y = Piecewise((x, x > 0), (weight * x, True))

backward:
  documented:
    - source: MIOpen, miopenPReLUBackward; THNN, PReLU
      formula: |
        dx = Piecewise((dy, x > 0), (weight * dy, True))
        dweight = Sum(Piecewise((0, x > 0), (x * dy, True)), batch, pixel)
