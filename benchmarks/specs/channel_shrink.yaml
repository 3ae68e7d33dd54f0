op: channel_shrink
summary: Soft thresholding, with a learned threshold for each channel.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  level: [channel]
outputs:
  y: [batch, channel, pixel]

forward: y = Piecewise((x - level, x > level), (x + level, x < -level), (0, True))
