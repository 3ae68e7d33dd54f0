op: fused_adam
summary: One step of Adam, AdamW or AMSGrad, in place, with loss scaling.
include: shared/adam.yaml

inputs:
  max_exp_avg_sq: {axes: [element], default: 0, doc: "The largest exp_avg_sq so far. Give it for AMSGrad."}
params:
  maximize: {type: bool, default: false, doc: Climb the gradient.}
  adamw: {type: bool, default: false, doc: "Shrink param by the decay, rather than add that to the gradient."}
outputs:
  max_exp_avg_sq_next: {axes: [element], updates: max_exp_avg_sq}

forward: |
  ascent = (-grad if maximize else grad) / grad_scale
  g = ascent if adamw or weight_decay == 0 else ascent + weight_decay * param
  largest = Max(max_exp_avg_sq, v)
  max_exp_avg_sq_next = max_exp_avg_sq if found_inf else largest
  decayed = param - lr * weight_decay * param if adamw else param
  moved = decayed - lr / correction1 * m / (sqrt(largest) / sqrt(correction2) + eps)

c_api:
  miopenFusedAdam:
    forward: handle, [param], [grad], [expAvg=exp_avg], [expAvgSq=exp_avg_sq], [maxExpAvgSq=max_exp_avg_sq]??,
      [stateStep=step]??, unsigned int state_step, lr, beta1, beta2, weight_decay, eps,
      bool amsgrad, maximize, adamw, [gradScale=grad_scale]??, [foundInf=found_inf]??
    doc: The number of this step is stateStep plus 1, or state_step where stateStep is null.
    allocates: true
    with: |
      if address(stateStep) != None: state_step = 1
      if amsgrad: assert address(maxExpAvgSq) != None, "amsgrad needs maxExpAvgSq"
      else: max_exp_avg_sq = None
      if dtype(grad) != dtype(param):
        precision = "float32_state" if dtype(param) == miopenFloat else "float32_grad"
  miopenFusedAdamWithOutput:
    forward: handle, [paramIn=param], [paramOut=param_next], [paramOutFloat16=param_float16]??, [gradIn=grad],
      [expAvgIn=exp_avg], [expAvgOut=exp_avg_next], [expAvgSqIn=exp_avg_sq], [expAvgSqOut=exp_avg_sq_next],
      [maxExpAvgSqIn=max_exp_avg_sq]??, [maxExpAvgSqOut=max_exp_avg_sq_next]??,
      [stateStepIn=step]??, [stateStepOut=step_next]??, unsigned int state_step, lr, beta1, beta2, weight_decay, eps,
      bool amsgrad, maximize, adamw, [gradScale=grad_scale]??, [foundInf=found_inf]??
    doc: As miopenFusedAdam(), but with a place for each new value, which may be that of the old one.
    allocates: true
    with: |
      if address(stateStepIn) != None: state_step = 1
      else: step_next = None
      if amsgrad: assert address(maxExpAvgSqIn) != None and address(maxExpAvgSqOut) != None, "amsgrad needs maxExpAvgSq"
      else: max_exp_avg_sq = max_exp_avg_sq_next = None
      if dtype(gradIn) != dtype(paramIn):
        precision = "float32_state" if dtype(paramIn) == miopenFloat else "float32_grad"
