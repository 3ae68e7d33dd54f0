op: prelu
summary: Multiply negative values by a learned slope, shared or one for each channel.

axes:
  batch: x.shape[:channel_dim]
  channel: x.shape[channel_dim:channel_dim + 1]
  pixel: x.shape[channel_dim + 1:]
inputs:
  x: [batch, channel, pixel]
  weight: {axes: [channel], broadcast: true, doc: "One slope for each channel, or one for all."}
params:
  channel_dim: {type: int32, default: 1, doc: The dimension that holds the channels.}
outputs:
  y: [batch, channel, pixel]
blend: [dweight]

forward: y = Piecewise((x, x > 0), (weight * x, True))

backward:
  documented:
    - source: MIOpen, miopenPReLUBackward; THNN, PReLU
      formula: |
        dx = Piecewise((dy, x > 0), (weight * dy, True))
        dweight = Sum(Piecewise((0, x > 0), (x * dy, True)), batch, pixel)

c_api:
  opsmithPReLUForward:
    forward: handle, [input=x], [weight], [output=y]
    with: &miopen_rules |
      assert rank(weight) == 1
      assert rank(input) > 1 or count(weight) == 1, "slopes by channel need an input of rank 2 or more"
      assert dtype(weight) == dtype(input)
      channel_dim = 1 if rank(input) > 1 else 0
  miopenPReLUBackward:
    backward: handle, workspace, [input=x], [weight], [doutput=dy], [dinput=dx]?, [dweight]
    query: miopenGetPReLUBackwardWorkspaceSize(inputDesc, weightDesc)
    const_descriptors: false
    with:
      - *miopen_rules
      - assert rank(dweight) == 1 and dtype(dweight) == dtype(weight)
  opsmithPReLUUpdateOutput:
    forward: handle, [input=x], [output=y], [weight]
    doc: THNN's PReLU_updateOutput. The channels are dimension 1, or all of an input of rank 1.
    with: &thnn_channels channel_dim = 1 if rank(input) > 1 else 0
  opsmithPReLUUpdateGradInput:
    backward: handle, [input=x], [gradOutput=dy], [gradInput=dx], [weight]
    doc: THNN's PReLU_updateGradInput.
    with: *thnn_channels
  opsmithPReLUAccGradParameters:
    backward: handle, workspace, [input=x], [gradOutput=dy], [gradInput=None], [weight], [gradWeight=dweight],
      double scale
    query: opsmithGetPReLUAccGradParametersWorkspaceSize(inputDesc, weightDesc)
    doc: THNN's PReLU_accGradParameters. It adds scale times the gradient to gradWeight.
    with:
      - *thnn_channels
      - dweight.alpha = scale; dweight.beta = 1
