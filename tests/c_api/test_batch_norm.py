"""MIOpen's batch norm, against PyTorch's in float64."""

import ctypes

import pytest
import torch
from torch.nn import functional

from support.c_api import BAD_PARM, UNKNOWN_ERROR, ints, poisoned, refused
from support.tensors import Draw, assert_close

FACTORS = {"alpha": 1.0, "beta": 0.0, "epsilon": 0.01}
BACKWARD_FACTORS = {"alphaDataDiff": 1.0, "betaDataDiff": 0.0, "alphaParamDiff": 1.0, "betaParamDiff": 0.0}
DESCRIPTORS = (
    *("bnScaleBiasMeanVarDesc", "bnScaleBiasDiffDesc", "scaleDesc", "biasDesc", "biasVarDesc"),
    *("savedMeanDesc", "savedVarDesc", "estMeanDesc", "estVarianceDesc"),
)
every_call = pytest.mark.parametrize(
    ("shape", "mode", "version", "channels_last"),
    [
        ((6, 5, 7, 9), "miopenBNSpatial", "", False),
        ((3, 16, 20, 30), "miopenBNSpatial", "_V2", True),
        ((4, 3, 2, 5, 3), "miopenBNSpatial", "", False),
        ((9, 3, 4, 5), "miopenBNPerActivation", "_V2", False),
    ],
    ids=str,
)


class Layer:
    """Weights and statistics are float32 beside 16-bit data, as MIOpen derives them."""

    def __init__(self, draw, shape, mode, channels_last=False):
        x = 3 + draw.normal(*shape)
        self.x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
        self.is_spatial = mode == "miopenBNSpatial"
        self.shape = (1, shape[1], *([1] * len(shape[2:]) if self.is_spatial else shape[2:]))
        self.dtype = torch.promote_types(draw.dtype, torch.float32)
        self.weight, self.bias, self.mean, root = draw.normal(4, *self.shape).to(self.dtype)
        self.variance = root**2 + 0.5
        self.given = dict.fromkeys(DESCRIPTORS, self.weight) | FACTORS
        self.given |= {"bn_mode": mode, "x": self.x, "bnScale": self.weight, "bnBias": self.bias}

    def results(self):
        return poisoned(2, *self.shape, dtype=self.dtype)

    def in_pytorch(self, training):
        """The result, the running statistics, and the leaves x, weight and bias."""
        leaves = [t.double().detach().requires_grad_() for t in (self.x, self.weight, self.bias)]
        running = [t.double().flatten().clone() for t in (self.mean, self.variance)]
        x, weight, bias = leaves
        rows = x if self.is_spatial else x.flatten(1)
        y = functional.batch_norm(rows, *running, weight.flatten(), bias.flatten(), training, 0.25, 0.01)
        return y.reshape(x.shape), running, leaves


@every_call
def test_training_and_its_backward(api, draw, shape, mode, version, channels_last):
    layer = Layer(draw, shape, mode, channels_last)
    wanted, running, leaves = layer.in_pytorch(training=True)
    y, (mean, rstd) = torch.empty_like(layer.x), layer.results()
    statistics = {"resultRunningMean": layer.mean, "resultRunningVariance": layer.variance}
    statistics |= {"resultSaveMean": mean, "resultSaveInvVariance": rstd}
    name = f"miopenBatchNormalizationForwardTraining{version}"
    api.call(name, **layer.given, y=y, expAvgFactor=0.25, **statistics)
    assert_close(y, wanted, conditioning=4)
    assert_close(layer.mean.flatten(), running[0])
    assert_close(layer.variance.flatten(), running[1])

    dy = draw.normal(*shape)
    gradients = torch.autograd.grad(wanted, leaves, dy.double())
    for saved in (
        {"savedMean": mean, "savedInvVariance": rstd},
        {"savedMean": None, "savedInvVariance": rstd},
    ):
        dx, (dweight, dbias) = poisoned(*shape, dtype=draw.dtype), layer.results()
        results = {"dx": dx, "resultBnScaleDiff": dweight, "resultBnBiasDiff": dbias}
        name = f"miopenBatchNormalizationBackward{version}"
        api.call(name, **layer.given, **BACKWARD_FACTORS, dy=dy, **results, **saved)
        for found, gradient in zip(results.values(), gradients, strict=True):
            assert_close(found, gradient, conditioning=8)


@every_call
@pytest.mark.parametrize("has_estimates", [True, False])
def test_inference(api, draw, shape, mode, version, channels_last, has_estimates):
    layer = Layer(draw, shape, mode, channels_last)
    estimates = {"estimatedMean": layer.mean if has_estimates else None, "estimatedVariance": layer.variance}
    y = torch.empty_like(layer.x)
    api.call(f"miopenBatchNormalizationForwardInference{version}", **layer.given, y=y, **estimates)
    assert_close(y, layer.in_pytorch(training=not has_estimates)[0], conditioning=4)


def test_a_refusal_and_a_null_pointer_leave_the_statistics_alone(api):
    layer, y = Layer(Draw(), (4, 3, 2, 2), "miopenBNSpatial"), poisoned(4, 3, 2, 2)
    mean, rstd = layer.results()
    given = layer.given | {
        "y": y,
        "expAvgFactor": 0.5,
        "resultRunningMean": mean,
        "resultRunningVariance": None,
    }
    given |= {"resultSaveMean": None, "resultSaveInvVariance": rstd}
    for status, cause, change in [
        (UNKNOWN_ERROR, "alpha must be 1", {"beta": 1.0}),
        (BAD_PARM, "bn_mode", {"bn_mode": 2}),
        (BAD_PARM, "bnScale has the shape", {"bn_mode": "miopenBNPerActivation"}),
        (BAD_PARM, "bnBias is null", {"bnBias": None}),
    ]:
        with refused(status, cause, y):
            api.miopenBatchNormalizationForwardTraining(**given | change)
    api.miopenBatchNormalizationForwardTraining(**given)
    assert y.isfinite().all() and mean.isnan().all() and rstd.isnan().all()


@pytest.mark.parametrize(
    ("mode", "lengths"), [("miopenBNSpatial", [1, 3, 1, 1, 1]), ("miopenBNPerActivation", [1, 3, 4, 5, 6])]
)
def test_the_derived_descriptor(api, mode, lengths):
    derived, dims, dtype = api.descriptor(None), ints(*[0] * 5), ctypes.c_int()
    api.miopenDeriveBNTensorDescriptor(
        derivedBnDesc=derived, x=torch.ones(2, 3, 4, 5, 6).half(), bn_mode=mode
    )
    assert api.raw.miopenGetTensorDescriptor(derived, ctypes.byref(dtype), dims, ints(*[0] * 5)) == 0
    assert (list(dims), dtype.value) == (lengths, api.enumerators["miopenFloat"])
