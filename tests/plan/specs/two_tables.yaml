op: two_tables
summary: A pointwise op with tables that broadcast in any way, an index, and a number for the whole tensor.
axes: {item: "x.shape[:]"}
inputs:
  x: [item]
  gain: {axes: [item], broadcast: true}
  shift: {axes: [item], broadcast: true}
  overall: []
outputs: {y: [item]}
forward: y = (x * gain + shift) * overall + item / 1024
