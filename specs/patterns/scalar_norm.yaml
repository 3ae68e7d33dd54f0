op: scalar_norm
summary: Layer norm with one gain and one bias for the whole tensor.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  gain: []
  bias: []
outputs:
  y: [row, col]

forward: |
  centered = x - Mean(x, col)
  y = gain * centered * rsqrt(Mean(centered**2, col) + 1e-5) + bias
