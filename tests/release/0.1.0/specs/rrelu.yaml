op: rrelu
summary: Multiply negative values by a random slope in training, and by its mean in evaluation.

axes:
  element: x.shape[:]
inputs:
  x: [element]
params:
  lower: {type: double, default: 0.125, doc: The least slope.}
  upper: {type: double, default: 0.3333333333333333, doc: The bound that slopes stay below.}
  seed: {type: int64, default: 0, doc: The key of the random generator.}
  offset: {type: int64, default: 0, doc: Each value gives other slopes for the same seed.}
outputs:
  y: [element]

modes:
  phase:
    default: train
    values:
      train:
        saved:
          noise: {axes: [element], doc: The slope that each element was given.}
        forward: |
          drawn = lower + (upper - lower) * Uniform(seed, offset, element)
          noise = Piecewise((drawn, x <= 0), (1, True))
          y = x * noise
        backward:
          reads: [noise]
          documented:
            - source: THNN, RReLU_updateGradInput in training
              formula: dx = dy * noise
      eval:
        forward: |
          slope = (lower + upper) / 2
          y = Piecewise((x, x > 0), (slope * x, True))
        backward:
          documented:
            - source: THNN, RReLU_updateGradInput in evaluation
              formula: dx = Piecewise((dy, x > 0), (slope * dy, True))

c_api:
  opsmithRReLUUpdateOutput:
    forward: handle, [input=x], [output=y], [noise], lower, upper, bool train, bool inplace,
      uint64_t seed, uint64_t offset
    doc: THNN's RReLU_updateOutput, with a seed and an offset for its generator. Only training touches noise.
      With inplace it overwrites input, and output is null or input.
    with: |
      phase = "train" if train else "eval"
      if inplace:
        assert address(output) in (None, address(input))
        y = input
  opsmithRReLUUpdateGradInput:
    backward: handle, [input=x], [gradOutput=dy], [gradInput=dx], [noise],
      lower, upper, bool train, bool inplace
    doc: THNN's RReLU_updateGradInput.
      With inplace it overwrites gradOutput, and gradInput is null or gradOutput.
    with: |
      phase = "train" if train and upper - lower > 1e-6 else "eval"
      if inplace:
        assert address(gradInput) in (None, address(gradOutput))
        dx = gradOutput
