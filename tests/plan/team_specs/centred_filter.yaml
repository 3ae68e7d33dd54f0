op: centred_filter
summary: A dilated filter that looks both ways, with a gate.
axes: {batch: "x.shape[0]", channel: "x.shape[1]", time: "x.shape[2]", tap: "weight.shape[1]"}
inputs: {x: [batch, channel, time], gate: [batch, channel, time], weight: [channel, tap]}
outputs: {y: [batch, channel, time]}
forward: y = gate * tanh(Sum(weight * At(x, time, time + 5 * (tap - 1)), tap))
