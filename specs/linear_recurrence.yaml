op: linear_recurrence
summary: The gated linear recurrence h[t] = gate[t] * h[t - 1] + x[t], which starts from 0.

axes:
  batch: x.shape[:dim]
  time: x.shape[dim]
  channel: x.shape[dim + 1:]
inputs:
  gate: [batch, time, channel]
  x: [batch, time, channel]
params:
  dim: {type: int32, default: 1, doc: The dimension of time.}
outputs:
  h: [batch, time, channel]

forward: h = Recurrence(gate, x, time)

backward:
  reads: [gate, h]
  documented:
    - source: backpropagation through time
      formula: |
        back = Size(time) - 1 - time
        dx = At(Recurrence(At(gate, time, back + 1), At(dh, time, back), time), time, back)
        dgate = dx * At(h, time, time - 1)
