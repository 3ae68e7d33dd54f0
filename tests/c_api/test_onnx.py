"""ONNX's conformance cases, through the C API. Those with attributes that MIOpen lacks are left out."""

import importlib
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx.backend.test.case import node

from support.c_api import as_lists, ints, poisoned
from support.tensors import DEVICE

FACTORS = {"alpha": 1.0, "beta": 0.0}
REDUCTIONS = {
    "Sum": "ADD",
    "Prod": "MUL",
    "Min": "MIN",
    "Max": "MAX",
    "Mean": "AVG",
    "L1": "NORM1",
    "L2": "NORM2",
}


def pool(api, kind, y, x, kernel_shape, pads=None, strides=None, count_include_pad=0):
    dims = len(kernel_shape)
    pads, strides = pads or [0] * 2 * dims, strides or [1] * dims
    if dims == 1 or pads[:dims] != pads[dims:]:
        return False
    arrays = {"windowDimA": ints(*kernel_shape), "padA": ints(*pads[:dims]), "stridesA": ints(*strides)}
    mode = 0 if kind == "MaxPool" else 1 + count_include_pad
    own = api.settings("Pooling", "miopenSetNdPoolingDescriptor", mode=mode, nbDims=dims, **arrays)
    api.miopenPoolingForward(
        poolDesc=own, **FACTORS, x=x, y=y, do_backward=False, workSpace=None, workSpaceSize=0
    )


def lrn(api, kind, y, x, size, alpha=1e-4, beta=0.75, bias=1.0):
    own = api.settings("LRN", mode=1, lrnN=size, lrnAlpha=alpha, lrnBeta=beta, lrnK=bias)
    api.miopenLRNForward(lrnDesc=own, **FACTORS, x=x, y=y, do_backward=False, workSpace=None)


def batch_norm(api, kind, y, x, scale, bias, mean, variance, epsilon=1e-5, training_mode=0):
    given = {"bn_mode": 1, "x": x, "y": y, "bnScaleBiasMeanVarDesc": scale, "bnScale": scale, "bnBias": bias}
    estimates = {"estimatedMean": None if training_mode else mean, "estimatedVariance": variance}
    api.miopenBatchNormalizationForwardInference(**FACTORS, **given, **estimates, epsilon=epsilon)


def reduce(api, kind, y, x, axes=None, keepdims=1):
    dims = range(x.ndim) if axes is None or not len(axes) else [axis % x.ndim for axis in axes.tolist()]
    c = y.view([1 if dim in dims else size for dim, size in enumerate(x.shape)])
    fields = {"Op": f"MIOPEN_REDUCE_TENSOR_{REDUCTIONS[kind[6:]]}", "CompType": 1, "NanOpt": 1}
    fields |= {"Indices": 0, "IndicesType": 0}
    own = api.settings("ReduceTensor", **{f"reduceTensor{name}": value for name, value in fields.items()})
    tensors = {"aDesc": x, "A": x, "cDesc": c, "C": c, "indices": None, "indicesSizeInBytes": 0}
    api.miopenReduceTensor(reduceTensorDesc=own, **FACTORS, **tensors)


def extreme(api, kind, y, x, axis=0, keepdims=1):
    indices, operation = y.int(), f"MIOPEN_REDUCE_EXTREME_{kind.upper()}"
    api.miopenReduceExtremeForward(
        x=x, dim=axis, reduceExtremeOp=operation, yDesc=None, y=None, indice=indices
    )
    y.copy_(indices)


def concat(api, kind, y, *xs, axis):
    api.miopenCatForward(xCount=len(xs), **as_lists(api, x=xs), y=y, dim=axis)


def binary(api, kind, y, a, b=None, *more):
    if b is None or more or a.shape != y.shape:
        return False
    tensors = {
        "aDesc": a,
        "A": a,
        "bDesc": b.expand_as(a).contiguous() if b.ndim == a.ndim else b[None, None],
    }
    tensors |= {"B": tensors["bDesc"], "cDesc": y, "C": y}
    api.miopenOpTensor(tensorOp=f"miopenTensorOp{kind}", alpha1=1.0, alpha2=1.0, beta=0.0, **tensors)


def dropout(api, kind, y, x, ratio=0.5, training=False, seed=0):
    """ONNX draws from NumPy's generator, so its mask is given."""
    ratio = float(ratio) if training else 0.0
    mask = torch.tensor(np.random.RandomState(seed).uniform(size=x.shape) >= ratio, device=DEVICE)
    fields = {"states": 4096, "stateSizeInBytes": 8, "seed": 0, "state_evo": False, "rng_mode": 0}
    own = api.settings("Dropout", dropout=ratio, use_mask=True, **fields)
    reserve = {"reserveSpace": mask, "reserveSpaceSizeInBytes": mask.numel()}
    api.miopenDropoutForward(dropoutDesc=own, noise_shape=x, x=x, y=y, **reserve)


def scatter(api, kind, y, x, indices, updates, reduction=None):
    if reduction != b"add":
        return False
    count, error = indices.shape[-1], torch.zeros(3, dtype=torch.int32, device=DEVICE)
    lists = as_lists(api, index=indices.unbind(-1)) | {"indexCount": count}
    places = {"dimCount": count, "dims": ints(*range(count)), "sliceCount": 0, "slices": ints(), "offset": 0}
    places |= {"workspace": None, "workspaceSizeInBytes": 0}
    api.miopenGetitemBackward(dy=updates, dx=y.copy_(x), error=error[:count], **lists, **places)


def top_k(api, kind, y, x, k, axis=-1, largest=1, sorted=1):
    for rank, values in enumerate(y.unbind(axis)):
        wanted = {"k": x.shape[axis] - rank if largest else rank + 1, "dim": axis, "keepDim": False}
        api.miopenKthvalueForward(input=x, output=values, indices=values.long(), **wanted)


def adam(api, kind, y, rate, step, x, grad, m, v, *more, norm_coefficient, alpha, beta, epsilon=1e-6):
    """ONNX adds epsilon where Transformers does, and its decay to the gradient."""
    if more:
        return False
    tensors = {"param": y.copy_(x), "grad": grad + norm_coefficient * x, "expAvg": m, "expAvgSq": v}
    tensors |= {name + end: None for name in ("stateStep", "gradScale", "foundInf") for end in ("", "Desc")}
    rates = {"lr": float(rate), "beta1": alpha, "beta2": beta, "weight_decay": 0.0, "eps": epsilon}
    api.miopenTransformersAdamW(**tensors, **rates, state_step=max(int(step), 1), correct_bias=bool(step))


RUNNERS = {
    "MaxPool": pool,
    "AveragePool": pool,
    "LRN": lrn,
    "BatchNormalization": batch_norm,
    "Concat": concat,
    "Dropout": dropout,
    "ScatterND": scatter,
    "TopK": top_k,
    "Adam": adam,
}
RUNNERS |= {f"Reduce{name}": reduce for name in REDUCTIONS} | {"ArgMax": extreme, "ArgMin": extreme}
RUNNERS |= dict.fromkeys(["Add", "Mul", "Min", "Max"], binary)
MODULES = {"BatchNormalization": "batch_normalization", "ReduceL1": "reducel1", "ReduceL2": "reducel2"}
LACKING = {"auto_pad", "ceil_mode", "dilations", "storage_order", "select_last_index", "noop_with_empty_axes"}


def cases_of(kind):
    """Importing an op's module is what makes its cases."""
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module(f"{node.__name__}.{MODULES.get(kind, kind.lower())}")
    for case in node._NodeTestCases:
        first, *others = case.model.graph.node
        options = {a.name: onnx.helper.get_attribute_value(a) for a in first.attribute}
        if first.op_type == kind and not others and LACKING.isdisjoint(options):
            ((inputs, outputs),) = case.data_sets
            if inputs[0].dtype == np.float32 and inputs[0].size:
                yield case, options, [torch.tensor(x, device=DEVICE) for x in inputs], outputs[0]


@pytest.mark.parametrize("kind", RUNNERS)
def test_conformance(api, kind):
    count = 0
    for case, options, inputs, wanted in cases_of(kind):
        y = poisoned(*wanted.shape)
        if RUNNERS[kind](api, kind, y, *inputs, **options) is not False:
            np.testing.assert_allclose(y.cpu(), wanted, rtol=case.rtol, atol=1e-6, err_msg=case.name)
            count += 1
    assert count >= 1
