op: token_loss
summary: The loss of each row of logits, for linear_cross_entropy.

axes:
  row: logits.shape[:-1]
  cls: logits.shape[-1:]
inputs:
  logits: [row, cls]
  target: {axes: [row], dtype: int64, doc: "A class, or ignore_index. Any other gives the row NaN."}
params:
  ignore_index: int64
  scale: {type: double, doc: The factor of the logits.}
  cap: {type: double, doc: "What the scaled logits stay within, if they are capped."}
  smoothing: {type: double, doc: The share of the target that is spread over all classes.}
  z_loss: {type: double, doc: The weight of the squared log-partition.}
outputs:
  loss: [row]
saved:
  top: [row]
  spread: [row]

modes:
  capping:
    default: none
    values:
      none: {forward: z = logits * scale}
      tanh: {forward: z = cap * tanh(logits * (scale / cap))}

forward: |
  top = MaxOver(z, cls)
  spread = log(Sum(exp(z - top), cls))
  # A call cannot raise without waiting for the card, so a target that is no class gives NaN.
  one_or_nan = sqrt(Piecewise((1, (0 <= target) & (target < Size(cls))), (-1, True)))
  # Without smoothing, a class that is masked with -oo must not count as 0 * -oo.
  mean = Mean(Piecewise((z, smoothing > 0), (0, True)), cls)
  expected = (1 - smoothing) * At(z, cls, target) + smoothing * mean
  counted = (top - expected + spread + z_loss * (top + spread)**2) * one_or_nan
  loss = Piecewise((0, target == ignore_index), (counted, True))
