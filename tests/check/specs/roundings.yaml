op: roundings
summary: Rounds to the call's type, to 8-bit floats and to integers, and keeps a running mean.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  mean: {axes: [col], dtype: float32}
outputs:
  y: [row, col]
  straight: [row, col]
  q: {axes: [row, col], dtype: float8_e4m3fn}
  code: {axes: [row, col], dtype: int8}
  mean_next: {axes: [col], dtype: float32, updates: mean}

forward: |
  y = x * Cast(tanh(x), x)
  straight = x + StopGradient(round(x) - x)
  q = 100 * x / 3
  code = round(20 * x)
  mean_next = (mean + Sum(x, row)) / 2

backward:
  wrt: [x]
