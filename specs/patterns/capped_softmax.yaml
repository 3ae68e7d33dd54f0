op: capped_softmax
summary: Softmax along any dimension, of logits that a tanh keeps within 30.

axes:
  outer: x.shape[:dim]
  cls: x.shape[dim:dim + 1]
  inner: x.shape[dim + 1:]
inputs:
  x: [outer, cls, inner]
params:
  dim: {type: int32, default: -1}
outputs:
  y: [outer, cls, inner]

forward: |
  capped = 30 * tanh(x / 30)
  power = exp(capped - MaxOver(capped, cls))
  y = power / Sum(power, cls)
