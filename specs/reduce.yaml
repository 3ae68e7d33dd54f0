op: reduce
summary: Reduce the last dimensions of a tensor to a sum, a product, an extreme, a mean or a norm.

axes:
  row: x.shape[:first_dim]
  col: x.shape[first_dim:]
inputs:
  x: [row, col]
params:
  first_dim: {type: int32, default: -1, doc: The dimensions from this one on are reduced.}
  skip_nan: {type: bool, default: false, doc: Leave NaN out. A mean still counts it.}
outputs:
  y: [row]
blend: [y]

forward: counts = (x <= oo) | ~skip_nan

modes:
  operation:
    default: add
    values:
      add: {forward: "y = Sum(x if counts else 0, col)"}
      mul: {forward: "y = ProdOver(x if counts else 1, col)"}
      min: {forward: "y = MinOver(x if counts else oo, col)"}
      max: {forward: "y = MaxOver(x if counts else -oo, col)"}
      amax: {forward: "y = MaxOver(Abs(x) if counts else 0, col)"}
      avg: {forward: "y = Mean(x if counts else 0, col)"}
      norm1: {forward: "y = Sum(Abs(x) if counts else 0, col)"}
      norm2: {forward: "y = sqrt(Sum(x**2 if counts else 0, col))"}
      # These also give the index of the first such element.
      argmin: &indexed
        outputs:
          index: {axes: [row], dtype: int32}
        forward: |
          index = ArgMin(x if counts else oo, col)
          y = At(x, col, index)
        backward: {reads: [index]}
      argmax:
        <<: *indexed
        forward: |
          index = ArgMax(x if counts else -oo, col)
          y = At(x, col, index)
      argamax:
        <<: *indexed
        forward: |
          index = ArgMax(Abs(x) if counts else -oo, col)
          y = At(Abs(x), col, index)
        backward: {reads: [x, index]}

c_types:
  miopenReduceTensorOp_t:
    doc: AMAX is the largest magnitude, and NORM2 includes the root.
    values: [MIOPEN_REDUCE_TENSOR_ADD, MIOPEN_REDUCE_TENSOR_MUL, MIOPEN_REDUCE_TENSOR_MIN,
             MIOPEN_REDUCE_TENSOR_MAX, MIOPEN_REDUCE_TENSOR_AMAX, MIOPEN_REDUCE_TENSOR_AVG,
             MIOPEN_REDUCE_TENSOR_NORM1, MIOPEN_REDUCE_TENSOR_NORM2]
  miopenNanPropagation_t:
    doc: Whether MIN, MAX and AMAX skip NaN or give it. The others always give it.
    values: [MIOPEN_NOT_PROPAGATE_NAN, MIOPEN_PROPAGATE_NAN]
  miopenReduceTensorIndices_t:
    doc: Whether MIN, MAX and AMAX also give an index, which is row-major over the reduced dimensions.
    values: [MIOPEN_REDUCE_TENSOR_NO_INDICES, MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES]
  miopenIndicesType_t:
    doc: The type of those indices. Only 32 bits are supported.
    values: [MIOPEN_32BIT_INDICES, MIOPEN_64BIT_INDICES, MIOPEN_16BIT_INDICES, MIOPEN_8BIT_INDICES]
  miopenReduceTensorDescriptor_t:
    doc: The settings of miopenReduceTensor. It computes in float32 or wider, whatever the compute type.
    parameter: reduceTensorDesc
    fields: miopenReduceTensorOp_t reduceTensorOp, miopenDataType_t reduceTensorCompType = miopenFloat,
      miopenNanPropagation_t reduceTensorNanOpt, miopenReduceTensorIndices_t reduceTensorIndices,
      miopenIndicesType_t reduceTensorIndicesType
  miopenReduceCalculationNanPropagation_t:
    doc: Whether NaN is skipped or given.
    values: [MIOPEN_REDUCE_CALCULATION_NOT_PROPAGATE_NAN, MIOPEN_REDUCE_CALCULATION_PROPAGATE_NAN]
  miopenReduceCalculationOp_t:
    doc: A product or a sum.
    values: [MIOPEN_REDUCE_CALCULATION_PROD = 1, MIOPEN_REDUCE_CALCULATION_SUM]
  miopenReduceExtremeOp_t:
    doc: All give the index, and MIN and MAX the value too.
    values: [MIOPEN_REDUCE_EXTREME_ARGMIN = 1, MIOPEN_REDUCE_EXTREME_ARGMAX, MIOPEN_REDUCE_EXTREME_MIN,
             MIOPEN_REDUCE_EXTREME_MAX]

c_api:
  miopenGetReductionIndicesSize:
    host: handle, miopenReduceTensorDescriptor_t reduceTensorDesc, aDesc, cDesc, size_t* sizeInBytes
    doc: Gives the bytes of the indices that miopenReduceTensor() writes.
    with:
      - &is_indexed |
        is_extreme: integer = reduceTensorDesc.reduceTensorOp in (
          MIOPEN_REDUCE_TENSOR_MIN, MIOPEN_REDUCE_TENSOR_MAX, MIOPEN_REDUCE_TENSOR_AMAX)
        is_indexed: integer = is_extreme and reduceTensorDesc.reduceTensorIndices != MIOPEN_REDUCE_TENSOR_NO_INDICES
      - sizeInBytes = 4 * count(c) if is_indexed else 0
  miopenReduceTensor:
    forward: handle, miopenReduceTensorDescriptor_t reduceTensorDesc, void* indices, size_t indicesSizeInBytes,
      workspace, const void* alpha, aDesc[A=None], const void* beta, cDesc[C=None]
    query: miopenGetReductionWorkspaceSize(reduceTensorDesc, aDesc, cDesc)
    doc: It writes alpha * result + beta * C, and reduces each dimension in which C has length 1.
      The factors are floats, and doubles for float64 tensors.
    with:
      - *is_indexed
      - |
        assert rank(A) == rank(C), UnknownError("A and C differ in rank")
        for n in range(rank(A)):
          assert length(C, n) in (1, length(A, n)), "each length of C must be 1 or that of A"
        x = reduced_last(A, C); y = squeeze(C); first_dim = rank(squeeze(C))
        y.alpha = value(alpha, miopenDouble if dtype(A) == miopenDouble else miopenFloat)
        y.beta = value(beta, miopenDouble if dtype(A) == miopenDouble else miopenFloat)
        skip_nan = is_extreme and reduceTensorDesc.reduceTensorNanOpt == MIOPEN_NOT_PROPAGATE_NAN
        operation = reduceTensorDesc.reduceTensorOp
        if is_indexed:
          assert reduceTensorDesc.reduceTensorIndicesType == MIOPEN_32BIT_INDICES, UnknownError("indices have 32 bits")
          assert indices != None and indicesSizeInBytes >= 4 * count(C), UnknownError("indices is too small")
          index = packed(squeeze(C), indices, miopenInt32)
          operation = "argamax"
          if reduceTensorDesc.reduceTensorOp == MIOPEN_REDUCE_TENSOR_MIN: operation = "argmin"
          if reduceTensorDesc.reduceTensorOp == MIOPEN_REDUCE_TENSOR_MAX: operation = "argmax"
  miopenReduceCalculationForward:
    forward: handle, miopenReduceCalculationNanPropagation_t nanPropagation, workspace, [x=None], int32_t dim,
      miopenReduceCalculationOp_t reduceCalculationOp, reduceDesc[y]
    query: miopenGetReduceCalculationWorkspaceSize(xDesc, dim, reduceCalculationOp, reduceDesc)
    doc: It takes the product or the sum along one dimension, which y lacks.
    with: |
      assert reduceCalculationOp in (MIOPEN_REDUCE_CALCULATION_PROD, MIOPEN_REDUCE_CALCULATION_SUM)
      operation = "mul" if reduceCalculationOp == MIOPEN_REDUCE_CALCULATION_PROD else "add"
      skip_nan = nanPropagation == MIOPEN_REDUCE_CALCULATION_NOT_PROPAGATE_NAN
      x = dim_last(x, dim)
  miopenReduceExtremeForward:
    forward: handle, [x=None], int32_t dim, miopenReduceExtremeOp_t reduceExtremeOp, [y]??, [indice=index]
    doc: It finds the first least or largest element along one dimension, and skips NaN.
    allocates: true
    with: |
      is_least: integer = reduceExtremeOp in (MIOPEN_REDUCE_EXTREME_ARGMIN, MIOPEN_REDUCE_EXTREME_MIN)
      assert is_least or reduceExtremeOp in (MIOPEN_REDUCE_EXTREME_ARGMAX, MIOPEN_REDUCE_EXTREME_MAX)
      operation = "argmin" if is_least else "argmax"
      if reduceExtremeOp in (MIOPEN_REDUCE_EXTREME_ARGMIN, MIOPEN_REDUCE_EXTREME_ARGMAX): y = None
      else: assert address(y) != None, "y is null"
      x = dim_last(x, dim); skip_nan = 1
