op: group_norm_silu
summary: Group norm in 32 groups and then SiLU, as in diffusion U-Nets.

axes:
  batch: x.shape[:1]
  channel: {run: "x.shape[1:2]", split: [group = 32, member]}
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  weight: [channel]
  bias: [channel]
outputs:
  y: [batch, channel, pixel]
saved:
  mean: [batch, group]
  rstd: [batch, group]

forward: |
  mean = Mean(x, member, pixel)
  rstd = rsqrt(Mean((x - mean)**2, member, pixel) + 1e-5)
  normed = (x - mean) * rstd * weight + bias
  y = normed * sigmoid(normed)
