op: adamw
summary: One step of AdamW, in place, with float32 moments for parameters of any type.

axes:
  element: parameter.shape
inputs:
  parameter: [element]
  gradient: [element]
  exp_avg: {axes: [element], dtype: float32, doc: "The running mean of the gradient, at first 0."}
  exp_avg_sq: {axes: [element], dtype: float32, doc: "The running mean of its square, at first 0."}
  step: {axes: [], dtype: float32, doc: "The number of this step, from 1. The caller counts it up."}
params:
  lr: {type: float, default: 1e-3, assume: nonnegative, doc: The learning rate.}
  beta1: {type: float, default: 0.9, assume: nonnegative, doc: How much of exp_avg a step keeps.}
  beta2: {type: float, default: 0.999, assume: nonnegative, doc: How much of exp_avg_sq a step keeps.}
  epsilon: {type: float, default: 1e-8, assume: nonnegative, doc: Added to the root mean square.}
  weight_decay: {type: float, default: 1e-2, assume: nonnegative, doc: "A step shrinks by lr times this."}
outputs:
  parameter_next: {axes: [element], updates: parameter}
  exp_avg_next: {axes: [element], updates: exp_avg}
  exp_avg_sq_next: {axes: [element], updates: exp_avg_sq}

forward: |
  exp_avg_next = beta1 * exp_avg + (1 - beta1) * gradient
  exp_avg_sq_next = beta2 * exp_avg_sq + (1 - beta2) * gradient**2
  step_size = lr / (1 - beta1**step)
  correction = 1 / sqrt(1 - beta2**step)
  direction = exp_avg_next / (sqrt(exp_avg_sq_next) * correction + epsilon)
  parameter_next = parameter * (1 - lr * weight_decay) - step_size * direction
