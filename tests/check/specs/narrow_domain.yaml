op: narrow_domain
summary: Defined only for a probability, a rate above one and a label.

axes:
  row: p.shape[:-1]
  cls: p.shape[-1:]
inputs:
  p: [row, cls]
  rate: [row]
  label: {axes: [row], dtype: int32}
params:
  power: {type: float, default: 2}
outputs:
  loss: [row]

forward: |
  odds = log(p) - log1p(-p)
  loss = Sum(Piecewise((odds, cls == label), (p**power, True)), cls) * sqrt(rate - 1)
