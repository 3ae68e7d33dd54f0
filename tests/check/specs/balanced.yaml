op: balanced
summary: Reductions over different axes, a maximum and a one-element input, which take several kernels.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  gain: []
outputs:
  y: [row, col]
  peak: [col]

forward: |
  centred = x - Mean(x, col)
  peak = MaxOver(Abs(centred), row)
  y = tanh(gain * centred / (1 + peak)) + Min(sin(x), erf(x))
