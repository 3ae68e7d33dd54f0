op: quantise_int8
summary: Quantise each row to int8, symmetrically; x is about q * scale.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
outputs:
  q: {axes: [row, col], dtype: int8}
  scale: {axes: [row], dtype: float32}

# A literal divisor would become a factor of 1/127, which is not exact.
forward: |
  largest = 127
  scale = Max(MaxOver(Abs(x), col), 1e-10) / largest
  q = round(x / scale)

backward:
  wrt: []
