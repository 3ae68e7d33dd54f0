op: library_traps
summary: One output for each way in which SymPy or PyYAML changes what was written.

axes:
  no: x.shape[:-1]
  on: x.shape[-1:]
inputs:
  x: [no, on]
params:
  N: {type: int32, default: 4}
  E: {type: double, default: 1e-5}
  I: {type: double, default: 3}
  lambda: {type: double, default: 5}
  gamma: {type: double, default: 7}
outputs:
  centred: [no, on]
  off: [no, on]
  tenth: [no, on]
  is_nan: [no, on]
  is_zero: [no, on]
  guarded: [no, on]
  rectified: [no, on]
  ratio: [no, on]
  named: [no, on]

forward: |
  centred = x - Sum(x, on) / Size(on)
  off = exp(x - MaxOver(x, on)) / Sum(exp(x - MaxOver(x, on)), on)
  tenth = 0.1 * (x - 40000)
  is_nan = Piecewise((1, x != x), (0, True))
  is_zero = Piecewise((1, x == 0), (0, True))
  guarded = Piecewise((log(x) + log(x)**2, x > 0), (0, True))
  rectified = Max(x, 0)
  ratio = pi * x**2 * ((N - 1) / N)
  named = x * E + I * lambda + gamma
