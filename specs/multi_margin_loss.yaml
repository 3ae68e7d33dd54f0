op: multi_margin_loss
summary: The hinge loss of each row's target class against all the others.

axes:
  row: x.shape[:-1]
  cls: x.shape[-1:]
inputs:
  x: [row, cls]
  target: {axes: [row], dtype: int64, doc: A row whose target is no class has a loss of 0.}
  weight: {axes: [cls], default: 1}
params:
  squared: {type: bool, default: false, doc: Square each hinge.}
  margin: {type: float, default: 1}
outputs:
  loss: []

forward: |
  excess = margin - At(x, cls, target) + x
  hinge = 0 if (cls == target) | (excess <= 0) else excess
  penalty = At(weight, cls, target) * Mean(hinge**2 if squared else hinge, cls)

backward:
  wrt: [x]

modes:
  reduction:
    default: mean
    values:
      none:
        outputs: {loss: [row]}
        forward: loss = penalty
      sum: {forward: "loss = Sum(penalty, row)"}
      mean: {forward: "loss = Mean(penalty, row)"}

c_api:
  miopenMultiMarginLossForward:
    forward: handle, [input=x], [target], [weight]?, [output=loss], long p, margin, miopenLossReductionMode_t reduction,
      workspace
    query: miopenGetMultiMarginLossForwardWorkspaceSize(inputDesc, targetDesc, weightDesc,
      outputDesc, p, margin, reduction)
    const_descriptors: false
    with: |
      assert rank(input) == 2 and p in (1, 2)
      squared = p == 2
