# The types that every library has, and that any spec may use. A spec declares more under `c_types`.
miopenNormMode_t:
  doc: Whether a norm has a weight and a bias. ELEMENTWISE_AFFINE means that it has none.
  values: [MIOPEN_ELEMENTWISE_AFFINE, MIOPEN_WEIGHT_BIAS, MIOPEN_ELEMENTWISE_AFFINE_FUSED_ADD,
           MIOPEN_WEIGHT_BIAS_FUSED_ADD, MIOPEN_ELEMENTWISE_AFFINE_T5, MIOPEN_WEIGHT_BIAS_T5]
miopenSoftmaxAlgorithm_t:
  doc: FAST and ACCURATE agree for finite inputs. LOG gives the logarithm of the softmax.
  values: [MIOPEN_SOFTMAX_FAST, MIOPEN_SOFTMAX_ACCURATE, MIOPEN_SOFTMAX_LOG]
miopenSoftmaxMode_t:
  doc: Whether a softmax runs over all of each sample, or across the channels of each pixel.
  values: [MIOPEN_SOFTMAX_MODE_INSTANCE, MIOPEN_SOFTMAX_MODE_CHANNEL]
miopenLossReductionMode_t:
  doc: Whether a loss is given for each element, or as their sum or mean.
  values: [MIOPEN_LOSS_REDUCTION_NONE, MIOPEN_LOSS_REDUCTION_SUM, MIOPEN_LOSS_REDUCTION_MEAN]
miopenPaddingMode_t:
  doc: No function takes it. It is declared for programs that name it.
  values: [miopenPaddingDefault, miopenPaddingSame, miopenPaddingValid]
miopenCTCLossAlgo_t:
  doc: No function takes it. It is declared for programs that name it.
  values: [MIOPEN_CTC_LOSS_ALGO_DETERMINISTIC]

miopenActivationMode_t:
  doc: Activation functions of x, with the descriptor's alpha, beta and gamma.
  values:
    - miopenActivationPASTHRU: x
    - miopenActivationLOGISTIC: 1 / (1 + exp(-x))
    - miopenActivationTANH: beta * tanh(alpha * x)
    - miopenActivationRELU: max(0, x)
    - miopenActivationSOFTRELU: log(1 + exp(x))
    - miopenActivationABS: "|x|"
    - miopenActivationPOWER: (alpha + beta * x) to the power gamma
    - miopenActivationCLIPPEDRELU: min(alpha, max(0, x))
    - miopenActivationLEAKYRELU: x if x > 0, else alpha * x
    - miopenActivationELU: x if x > 0, else alpha * (exp(x) - 1)
    - miopenActivationCLAMP: max(alpha, min(beta, x))
miopenActivationDescriptor_t:
  doc: An activation's mode and its three coefficients.
  parameter: activDesc
  fields: miopenActivationMode_t mode, double alpha, double beta, double gamma
  functions:
    miopenSetActivationDescriptor:
      set: &fields mode, activAlpha=alpha, activBeta=beta, activGamma=gamma
    miopenGetActivationDescriptor:
      get: *fields
