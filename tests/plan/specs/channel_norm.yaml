op: channel_norm
summary: A norm along a strided axis, with a weight, and a scale and a result for each row.
axes: {batch: "x.shape[:1]", channel: "x.shape[1:2]", pixel: "x.shape[2:]"}
inputs: {x: [batch, channel, pixel], weight: [channel], scale: [batch, pixel]}
outputs: {y: [batch, channel, pixel], mean: [batch, pixel]}
forward: |
  mean = Mean(x, channel)
  y = (x - mean) / sqrt(Mean((x - mean)**2, channel) + 1) * weight * scale + channel
