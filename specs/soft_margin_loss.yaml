op: soft_margin_loss
summary: Logistic loss of scores against targets of 1 or -1, for each element or reduced.

axes:
  element: x.shape[:]
inputs:
  x: [element]
  target: [element]
outputs:
  loss: []

forward: penalty = softplus(-x * target)

backward:
  wrt: [x]

blend: [dx]

modes:
  reduction:
    default: mean
    values:
      none:
        outputs:
          loss: [element]
        forward: loss = penalty
        backward: &unscaled_gradient
          documented:
            - source: the chain rule
              formula: dx = -dloss * target * sigmoid(-x * target)
      sum:
        forward: loss = Sum(penalty, element)
        backward: *unscaled_gradient
      mean:
        forward: loss = Mean(penalty, element)
        backward:
          documented:
            - source: the chain rule
              formula: dx = -dloss * target * sigmoid(-x * target) / Size(element)

c_api:
  miopenSoftMarginLossForward:
    forward: handle, [input=x], [target], [output=loss], miopenLossReductionMode_t reduction, workspace
    query: miopenGetSoftMarginLossForwardWorkspaceSize
    const_descriptors: false
  miopenSoftMarginLossBackward:
    backward: handle, [input=x], [target], [doutput=dloss], [dinput=dx], miopenLossReductionMode_t reduction
    const_descriptors: false
    doc: Under SUM and MEAN, doutput has one element, or else the input's shape and a factor for each element.
    with: |
      if reduction != MIOPEN_LOSS_REDUCTION_NONE and count(doutput) > 1:
          reduction = "none"
          if reduction == MIOPEN_LOSS_REDUCTION_MEAN: dx.alpha = 1 / count(input)
