op: lrn
summary: Local response norm, which divides by a power of the mean square of the neighbouring channels or pixels.

axes:
  batch: x.shape[:1]
  channel: x.shape[1:2]
  h: x.shape[2:-1]
  w: x.shape[-1:]
  i: {size: size}
inputs:
  x: [batch, channel, h, w]
params:
  size: {type: int32, default: 5, assume: positive, doc: The window's length. An even one reaches further ahead.}
  alpha: {type: double, default: 1e-4, assume: nonnegative, doc: The factor of the mean square.}
  beta: {type: double, default: 0.75, doc: The power.}
  k: {type: double, default: 1, assume: positive, doc: Added before the power is taken.}
outputs:
  y: [batch, channel, h, w]
saved:
  scale: [batch, channel, h, w]

forward: |
  back = (size - 1) // 2
  scale = k + alpha * mean_square
  y = x * scale**-beta

backward:
  reads: [x, scale]

modes:
  mode:
    default: cross_channel
    values:
      within_channel:
        axes:
          j: {size: size}
        forward: mean_square = Mean(At(At(x**2, w, w + j - back), h, h + i - back), i, j)
        backward:
          documented:
            - source: MIOpen, miopenLRNBackward
              formula: |
                shares = Mean(At(At(dy * y / scale, w, w - j + back), h, h - i + back), i, j)
                dx = dy * scale**-beta - 2 * alpha * beta * x * shares
      cross_channel:
        forward: mean_square = Mean(At(x**2, channel, channel + i - back), i)
        backward:
          documented:
            - source: MIOpen, miopenLRNBackward
              formula: |
                shares = Mean(At(dy * y / scale, channel, channel - i + back), i)
                dx = dy * scale**-beta - 2 * alpha * beta * x * shares

c_types:
  miopenLRNMode_t:
    doc: Whether the window is a square of pixels or a run of channels.
    values: [miopenLRNWithinChannel, miopenLRNCrossChannel]
  miopenLRNDescriptor_t:
    doc: The mode, the window's length and the coefficients of a local response norm.
    parameter: lrnDesc
    fields: miopenLRNMode_t mode, unsigned int lrnN, double lrnAlpha, double lrnBeta, double lrnK

c_api:
  miopenLRNGetWorkSpaceSize:
    host: yDesc, size_t* workSpaceSize
    doc: Gives the bytes in which the forward leaves what the backward needs.
    with: workSpaceSize = count(y) * size_of(dtype(y))
  miopenLRNForward:
    forward: handle, miopenLRNDescriptor_t lrnDesc, const void* alpha, [x], const void* beta, [y],
      bool do_backward, void* workSpace
    doc: alpha and beta are ignored, as in MIOpen. Only do_backward needs workSpace.
    with:
      - &settings |
        assert rank(x) == 4
        assert lrnDesc.lrnK != 0, UnknownError("lrnK must not be 0")
        mode = lrnDesc.mode
        size = lrnDesc.lrnN; alpha = lrnDesc.lrnAlpha; beta = lrnDesc.lrnBeta; k = lrnDesc.lrnK
      - |
        if do_backward: scale = packed_like(x, workSpace, dtype(x))
  miopenLRNBackward:
    backward: handle, miopenLRNDescriptor_t lrnDesc, const void* alpha, [y=None], [dy], [x], const void* beta, [dx],
      const void* workSpace
    doc: alpha and beta are ignored, and y is not read. workSpace is as the forward left it.
    with:
      - *settings
      - scale = packed_like(x, workSpace, dtype(x))
