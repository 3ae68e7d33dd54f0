op: batch_norm
summary: Normalize each feature over the batch and the pixels, and keep running statistics for evaluation.

axes:
  batch: x.shape[:1]
  feature: x.shape[1:first_pixel_dim]
  pixel: x.shape[first_pixel_dim:]
inputs:
  x: [batch, feature, pixel]
  weight: {axes: [feature], default: 1}
  bias: {axes: [feature], default: 0}
  running_mean: {axes: [feature], default: 0}
  running_var: {axes: [feature], default: 1}
params:
  momentum: {type: double, default: 0.1, doc: The share of the new statistics in the running ones.}
  epsilon: {type: double, default: 1e-5, assume: nonnegative, doc: Added to the variance.}
  first_pixel_dim: {type: int32, default: 2, doc: "With the rank, each activation is a feature of its own."}
outputs:
  y: [batch, feature, pixel]

forward: y = (x - centre) * gain * weight + bias

backward:
  wrt: [x, weight, bias]

modes:
  phase:
    default: train
    values:
      train:
        include: shared/batch_statistics.yaml
        saved:
          mean: [feature]
          rstd: [feature]
          running_mean_next: {axes: [feature], updates: running_mean}
          running_var_next: {axes: [feature], updates: running_var}
        forward: |
          count = Size(batch, pixel)
          running_mean_next = (1 - momentum) * running_mean + momentum * mean
          running_var_next = (1 - momentum) * running_var + momentum * variance * count / Max(count - 1, 1)
        backward: {reads: [x, weight, mean, rstd]}
      recompute:  # As in training, but nothing is kept.
        include: shared/batch_statistics.yaml
        backward: {reads: [x, weight]}
      eval:
        forward: |
          centre = running_mean
          gain = 1 / sqrt(Abs(running_var + epsilon))
        backward: {reads: [x, weight, running_mean, running_var]}

c_types:
  miopenBatchNormMode_t:
    doc: Whether the statistics are taken over the batch alone, or over all but the channels.
    values: [miopenBNPerActivation, miopenBNSpatial]

c_api:
  miopenDeriveBNTensorDescriptor:
    host: miopenTensorDescriptor_t derivedBnDesc, xDesc, miopenBatchNormMode_t bn_mode
    doc: Describes the float32 weights and statistics of a batch norm of x.
    with:
      - &known_mode |
        assert bn_mode in (miopenBNPerActivation, miopenBNSpatial)
        assert rank(x) >= 2
      - derivedBnDesc = packed(keep(x, 1, 2 if bn_mode == miopenBNSpatial else rank(x)), None, miopenFloat)

  miopenBatchNormalizationForwardTraining: &training
    forward: handle, miopenBatchNormMode_t bn_mode, alpha*, beta*, [x], [y],
      bnScaleBiasMeanVarDesc[bnScale=weight], bnScaleBiasMeanVarDesc[bnBias=bias], expAvgFactor=momentum,
      bnScaleBiasMeanVarDesc[resultRunningMean=running_mean]?,
      bnScaleBiasMeanVarDesc[resultRunningVariance=running_var]?, epsilon,
      bnScaleBiasMeanVarDesc[resultSaveMean=mean]?, bnScaleBiasMeanVarDesc[resultSaveInvVariance=rstd]?
    doc: alpha and beta must be 1 and 0. A null pointer leaves out both statistics of its pair.
    pointer_types: &not_const {alpha: void*, beta: void*, bnScale: void*, bnBias: void*}
    allocates: true
    with:
      - *known_mode
      - &features first_pixel_dim = 2 if bn_mode == miopenBNSpatial else rank(x)
      - |
        assert alpha == 1 and beta == 0, UnknownError("alpha must be 1 and beta 0")
        if address(resultRunningMean) == None or address(resultRunningVariance) == None:
          running_mean = running_var = None
        if address(resultSaveMean) == None or address(resultSaveInvVariance) == None: mean = rstd = None
  miopenBatchNormalizationForwardTraining_V2:
    <<: *training
    forward: handle, miopenBatchNormMode_t bn_mode, alpha*, beta*, [x], [y],
      scaleDesc, biasVarDesc, savedMeanDesc, savedVarDesc, scaleDesc[bnScale=weight], biasVarDesc[bnBias=bias],
      expAvgFactor=momentum, savedMeanDesc[resultRunningMean=running_mean]?,
      savedVarDesc[resultRunningVariance=running_var]?, epsilon,
      savedMeanDesc[resultSaveMean=mean]?, savedVarDesc[resultSaveInvVariance=rstd]?

  miopenBatchNormalizationForwardInference: &inference
    forward: handle, miopenBatchNormMode_t bn_mode, alpha*, beta*, [x], [y],
      bnScaleBiasMeanVarDesc[bnScale=weight], bnScaleBiasMeanVarDesc[bnBias=bias],
      bnScaleBiasMeanVarDesc[estimatedMean=running_mean]?,
      bnScaleBiasMeanVarDesc[estimatedVariance=running_var]?, epsilon
    doc: alpha and beta must be 1 and 0. If either estimate is null, the batch's own statistics are used.
    pointer_types: *not_const
    allocates: true
    with:
      - *known_mode
      - *features
      - |
        assert alpha == 1 and beta == 0
        phase = "recompute" if address(estimatedMean) == None or address(estimatedVariance) == None else "eval"
  miopenBatchNormalizationForwardInference_V2:
    <<: *inference
    forward: handle, miopenBatchNormMode_t bn_mode, alpha*, beta*, [x], [y],
      scaleDesc, biasDesc, estMeanDesc, estVarianceDesc, scaleDesc[bnScale=weight], biasDesc[bnBias=bias],
      estMeanDesc[estimatedMean=running_mean]?, estVarianceDesc[estimatedVariance=running_var]?, epsilon

  miopenBatchNormalizationBackward: &backward
    backward: handle, miopenBatchNormMode_t bn_mode, alphaDataDiff*, betaDataDiff*, alphaParamDiff*, betaParamDiff*,
      [x], [dy], [dx], bnScaleBiasDiffDesc[bnScale=weight], bnScaleBiasDiffDesc[resultBnScaleDiff=dweight],
      bnScaleBiasDiffDesc[resultBnBiasDiff=dbias], epsilon,
      bnScaleBiasDiffDesc[savedMean=mean]?, bnScaleBiasDiffDesc[savedInvVariance=rstd]?
    doc: Each alpha must be 1 and each beta 0. If either saved statistic is null, both are computed again.
    allocates: true
    with:
      - *known_mode
      - *features
      - |
        assert alphaDataDiff == 1 and betaDataDiff == 0 and alphaParamDiff == 1 and betaParamDiff == 0
        if address(savedMean) == None or address(savedInvVariance) == None: phase = "recompute"
  miopenBatchNormalizationBackward_V2:
    <<: *backward
    backward: handle, miopenBatchNormMode_t bn_mode, alphaDataDiff*, betaDataDiff*, alphaParamDiff*, betaParamDiff*,
      [x], [dy], [dx], scaleDesc, biasDesc, savedMeanDesc, savedVarDesc, scaleDesc[bnScale=weight],
      scaleDesc[resultBnScaleDiff=dweight], biasDesc[resultBnBiasDiff=dbias], epsilon,
      savedMeanDesc[savedMean=mean]?, savedVarDesc[savedInvVariance=rstd]?
