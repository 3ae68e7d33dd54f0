op: nested_sums
summary: Statistics over one axis, two and three, so that the backward's sums lie within each other.
axes: {batch: "x.shape[:1]", channel: "x.shape[1:2]", pixel: "x.shape[2:]"}
inputs: {x: [batch, channel, pixel], gain: [channel]}
outputs: {y: [batch, channel, pixel]}
saved: {energy: [batch, channel]}
forward: |
  energy = sqrt(Sum(x**2, pixel) + 1)
  y = x * (gain * energy / Mean(energy, channel) / Mean(energy, batch, channel))
