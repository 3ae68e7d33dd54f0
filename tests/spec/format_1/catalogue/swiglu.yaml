op: swiglu
summary: Multiply one projection by the SiLU of another.

axes:
  element: gate.shape[:]
inputs:
  gate: [element]
  up: [element]
outputs:
  y: [element]

forward: y = gate * sigmoid(gate) * up

backward:
  documented:
    - source: the product rule
      formula: |
        s = sigmoid(gate)
        dgate = dy * up * s * (1 + gate * (1 - s))
        dup = dy * gate * s
