op: relative_peak
summary: Divides each channel by its own peak and by the item's, and weighs each pixel.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, channel, pixel]
  window: [pixel]
outputs:
  y: [batch, channel, pixel]
  peak: [batch]

forward: |
  peak = MaxOver(x**2, channel, pixel)
  y = x * window / (MaxOver(x**2, pixel) + peak + 1)
