op: affine_instance_norm
summary: Normalize each channel of each sample over its pixels.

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
saved:
  mean: [batch, channel]
  rstd: [batch, channel]

forward: |
  mean = Mean(x, pixel)
  rstd = rsqrt(Mean((x - mean)**2, pixel) + 1e-5)
  y = (x - mean) * rstd * weight + bias
