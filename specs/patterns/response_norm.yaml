op: response_norm
summary: Global response normalization, as in ConvNeXt V2.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  gamma: [channel]
  beta: [channel]
outputs:
  y: [batch, channel, pixel]
saved:
  energy: [batch, channel]

forward: |
  energy = sqrt(Sum(x**2, pixel) + 1e-12)
  y = x * (gamma * energy / (Mean(energy, channel) + 1e-6) + 1) + beta
