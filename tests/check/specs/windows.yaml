op: windows
summary: A strided, padded convolution and a pooling over the same windows.

axes:
  batch: x.shape[:-1]
  t: x.shape[-1:]
  k: w.shape[:1]
  o: {size: "(Size(t) + 2 * pad - Size(k)) // stride + 1"}
inputs:
  x: [batch, t]
  w: [k]
params:
  pad: {type: int32, default: 1, assume: nonnegative}
  stride: {type: int32, default: 2, assume: positive}
outputs:
  y: [batch, o]
  peak: [batch, o]

forward: |
  y = Sum(w * At(x, t, o * stride + k - pad), k)
  peak = MaxOver(At(x, t, o * stride + k - pad, -4), k)
