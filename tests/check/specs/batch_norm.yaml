op: batch_norm
summary: Reduces over two axes that are not adjacent.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  gamma: [channel]
  beta: [channel]
params:
  epsilon: {type: double, default: 1e-5, assume: positive}
outputs:
  y: [batch, channel, pixel]
saved:
  mean: [channel]
  rstd: [channel]

forward: |
  mean = Mean(x, batch, pixel)
  rstd = 1 / sqrt(Mean((x - mean)**2, batch, pixel) + epsilon)
  y = (x - mean) * rstd * gamma + beta
