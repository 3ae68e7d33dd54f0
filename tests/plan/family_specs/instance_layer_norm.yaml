op: instance_layer_norm
summary: A learnt mix of instance norm and layer norm, as in U-GAT-IT.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  rho: [channel]
outputs:
  y: [batch, channel, pixel]
saved:
  own_mean: [batch, channel]
  own_rstd: [batch, channel]
  mean: [batch]
  rstd: [batch]

forward: |
  own_mean = Mean(x, pixel)
  own_rstd = rsqrt(Mean((x - own_mean)**2, pixel) + 1e-5)
  mean = Mean(x, channel, pixel)
  rstd = rsqrt(Mean((x - mean)**2, channel, pixel) + 1e-5)
  y = rho * (x - own_mean) * own_rstd + (1 - rho) * (x - mean) * rstd
