op: channel_norm
summary: Layer norm over the channels of each pixel.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  weight: [channel]
  bias: [channel]
outputs:
  y: [batch, channel, pixel]

forward: |
  centered = x - Mean(x, channel)
  y = centered * rsqrt(Mean(centered**2, channel) + 1e-6) * weight + bias
