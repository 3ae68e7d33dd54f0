op: threshold
summary: Replace each element that is not above a threshold by a value.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  threshold: {type: double, default: 1e-6}
  value: {type: double, default: 0}
outputs:
  y: [element]

# NaN fails the test, and so passes through.
forward: y = Piecewise((value, x <= threshold), (x, True))

backward:
  documented:
    - source: THNN, Threshold_updateGradInput
      formula: dx = Piecewise((dy, x > threshold), (0, True))

c_api:
  opsmithThresholdUpdateOutput:
    forward: handle, [input=x], [output=y], threshold, val=value, bool inplace
    doc: THNN's Threshold_updateOutput. With inplace it overwrites input, and output is null or input.
    with: |
      if inplace:
        assert address(output) in (None, address(input))
        y = input
  opsmithThresholdUpdateGradInput:
    backward: handle, [input=x], [gradOutput=dy], [gradInput=dx], threshold, val=value, bool inplace
    doc: THNN's Threshold_updateGradInput.
      With inplace it overwrites gradOutput, and gradInput is null or gradOutput.
    with: |
      if inplace:
        assert address(gradInput) in (None, address(gradOutput))
        dx = gradOutput
