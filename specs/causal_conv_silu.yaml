op: causal_conv_silu
summary: Convolve each channel with its own short filter over the past, then take the SiLU.

axes:
  batch: x.shape[:-2]
  channel: x.shape[-2]
  time: x.shape[-1]
  tap: weight.shape[1]
inputs:
  x: [batch, channel, time]
  weight: {axes: [channel, tap], doc: "Its last tap meets the present, as in a Conv1d that is padded on the left."}
  bias: {axes: [channel], default: 0}
outputs:
  y: [batch, channel, time]

forward: |
  u = Sum(weight * At(x, time, time + tap - (Size(tap) - 1)), tap) + bias
  y = u * sigmoid(u)

backward:
  documented:
    - source: the filter meets the gradients of the future
      formula: |
        du = dy * sigmoid(u) * (1 + u * sigmoid(-u))
        dx = Sum(weight * At(du, time, time - tap + (Size(tap) - 1)), tap)
        dbias = Sum(du, batch, time)
