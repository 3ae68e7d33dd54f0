op: elu
summary: Scaled exponential linear unit, whose backward needs only the output.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  # Under these assumptions y is positive exactly where x is, so the backward may branch on y.
  alpha: {type: double, default: 1, assume: nonnegative}
  scale: {type: double, default: 1, assume: positive}
outputs:
  y: [element]

forward: y = Piecewise((scale * x, x > 0), (scale * alpha * expm1(x), True))

backward:
  reads: [y]
  documented:
    - source: THNN, ELU_updateGradInput
      formula: dx = Piecewise((dy * (y + alpha * scale), y <= 0), (scale * dy, True))

c_api:
  opsmithELUUpdateOutput:
    forward: handle, [input=x], [output=y], alpha, scale, bool inplace
    doc: THNN's ELU_updateOutput. With inplace it overwrites input, and output is null or input.
    with: |
      if inplace:
        assert address(output) in (None, address(input))
        y = input
  opsmithELUUpdateGradInput:
    backward: handle, [gradOutput=dy], [gradInput=dx], [output=y], alpha, scale
    doc: THNN's ELU_updateGradInput.
