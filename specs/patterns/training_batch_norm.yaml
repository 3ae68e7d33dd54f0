op: training_batch_norm
summary: Normalize each channel over the batch and the pixels.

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
  mean: [channel]
  rstd: [channel]

forward: |
  mean = Mean(x, batch, pixel)
  rstd = rsqrt(Mean((x - mean)**2, batch, pixel) + 1e-5)
  y = (x - mean) * rstd * weight + bias
