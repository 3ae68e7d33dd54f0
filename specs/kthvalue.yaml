op: kthvalue
summary: Find the k-th least element along one dimension, where NaN counts as the largest.

axes:
  before: x.shape[:dim]
  along: x.shape[dim]
  after: x.shape[dim + 1:]
  larger: {size: "Size(along) - k"}  # So that a call with too large a k is refused.
inputs:
  x: [before, along, after]
params:
  k: {type: int64, assume: positive, doc: It counts from 1.}
  dim: {type: int32, default: -1}
outputs:
  y: [before, after]
  index: {axes: [before, after], dtype: int64}

forward: |
  index = ArgTop(x, along, Size(larger))
  y = At(x, along, index)

backward:
  reads: [index]
  documented:
    - source: the chosen element takes it all
      formula: dx = dy * (along == index)

c_api:
  miopenKthvalueForward:
    forward: handle, [input=x], [output=y], [indices=index], size_t k, dim, bool keepDim=None
    doc: The results may have the dimension with length 1, or lack it, whatever keepDim says.
    const_descriptors: false
    pointer_types: {indices: size_t*}
    defaults: {dim: -1, keepDim: 0}
    allocates: true
