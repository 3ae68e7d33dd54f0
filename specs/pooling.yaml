op: pooling
summary: Take the largest value or the average of each window of an image or a volume.

# An image is a volume whose axes of depth are empty runs.
axes:
  plane: x.shape[:2]
  d: x.shape[2:2]
  h: x.shape[-2]
  w: x.shape[-1]
  out_d: x.shape[2:2]
  out_h: {size: "Max(1, (Size(h) + 2 * pad_h - window_h) // stride_h + 1)"}
  out_w: {size: "Max(1, (Size(w) + 2 * pad_w - window_w) // stride_w + 1)"}
  k: x.shape[2:2]
  i: {size: window_h}
  j: {size: window_w}
inputs:
  x: [plane, d, h, w]
params:
  window_h: &length {type: int32, default: 2, assume: positive}
  window_w: *length
  stride_h: *length
  stride_w: *length
  pad_h: &pad {type: int32, default: 0, assume: nonnegative}
  pad_w: *pad
  window_d: *length
  stride_d: *length
  pad_d: *pad
  count_padding: {type: bool, default: false, doc: An average divides by the whole window.}
  image_index: {type: bool, default: false, doc: "The saved index counts through the image, and not the window."}
outputs:
  y: [plane, out_d, out_h, out_w]

forward: |
  top = out_h * stride_h - pad_h
  left = out_w * stride_w - pad_w
  value = At(At(At(x, w, left + j), h, top + i), d, front + k)

modes:
  dimensions:
    default: two
    values:
      two:
        forward: front = out_d
      three:
        axes:
          d: x.shape[2]
          out_d: {size: "Max(1, (Size(d) + 2 * pad_d - window_d) // stride_d + 1)"}
          k: {size: window_d}
        forward: front = out_d * stride_d - pad_d
  kind:
    default: max
    values:
      max:  # NaN is skipped, and the first of equal values wins.
        saved:
          index: {axes: [plane, out_d, out_h, out_w], dtype: int32}
        forward: |
          inside = (0 <= front + k < Size(d)) & (0 <= top + i < Size(h)) & (0 <= left + j < Size(w))
          candidate = (value if value <= oo else -oo) if inside else -oo
          place = (k * window_h + i) * window_w + j
          found = MinOver(place if inside & (candidate == MaxOver(candidate, k, i, j)) else oo, k, i, j)
          first = Cast(found if found < oo else 0, int32)
          first_row = (front + first // Size(i, j)) * Size(h) + top + first // window_w % window_h
          index = first_row * Size(w) + left + first % window_w if image_index else first
          code = ((front + k) * Size(h) + top + i) * Size(w) + left + j if image_index else place
          y = Sum(value if code == index else 0, k, i, j)
        backward:
          reads: [index]
          documented:
            - source: MIOpen, miopenPoolingBackward
              formula: |
                is_here = (d == front + k) * (h == top + i) * (w == left + j)
                dx = Sum(dy * is_here * (code == index), out_d, out_h, out_w, k, i, j)
      average:
        forward: |
          depth = Max(Min(front + Size(k), Size(d)) - Max(front, 0), 0)
          height = Max(Min(top + window_h, Size(h)) - Max(top, 0), 0)
          width = Max(Min(left + window_w, Size(w)) - Max(left, 0), 0)
          count = Size(k, i, j) if count_padding else Max(depth * height * width, 1)
          y = Sum(value, k, i, j) / count
        backward:
          reads: []
          documented:
            - source: MIOpen, miopenPoolingBackward
              formula: |
                is_here = (d == front + k) * (h == top + i) * (w == left + j)
                dx = Sum(dy / count * is_here, out_d, out_h, out_w, k, i, j)

c_types:
  miopenPoolingMode_t:
    doc: Average divides by the elements that lie in the image, and AverageInclusive by the whole window.
    values: [miopenPoolingMax, miopenPoolingAverage, miopenPoolingAverageInclusive]
  miopenIndexType_t:
    doc: The type of a maximum's index. It is kept, but the workspace always holds 32-bit indices.
    values: [miopenIndexUint8, miopenIndexUint16, miopenIndexUint32, miopenIndexUint64]
  miopenPoolingWorkspaceIndexMode_t:
    doc: Whether a maximum's index counts through its window or through its image.
    values: [miopenPoolingWorkspaceIndexMask, miopenPoolingWorkspaceIndexImage]
  miopenPoolingDescriptor_t:
    doc: The kind of pooling, and its window, padding and stride in each of two or three dimensions.
    parameter: poolDesc
    fields: miopenPoolingMode_t mode, int dims = 2, int window[3] = 1, int pad[3], int stride[3] = 1,
      miopenIndexType_t index_type, miopenPoolingWorkspaceIndexMode_t workspace_index
    functions:
      miopenSetPoolingIndexType: {set: index_type}
      miopenGetPoolingIndexType: {get: index_type}
      miopenSetPoolingWorkSpaceIndexMode: {set: workspace_index}
      miopenGetPoolingWorkSpaceIndexMode: {get: workspace_index}
      miopenSet2dPoolingDescriptor:
        set: &planar mode, windowHeight=window[0], windowWidth=window[1], pad_h=pad[0], pad_w=pad[1],
          stride_h=stride[0], stride_w=stride[1]
        doc: &resets Stores the settings, and resets the index type and the index mode.
        with: |
          poolDesc.dims = 2
          poolDesc.index_type = miopenIndexUint8
          poolDesc.workspace_index = miopenPoolingWorkspaceIndexMask
      miopenGet2dPoolingDescriptor: {get: *planar}
      miopenSetNdPoolingDescriptor:
        set: mode, nbDims=dims, const int* windowDimA, const int* padA, const int* stridesA
        doc: *resets
        with: |
          assert nbDims in (2, 3), UnknownError("pooling has 2 or 3 dimensions")
          for n in range(nbDims):
            assert windowDimA[n] > 0 and padA[n] >= 0 and stridesA[n] > 0
          for n in range(nbDims):
            poolDesc.window[n] = windowDimA[n]
            poolDesc.pad[n] = padA[n]
            poolDesc.stride[n] = stridesA[n]
          poolDesc.index_type = miopenIndexUint8
          poolDesc.workspace_index = miopenPoolingWorkspaceIndexMask
          if nbDims == 3: poolDesc.workspace_index = miopenPoolingWorkspaceIndexImage
      miopenGetNdPoolingDescriptor:
        get: int nbDimsRequested, mode, nbDims=dims, int* windowDimA, int* padA, int* stridesA
        with: |
          for n in range(min(nbDimsRequested, poolDesc.dims)):
            windowDimA[n] = poolDesc.window[n]
            padA[n] = poolDesc.pad[n]
            stridesA[n] = poolDesc.stride[n]

c_api:
  miopenGetPoolingForwardOutputDim:
    host: miopenPoolingDescriptor_t poolDesc, tensorDesc, int* n, int* c, int* h, int* w
    doc: Gives the lengths of the result for an image.
    with: |
      assert rank(tensor) == 4 and poolDesc.dims == 2 and poolDesc.stride[0] > 0 and poolDesc.stride[1] > 0
      n = length(tensor, 0)
      c = length(tensor, 1)
      h = max(1, (length(tensor, 2) + 2 * poolDesc.pad[0] - poolDesc.window[0]) // poolDesc.stride[0] + 1)
      w = max(1, (length(tensor, 3) + 2 * poolDesc.pad[1] - poolDesc.window[1]) // poolDesc.stride[1] + 1)
  miopenGetPoolingNdForwardOutputDim:
    host: miopenPoolingDescriptor_t poolDesc, tensorDesc, int dims, int* tensorDimArr
    doc: Gives the lengths of the result. dims is the tensor's rank.
    with: |
      assert dims == rank(tensor) and dims == poolDesc.dims + 2
      for n in range(poolDesc.dims):
        spare: integer = length(tensor, n + 2) + 2 * poolDesc.pad[n] - poolDesc.window[n]
        tensorDimArr[n + 2] = max(1, spare // poolDesc.stride[n] + 1)
      for n in range(2):
        tensorDimArr[n] = length(tensor, n)
  miopenPoolingGetWorkSpaceSize:
    host: yDesc, size_t* workSpaceSize
    doc: Gives the bytes that hold the maxima's indices.
    with: workSpaceSize = 4 * count(y)
  miopenPoolingGetWorkSpaceSizeV2:
    host: miopenPoolingDescriptor_t poolDesc, yDesc, size_t* workSpaceSize
    doc: Gives the bytes that hold the maxima's indices, and 0 for an average.
    with: workSpaceSize = 4 * count(y) if poolDesc.mode == miopenPoolingMax else 0
  miopenPoolingForward:
    forward: handle, miopenPoolingDescriptor_t poolDesc, alpha*, [x], beta*, [y], bool do_backward,
      void* workSpace, size_t workSpaceSize
    doc: alpha and beta must be 1 and 0. With do_backward, a maximum leaves its indices in workSpace.
    with:
      - &settings |
        assert alpha == 1 and beta == 0, UnknownError("alpha must be 1 and beta 0")
        assert rank(x) == poolDesc.dims + 2, UnknownError("x must have two dimensions more than the window")
        assert poolDesc.mode in (miopenPoolingMax, miopenPoolingAverage, miopenPoolingAverageInclusive)
        kind = "max" if poolDesc.mode == miopenPoolingMax else "average"
        dimensions = "two" if poolDesc.dims == 2 else "three"
        count_padding = poolDesc.mode == miopenPoolingAverageInclusive
        image_index = poolDesc.workspace_index == miopenPoolingWorkspaceIndexImage
        last: integer = poolDesc.dims - 1
        window_d = poolDesc.window[0]; window_h = poolDesc.window[last - 1]; window_w = poolDesc.window[last]
        stride_d = poolDesc.stride[0]; stride_h = poolDesc.stride[last - 1]; stride_w = poolDesc.stride[last]
        pad_d = poolDesc.pad[0]; pad_h = poolDesc.pad[last - 1]; pad_w = poolDesc.pad[last]
      - |
        if do_backward and poolDesc.mode == miopenPoolingMax:
          assert workSpace != None and workSpaceSize >= 4 * count(y), "workSpace is too small for the indices"
          index = packed(y, workSpace, miopenInt32)
  miopenPoolingBackward:
    backward: handle, miopenPoolingDescriptor_t poolDesc, alpha*, [y=None], [dy], [x=None], beta*, [dx], void* workSpace
    doc: alpha and beta must be 1 and 0. It reads neither x nor y. workSpace is as the forward left it.
    with:
      - *settings
      - index = packed(dy, workSpace, miopenInt32)
