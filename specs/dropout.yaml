op: dropout
summary: Zero each element with the probability p, and scale the others by 1 / (1 - p).

axes:
  element: x.shape
inputs:
  x: [element]
params:
  p: {type: float, default: 0.5, assume: nonnegative}
  seed: {type: int64, default: 0, doc: The key of the random generator.}
  offset: {type: int64, default: 0, doc: Each value gives another mask for the same seed.}
outputs:
  y: [element]

forward: y = x / (1 - p) if kept & (p < 1) else 0

backward:
  documented:
    - source: MIOpen, miopenDropoutBackward
      formula: dx = dy / (1 - p) if kept & (p < 1) else 0

modes:
  source:
    default: draw
    values:
      draw:  # The backward draws again.
        saved:
          drawn: {axes: [element], dtype: bool, doc: Whether an element was kept.}
        forward: |
          kept = Uniform(seed, offset, element) >= p
          drawn = kept
        backward: {reads: []}
      mask:
        inputs:
          mask: {axes: [element], dtype: bool, doc: Whether an element is kept.}
        forward: kept = mask != 0
        backward: {reads: [mask]}

c_types:
  miopenRNGType_t:
    doc: MIOpen's one generator. opsmith draws from Philox in its place.
    values: [MIOPEN_RNG_PSEUDO_XORWOW]
  miopenDropoutDescriptor_t:
    doc: A dropout's probability and seed, and the number of masks drawn so far.
    parameter: dropoutDesc
    fields: float dropout, void* states, unsigned long long seed, bool use_mask, bool state_evo,
      miopenRNGType_t rng_mode, int64_t draws
    functions:
      miopenSetDropoutDescriptor:
        set: &fields handle, dropout, states, size_t stateSizeInBytes, seed, use_mask, state_evo, rng_mode
        doc: Stores the settings and starts the masks anew. With state_evo, each forward draws another.
        with: dropoutDesc.draws = 0
      miopenRestoreDropoutDescriptor:
        set: *fields
        doc: Stores the settings, and goes on with the descriptor's masks.
      miopenGetDropoutDescriptor:
        get: handle, dropout, states, seed, use_mask, state_evo, rng_mode

c_api:
  miopenDropoutGetStatesSize:
    host: handle, size_t* stateSizeInBytes
    doc: Gives a size that can be allocated. The states are never touched.
    with: stateSizeInBytes = 8
  miopenDropoutGetReserveSpaceSize:
    host: xDesc, size_t* reserveSpaceSizeInBytes
    doc: Gives the bytes of a mask, which has one for each element in row-major order.
    with: reserveSpaceSizeInBytes = count(x)
  miopenDropoutForward:
    forward: handle, miopenDropoutDescriptor_t dropoutDesc, miopenTensorDescriptor_t noise_shape, [x], [y],
      void* reserveSpace, size_t reserveSpaceSizeInBytes
    doc: It writes the mask to reserveSpace unless that is null. With use_mask it reads the mask from there.
    with:
      - "data: tensor = x"
      - &settings |
        assert rank(noise_shape) == rank(data), UnknownError("noise_shape has another rank")
        assert count(noise_shape) == count(data), UnknownError("noise_shape has another number of elements")
        if reserveSpace != None:
          assert reserveSpaceSizeInBytes >= count(data), UnknownError("reserveSpace is too small")
        assert 0 <= dropoutDesc.dropout <= 1, UnknownError("the probability must be between 0 and 1")
        p = dropoutDesc.dropout
        seed = dropoutDesc.seed
      - |
        if dropoutDesc.use_mask:
          source = "mask"
          mask = packed(x, reserveSpace, miopenInt8)
        else:
          if reserveSpace != None: drawn = packed(x, reserveSpace, miopenInt8)
          offset = dropoutDesc.draws
          dropoutDesc.draws = dropoutDesc.draws + dropoutDesc.state_evo
  miopenDropoutBackward:
    backward: handle, miopenDropoutDescriptor_t dropoutDesc, miopenTensorDescriptor_t noise_shape, [dy], [dx],
      void* reserveSpace, size_t reserveSpaceSizeInBytes
    doc: It reads the mask from reserveSpace. If that is null, it draws the latest forward's mask again.
    with:
      - "data: tensor = dy"
      - *settings
      - |
        offset = max(dropoutDesc.draws - dropoutDesc.state_evo, 0)
        if reserveSpace != None or dropoutDesc.use_mask:
          source = "mask"
          mask = packed(dy, reserveSpace, miopenInt8)
