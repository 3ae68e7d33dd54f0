op: add_rms_norm_fp8
summary: Add a residual, take the RMS norm of the sum, and quantise each row to FP8; the norm is q * scale.
include: [shared/fp8.yaml]

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  residual: [row, col]
  weight: {axes: [col], default: 1}
params:
  epsilon: {type: float, default: 1e-5, assume: nonnegative, doc: Added to the mean square.}
outputs:
  q: [row, col]
  scale: {axes: [row], dtype: float32}
  h: {axes: [row, col], doc: "The sum, which is the next layer's residual."}

# With rstd outside the maximum, both reductions share one sweep.
forward: |
  h = x + residual
  weighted = h * weight
  rstd = 1 / sqrt(Mean(h**2, col) + epsilon)
  scale = Max(rstd * MaxOver(Abs(weighted), col), 1e-10) / largest
  gain = rstd / scale
  q = weighted * gain

backward:
  wrt: []
