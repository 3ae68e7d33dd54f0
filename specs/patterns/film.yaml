op: film
summary: Scale and shift each channel of each sample.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  scale: [batch, channel]
  shift: [batch, channel]
outputs:
  y: [batch, channel, pixel]

forward: y = x * (1 + scale) + shift
