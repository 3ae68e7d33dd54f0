op: smoothed_cross_entropy
summary: Cross-entropy with label smoothing, of tokens or of pixels.

axes:
  batch: x.shape[:1]
  cls: x.shape[1:2]
  pixel: x.shape[2:]
inputs:
  x: [batch, cls, pixel]
  label: {axes: [batch, pixel], dtype: int64}
outputs:
  loss: [batch, pixel]
saved:
  lse: [batch, pixel]

forward: |
  top = MaxOver(x, cls)
  lse = top + log(Sum(exp(x - top), cls))
  loss = lse - 0.9 * At(x, cls, label) - 0.1 * Mean(x, cls)
