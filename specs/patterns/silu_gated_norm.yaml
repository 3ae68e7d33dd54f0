op: silu_gated_norm
summary: RMS norm of x times a SiLU gate, as in state-space models.

axes:
  row: x.shape[:-1]
  col: x.shape[-1:]
inputs:
  x: [row, col]
  gate: [row, col]
  weight: [col]
outputs:
  y: [row, col]
saved:
  rstd: [row]

forward: |
  gated = x * gate * sigmoid(gate)
  rstd = rsqrt(Mean(gated**2, col) + 1e-5)
  y = gated * rstd * weight
