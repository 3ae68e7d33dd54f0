op: transform_tensor
summary: Copy a tensor times a factor into any layout, or fill one with that factor.

axes:
  element: x.shape
inputs:
  x: [element]
params:
  alpha: {type: double, default: 1, doc: The factor.}
  fill: {type: bool, default: false, doc: "Write alpha itself, whatever x holds."}
outputs:
  y: [element]
blend: [y]

forward: y = alpha if fill else alpha * x

modes:
  elements:
    default: floats
    values:
      floats: {}
      int8:
        inputs: {x: {axes: [element], dtype: int8}}
        outputs: {y: {axes: [element], dtype: int8}}
      int32:
        inputs: {x: {axes: [element], dtype: int32}}
        outputs: {y: {axes: [element], dtype: int32}}

c_api:
  miopenTransformTensor:
    forward: handle, const void* alpha, [x], const void* beta, [y]
    doc: It writes alpha * x + beta * y, and does not read y if beta is 0. Both factors have the type of y.
      int8 is only copied, and int32 needs a beta of 0.
    with:
      - &elements |
        elements = "int8" if dtype(y) == miopenInt8 else "int32" if dtype(y) == miopenInt32 else "floats"
      - |
        assert same_lengths(x, y), "x and y differ in their lengths"
        if dtype(y) != miopenInt8:
          alpha = value(alpha, dtype(y))
          y.beta = value(beta, dtype(y))
  miopenSetTensor:
    forward: handle, [y], const void* alpha
    doc: It sets every element to alpha, which has the type of y.
    with: [*elements, "x = y; alpha = value(alpha, dtype(y)); fill = 1"]
  miopenScaleTensor:
    forward: handle, [y], const void* alpha
    doc: It multiplies y by alpha, which has the type of y.
    with: [*elements, "x = y; alpha = value(alpha, dtype(y))"]
