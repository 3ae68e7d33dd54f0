op: activation
summary: MIOpen's eleven activation functions.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  alpha: {type: double, default: 1}
  beta: {type: double, default: 1}
  gamma: {type: double, default: 1}
outputs:
  y: [element]

# Each Piecewise takes MIOpen's branch at a kink, and ends with a branch that passes NaN on.
modes:
  mode:
    default: relu
    values:
      pasthru:
        forward: y = x
        backward:
          documented:
            - source: MIOpen, miopenActivationPASTHRU
              formula: dx = dy
      logistic:
        forward: y = sigmoid(x)
        backward:
          reads: [y]
          documented:
            - source: MIOpen, miopenActivationLOGISTIC
              formula: dx = dy * y * (1 - y)
      tanh:
        forward: y = beta * tanh(alpha * x)
        backward:
          documented:
            - source: MIOpen, miopenActivationTANH
              formula: dx = dy * alpha * (beta - y**2 / beta)
      relu:
        forward: y = Piecewise((0, x <= 0), (x, True))
        backward:
          documented:
            - source: MIOpen, miopenActivationRELU
              formula: dx = dy * (x > 0)
      softrelu:
        forward: y = softplus(x)
        backward:
          documented:
            - source: MIOpen, miopenActivationSOFTRELU
              formula: dx = dy * exp(x) / (exp(x) + 1)
      abs:
        forward: y = Piecewise((x, x > 0), (-x, True))
        backward:
          documented:
            - source: MIOpen, miopenActivationABS
              formula: dx = Piecewise((dy, x > 0), (-dy, True))
      power:
        forward: |
          base = alpha + beta * x
          y = Piecewise((0, base <= 0), (base**gamma, True))
        backward:
          documented:
            - source: the power rule
              formula: dx = Piecewise((0, base <= 0), (dy * beta * gamma * base**(gamma - 1), True))
            - source: MIOpen, miopenActivationPOWER, which lacks the factor dy
              formula: dx = Piecewise((0, base <= 0), (beta * gamma * y / base, True))
              expect: wrong
      clippedrelu:
        forward: |
          rectified = Piecewise((0, x <= 0), (x, True))
          y = Piecewise((alpha, rectified > alpha), (rectified, True))
        backward:
          documented:
            - source: MIOpen, miopenActivationCLIPPEDRELU
              formula: dx = Piecewise((dy, 0 < x <= alpha), (0, True))
      leakyrelu:
        forward: y = Piecewise((x, x > 0), (alpha * x, True))
        backward:
          documented:
            - source: MIOpen, miopenActivationLEAKYRELU
              formula: dx = Piecewise((dy, x > 0), (alpha * dy, True))
      elu:
        forward: y = Piecewise((x, x > 0), (alpha * expm1(x), True))
        backward:
          documented:
            - source: MIOpen, miopenActivationELU
              formula: dx = Piecewise((dy, x > 0), (dy * (y + alpha), True))
      clamp:
        forward: |
          capped = Piecewise((beta, x > beta), (x, True))
          y = Piecewise((alpha, capped <= alpha), (capped, True))
        backward:
          documented:
            - source: MIOpen, miopenActivationCLAMP
              formula: dx = Piecewise((dy, alpha < x <= beta), (0, True))

c_api:
  miopenActivationForward:
    forward: handle, miopenActivationDescriptor_t activDesc, alpha*, [x], beta*, [y]
    doc: alpha and beta must be 1 and 0. The function's own coefficients are those of the descriptor.
    with:
      - &from_descriptor |
        assert alpha == 1 and beta == 0, UnknownError("alpha must be 1 and beta 0")
        mode = activDesc.mode
        alpha = activDesc.alpha
        beta = activDesc.beta
        gamma = activDesc.gamma
      - assert count(x) == count(y), NotImplemented("x and y differ in their number of elements")
  miopenActivationBackward:
    backward: handle, miopenActivationDescriptor_t activDesc, alpha*, [y], [dy], [x], beta*, [dx]
    doc: alpha and beta must be 1 and 0. LOGISTIC reads y and the other modes x; the unread one may be null.
    with:
      - *from_descriptor
      - assert count(dy) == count(dx), NotImplemented("dy and dx differ in their number of elements")
