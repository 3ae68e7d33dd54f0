op: snake
summary: A periodic activation with a frequency and a magnitude for each channel, as in vocoders.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  alpha: [channel]
  beta: [channel]
outputs:
  y: [batch, channel, pixel]

forward: y = x + sin(exp(alpha) * x)**2 / (exp(beta) + 1e-9)
