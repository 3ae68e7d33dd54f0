op: transformers_adamw
summary: One step of Hugging Face's AdamW, which decays after the step, in place and with loss scaling.
include: shared/adam.yaml

params:
  step_size: {type: float, default: -1, doc: "Unless it is negative, it stands for lr and the bias correction."}
  correct_bias: {type: bool, default: true}

forward: |
  g = grad / grad_scale
  size = step_size if step_size >= 0 else lr * sqrt(correction2) / correction1 if correct_bias else lr
  stepped = param - size * m / (sqrt(v) + eps)
  moved = stepped - lr * weight_decay * stepped

c_api:
  miopenTransformersAdamW:
    forward: handle, [param], [grad], [expAvg=exp_avg], [expAvgSq=exp_avg_sq], [stateStep=step]??,
      unsigned int state_step, lr, beta1, beta2, weight_decay, eps, correct_bias,
      [gradScale=grad_scale]??, [foundInf=found_inf]??
    doc: The number of this step is stateStep plus 1, or state_step where stateStep is null.
    allocates: true
    with: |
      if address(stateStep) != None: state_step = 1
      if dtype(grad) != dtype(param):
        precision = "float32_state" if dtype(param) == miopenFloat else "float32_grad"
  miopenTransformersAdamWWithOutput:
    forward: handle, [paramIn=param], [paramOut=param_next], [paramOutFloat16=param_float16]??, [gradIn=grad],
      [expAvgIn=exp_avg], [expAvgOut=exp_avg_next], [expAvgSqIn=exp_avg_sq], [expAvgSqOut=exp_avg_sq_next],
      [stateStepIn=step]??, [stateStepOut=step_next]??, unsigned int state_step, lr, beta1, beta2, weight_decay, eps,
      step_size, correct_bias, [gradScale=grad_scale]??, [foundInf=found_inf]??
    doc: As miopenTransformersAdamW(), but with a place for each new value, which may be that of the old one.
    allocates: true
    with: |
      if address(stateStepIn) != None: state_step = 1
      else: step_next = None
      if dtype(gradIn) != dtype(paramIn):
        precision = "float32_state" if dtype(paramIn) == miopenFloat else "float32_grad"
