op: getitem
summary: Index up to three neighbouring dimensions with tensors, as NumPy does. A negative index wraps once.

axes:
  before: x.shape[:dim]
  first: x.shape[dim]
  second: x.shape[:0]
  third: x.shape[:0]
  after: x.shape[dim + 1:]
  token: index0.shape
  which: {size: 1}
inputs:
  x: [before, first, second, third, after]
  index0: {axes: [token], dtype: int64, doc: One that is out of range gives zeros.}
  index1: {axes: [token], dtype: int64, default: 0}
  index2: {axes: [token], dtype: int64, default: 0}
params:
  dim: {type: int32, default: 0, doc: The first dimension that is indexed.}
outputs:
  y: [before, token, after]
saved:
  error: {axes: [which], dtype: int32, doc: "For each tensor of indices, -1 if one is out of range, or else 0."}

forward: |
  i = index0 + Size(first) if index0 < 0 else index0
  j = index1 + Size(second) if index1 < 0 else index1
  k = index2 + Size(third) if index2 < 0 else index2
  has_i = 0 <= i < Size(first)
  has_j = 0 <= j < Size(second)
  has_k = 0 <= k < Size(third)
  place = (i * Size(second) + j) * Size(third) + k if has_i & has_j & has_k else -1
  y = At(x, (first, second, third), place)
  is_stray = ((which == 0) & ~has_i) | ((which == 1) & ~has_j) | ((which == 2) & ~has_k)
  # In floats, since a reduction of integers would take the slowest schedule.
  error = -1 if MaxOver(0.5 * is_stray, token) > 0 else 0

backward:
  reads: [index0, index1, index2]
  documented:
    - source: MIOpen, miopenGetitemBackward
      formula: dx = Scatter(dy, token, (first, second, third), place)

modes:
  indices:
    default: one
    values:
      one: {}
      two:
        axes: {second: "x.shape[dim + 1:dim + 2]", after: "x.shape[dim + 2:]", which: {size: 2}}
      three:
        axes: {second: "x.shape[dim + 1:dim + 2]", third: "x.shape[dim + 2:dim + 3]", after: "x.shape[dim + 3:]",
               which: {size: 3}}
  index_type:
    default: int64
    values:
      int64: {}
      int32:
        inputs:
          index0: {axes: [token], dtype: int32}
          index1: {axes: [token], dtype: int32, default: 0}
          index2: {axes: [token], dtype: int32, default: 0}
blend: [dx]

c_api:
  miopenGetGetitemWorkspaceSize:
    host: handle, uint32_t indexCount, [index] * indexCount, size_t* sizeInBytes
    doc: Gives 0. The size depends on dy, so the call takes its memory from the handle.
    with: sizeInBytes = 0
  miopenGetitemBackward:
    backward: handle, void* workspace, size_t workspaceSizeInBytes=None, [dy], uint32_t indexCount,
      [index=None] * indexCount, [dx], [error=None], uint32_t dimCount, const int32_t* dims,
      uint32_t sliceCount, const int32_t* slices, uint32_t offset
    doc: It adds to dx, after taking the slices (dimension, start, end, step) of it. dims must be neighbours.
    pointer_types: {error: void*}
    allocates: true
    with:
      - &indices |
        assert 1 <= indexCount <= 3, NotImplemented("it takes one to three tensors of indices")
        assert dimCount == indexCount and dims[0] >= 0
        for n in range(dimCount):
          assert dims[n] == dims[0] + n, NotImplemented("the indexed dimensions must be neighbours")
        dim = dims[0]
        indices = "one" if indexCount == 1 else "two" if indexCount == 2 else "three"
        index_type = "int32" if dtype(index[0]) == miopenInt32 else "int64"
        index0 = index[0]
        if indexCount > 1: index1 = index[1]
        if indexCount > 2: index2 = index[2]
        sliced: tensor = dx
        for n in range(sliceCount):
          sliced = slice(sliced, slices[4 * n], slices[4 * n + 1], slices[4 * n + 2], slices[4 * n + 3])
      - |
        assert offset == 0, NotImplemented("offset must be 0")
        assert address(error) != None and dtype(error) == miopenInt32 and count(error) == indexCount
        dx = sliced
        dx.beta = 1
    then_forward:
      - *indices
      - x = sliced; error = error
