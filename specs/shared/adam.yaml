# What MIOpen's two Adam families share: their state, the count of steps and loss scaling.
axes:
  element: param.shape
inputs:
  param: [element]
  grad: [element]
  exp_avg: {axes: [element], doc: "The running mean of the gradient, at first 0."}
  exp_avg_sq: {axes: [element], doc: "The running mean of its square, at first 0."}
  step: {axes: [], dtype: int32, default: 0, doc: The number of steps so far.}
  grad_scale: {axes: [], dtype: int32, default: 1, doc: The gradient is divided by this.}
  found_inf: {axes: [], dtype: bool, default: false, doc: "If true, nothing changes."}
params:
  state_step: {type: int64, default: 1, assume: positive, doc: "Added to step, for the number of this one."}
  lr: {type: float, default: 1e-3, doc: The learning rate.}
  beta1: {type: float, default: 0.9, assume: nonnegative, doc: How much of exp_avg a step keeps.}
  beta2: {type: float, default: 0.999, assume: nonnegative, doc: How much of exp_avg_sq a step keeps.}
  weight_decay: {type: float, default: 0, doc: How strongly param is drawn to 0.}
  eps: {type: float, default: 1e-8, doc: Added to the root mean square.}
outputs:
  param_next: {axes: [element], updates: param}
  exp_avg_next: {axes: [element], updates: exp_avg}
  exp_avg_sq_next: {axes: [element], updates: exp_avg_sq}
  step_next: {axes: [], updates: step}
  param_float16: {axes: [element], dtype: float16, doc: A copy of the new param.}

# The including spec gives `g`, the gradient that the moments see, and `moved`, the param after the step.
forward: |
  t = step + state_step
  correction1 = -expm1(t * log(beta1))
  correction2 = -expm1(t * log(beta2))
  m = beta1 * exp_avg + (1 - beta1) * g
  v = beta2 * exp_avg_sq + (1 - beta2) * g**2
  param_next = param if found_inf else moved
  exp_avg_next = exp_avg if found_inf else m
  exp_avg_sq_next = exp_avg_sq if found_inf else v
  step_next = step if found_inf else t
  param_float16 = Cast(param_next, param)
backward: {wrt: []}

modes:
  precision:
    default: same
    values:
      same: {}
      float32_state:
        inputs:
          param: {axes: [element], dtype: float32}
          exp_avg: {axes: [element], dtype: float32}
          exp_avg_sq: {axes: [element], dtype: float32}
      float32_grad:
        inputs:
          grad: {axes: [element], dtype: float32}
