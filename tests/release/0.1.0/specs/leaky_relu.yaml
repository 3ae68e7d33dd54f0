op: leaky_relu
summary: Multiply negative values by a fixed slope.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  negative_slope: {type: double, default: 0.01}
outputs:
  y: [element]

forward: y = Piecewise((x, x > 0), (negative_slope * x, True))

backward:
  documented:
    - source: THNN, LeakyReLU_updateGradInput
      formula: dx = Piecewise((dy, x > 0), (negative_slope * dy, True))

c_api:
  opsmithLeakyReLUUpdateOutput:
    forward: handle, [input=x], [output=y], negval=negative_slope, bool inplace
    doc: THNN's LeakyReLU_updateOutput. With inplace it overwrites input, and output is null or input.
    with: |
      if inplace:
        assert address(output) in (None, address(input))
        y = input
  opsmithLeakyReLUUpdateGradInput:
    backward: handle, [input=x], [gradOutput=dy], [gradInput=dx], negval=negative_slope, bool inplace
    doc: THNN's LeakyReLU_updateGradInput.
      With inplace it overwrites gradOutput, and gradInput is null or gradOutput.
    with: |
      if inplace:
        assert address(gradInput) in (None, address(gradOutput))
        dx = gradOutput
