op: gated_norm
summary: An RMS norm of x times a SiLU gate, as state-space models use it.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  gate: [row, col]
  weight: [col]
params:
  epsilon: {type: float, default: 1e-5, assume: nonnegative}
outputs:
  y: [row, col]
saved:
  rstd: [row]

forward: |
  gated = x * gate * sigmoid(gate)
  rstd = 1 / sqrt(Mean(gated**2, col) + epsilon)
  y = gated * rstd * weight
