op: op_tensor
summary: Add, multiply, or take the lesser or the greater of two scaled tensors, of which the second is broadcast.

axes:
  element: a.shape
inputs:
  a: [element]
  b: {axes: [element], broadcast: true}
params:
  alpha1: {type: float, default: 1, doc: The factor of a.}
  alpha2: {type: float, default: 1, doc: The factor of b.}
outputs:
  c: [element]
blend: [c]

modes:
  operation:
    default: add
    values:
      add: {forward: c = alpha1 * a + alpha2 * b}
      mul: {forward: c = (alpha1 * a) * (alpha2 * b)}
      min: {forward: "c = Min(alpha1 * a, alpha2 * b)"}
      max: {forward: "c = Max(alpha1 * a, alpha2 * b)"}

c_types:
  miopenTensorOp_t:
    doc: What miopenOpTensor does with its two scaled tensors.
    values: [miopenTensorOpAdd, miopenTensorOpMul, miopenTensorOpMin, miopenTensorOpMax]

c_api:
  miopenOpTensor:
    forward: handle, miopenTensorOp_t tensorOp=operation, alpha1*, aDesc[A=a], alpha2*, bDesc[B=b], beta*, cDesc[C=c]
    doc: It writes op(alpha1 * A, alpha2 * B) + beta * C, and does not read C if beta is 0.
    with: |
      assert count(A) == count(C), UnknownError("A and C differ in their number of elements")
      assert rank(B) == rank(C), UnknownError("B and C differ in rank")
      for n in range(rank(C)):
        assert length(B, n) in (1, length(C, n)), UnknownError("B cannot be broadcast to C")
      if not same_lengths(A, C):
        assert is_contiguous(A), "A has other lengths than C, so it must be contiguous"
        a = packed(C, address(A), dtype(A))
      alpha1 = alpha1; alpha2 = alpha2; c.beta = beta
