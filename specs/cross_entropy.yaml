op: cross_entropy
summary: Negative log-likelihood of each row's target class, and 0 for a row that is ignored.

axes:
  row: logits.shape[:-1]
  cls: logits.shape[-1:]
inputs:
  logits: [row, cls]
  target: {axes: [row], dtype: int64, doc: "A class, or ignore_index. Any other gives the row NaN."}
params:
  ignore_index: {type: int64, default: -100, doc: The target of rows that do not count.}
outputs:
  loss: [row]
saved:
  lse: {axes: [row], doc: The logarithm of the sum of the row's exponentials.}

forward: |
  top = MaxOver(logits, cls)
  spread = log(Sum(exp(logits - top), cls))
  lse = top + spread
  # A call cannot raise without waiting for the card, so a target that is no class gives NaN.
  one_or_nan = sqrt(Piecewise((1, (0 <= target) & (target < Size(cls))), (-1, True)))
  # The large values cancel first: lse has already rounded away digits that the loss needs.
  surprise = top - At(logits, cls, target) + spread
  loss = Piecewise((0, target == ignore_index), (surprise * one_or_nan, True))

backward:
  documented:
    - source: softmax minus the one-hot target
      formula: |
        error = exp(logits - lse) - (cls == target)
        dlogits = Piecewise((0, target == ignore_index), (dloss * error * one_or_nan, True))
