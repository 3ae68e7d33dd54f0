"""The norms' entry points against PyTorch in float64."""

import pytest
import torch
import torch.nn.functional as F

from support.c_api import Null, leaves, poisoned
from support.catalogue_ops import ON_CARD
from support.tensors import Draw, assert_close

EPSILON = 2.0**-17  # The same number as a float and as a double.

# MIOpen's own test shapes with their normalized_dim, and smaller ones for the emulator.
MIOPEN_CASES = [
    ((32, 1, 32, 32, 32), 4),
    ((32, 32, 14, 25, 59), 4),
    ((32, 32, 2, 2, 3), 4),
    ((1, 3, 16, 240, 320), 4),
    ((64, 4, 4, 256), 1),
    ((32, 256), 1),
]
SMALL_CASES = [((2, 1, 3, 2, 59), 4), ((4, 3, 2, 2, 3), 4), ((5, 4, 4, 16), 1), ((32, 256), 1)]
CASES = MIOPEN_CASES if ON_CARD else SMALL_CASES


def statistics(h, dims):
    mean = h.mean(dims) if dims else h
    variance = h.var(dims, correction=0) if dims else torch.zeros_like(h)
    return mean, (variance + EPSILON).rsqrt()


def layer_norm_gradients(dy, h, weight, mean, rstd):
    """From the statistics as they are given, which MIOpen's tests draw apart from x."""
    dy, h, weight = (tensor.double().reshape(-1, weight.numel()) for tensor in (dy, h, weight))
    mean, rstd = (tensor.double().reshape(-1, 1) for tensor in (mean, rstd))
    g, xhat = dy * weight, (h - mean) * rstd
    dx = rstd * (g - g.mean(1, keepdim=True) - xhat * (g * xhat).mean(1, keepdim=True))
    return dx, (dy * xhat).sum(0), dy.sum(0)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("added", [False, True])
@pytest.mark.parametrize(("shape", "dim"), [*CASES, ((3, 5), 0), ((3, 5), 2)])
def test_layer_norm_and_add_layer_norm(api, draw, shape, dim, added, weighted):
    x, x2, dy = (draw.hundredths(*shape) for _ in range(3))
    weight, bias = (draw.hundredths(*shape[dim:] or (1,)) for _ in range(2))
    mean, rstd = (poisoned(*shape[:dim] or (1,), dtype=draw.dtype) for _ in range(2))
    mode = ("MIOPEN_WEIGHT_BIAS" if weighted else "MIOPEN_ELEMENTWISE_AFFINE") + "_FUSED_ADD" * added
    given = {"mode": mode, "x": x, "x2": x2, "weight": weight, "bias": bias, "normalized_dim": dim}
    if not weighted:
        given |= {"weight": Null(), "bias": poisoned(7)}
        weight, bias = torch.ones_like(weight), torch.zeros_like(bias)
    y = poisoned(like=x)
    forward = api.miopenAddLayerNormForward if added else api.miopenLayerNormForward
    forward(**given, epsilon=EPSILON, y=y, mean=mean, rstd=rstd)

    h = x.double() + added * x2.double()
    want_mean, want_rstd = statistics(h, tuple(range(dim, len(shape))))
    rows = (*shape[:dim], *[1] * (len(shape) - dim))
    want_y = (h - want_mean.reshape(rows)) * want_rstd.reshape(rows) * weight.double() + bias.double()
    # A row of nearly equal values magnifies the rounding of its mean.
    conditioning = max(1, want_rstd.max().item()) if dim < len(shape) else 1
    assert_close(y, want_y, "y", conditioning)
    assert_close(mean, want_mean.reshape(mean.shape), "mean", 8)
    assert_close(rstd, want_rstd.reshape(rstd.shape), "rstd", conditioning)

    mean, rstd = draw.hundredths(*mean.shape), draw.hundredths(*rstd.shape)
    dx, dx2, dw, db = (poisoned(like=tensor) for tensor in (x, x, weight, bias))
    backward = api.opsmithAddLayerNormBackward if added else api.miopenLayerNormBackward
    backward(**given, dy=dy, mean=mean, rstd=rstd, dx=dx, dx2=dx2, dw=dw, db=db)
    wanted = layer_norm_gradients(dy, h, weight, mean, rstd)
    for name, got, want in zip(("dx", "dw", "db"), (dx, dw, db), wanted, strict=True):
        assert_close(got, want.reshape(got.shape), name, 4)
    assert not added or torch.equal(dx2, dx)


@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("shape", [shape for shape, _ in CASES])
def test_t5_layer_norm(api, draw, shape, weighted):
    x, dy, weight = draw.hundredths(*shape), draw.hundredths(*shape), draw.hundredths(shape[-1])
    y, dx, dw = (poisoned(like=tensor) for tensor in (x, x, weight))
    rstd = poisoned(*shape[:-1], dtype=torch.promote_types(draw.dtype, torch.float32))
    mode = "MIOPEN_WEIGHT_BIAS_T5" if weighted else "MIOPEN_ELEMENTWISE_AFFINE_T5"
    api.miopenT5LayerNormForward(mode=mode, x=x, weight=weight, epsilon=EPSILON, y=y, rstd=rstd)
    api.miopenT5LayerNormBackward(mode=mode, dy=dy, x=x, weight=weight, rstd=rstd, dx=dx, dw=dw)

    x, weight = leaves(x, weight if weighted else torch.ones_like(weight))
    want = F.rms_norm(x, shape[-1:], weight, EPSILON)
    want.backward(dy.double())
    assert_close(y, want, "y")
    assert_close(rstd, (x.square().mean(-1) + EPSILON).rsqrt(), "rstd")
    assert_close(dx, x.grad, "dx", 4)
    assert_close(dw, weight.grad, "dw", 4)


@pytest.mark.parametrize("weighted", [True, False])
def test_group_norm(api, draw, weighted):
    x, dy, weight, bias = draw.normal(3, 6, 4, 5), draw.normal(3, 6, 4, 5), draw.normal(6), draw.normal(6)
    y, dx, dw, db = (poisoned(like=tensor) for tensor in (x, x, weight, bias))
    mean, rstd = (poisoned(3, 2, dtype=torch.promote_types(draw.dtype, torch.float32)) for _ in range(2))
    given = {"x": x, "weight": weight, "num_groups": 2, "mean": mean, "rstd": rstd}
    given["mode"] = "MIOPEN_WEIGHT_BIAS" if weighted else "MIOPEN_ELEMENTWISE_AFFINE"
    api.miopenGroupNormForward(**given, bias=bias, epsilon=EPSILON, y=y)
    api.opsmithGroupNormBackward(**given, dy=dy, dx=dx, dw=dw, db=db)

    x, weight, bias = leaves(x, *((weight, bias) if weighted else (weight * 0 + 1, bias * 0)))
    want = F.group_norm(x, 2, weight, bias, EPSILON)
    want.backward(dy.double())
    assert_close(y, want, "y")
    assert_close(rstd, statistics(x.reshape(3, 2, -1), (2,))[1], "rstd")
    for got, leaf in ((dx, x), (dw, weight), (db, bias)):
        assert_close(got, leaf.grad, conditioning=4)


def test_parameter_gradients_may_be_null_whatever_their_descriptors(api):
    draw = Draw()
    x, dy, weight, mean, rstd = (draw.normal(*shape) for shape in ((90, 8), (90, 8), (8,), (90,), (90,)))
    given = {"mode": 1, "dy": dy, "x": x, "weight": weight, "mean": mean, "rstd": rstd, "normalized_dim": 1}
    dx = poisoned(like=x)
    workspace = torch.empty(1 << 20, dtype=torch.uint8, device=x.device)
    api.miopenLayerNormBackward(**given, workspace=workspace, dx=dx, dw=Null(), db=Null(poisoned(3, 3)))
    assert_close(dx, layer_norm_gradients(dy, x, weight, mean, rstd)[0])


def test_a_null_dy_reads_as_zeros_in_t5_backward(api):
    x, weight, rstd = Draw().normal(4, 8), Draw().normal(8), Draw().normal(4)
    dx, dw = poisoned(like=x), poisoned(like=weight)
    api.miopenT5LayerNormBackward(mode=5, dy=Null(x), x=x, weight=weight, rstd=rstd, dx=dx, dw=dw)
    assert not dx.any() and not dw.any()


def test_channels_last_is_read_by_its_strides(api):
    x = Draw().normal(2, 5, 3, 4).contiguous(memory_format=torch.channels_last)
    y, mean = poisoned(2, 5, 3, 4), poisoned(10)
    nulls = {"weight": Null(), "bias": Null(), "rstd": Null()}
    api.miopenLayerNormForward(mode=0, x=x, epsilon=EPSILON, normalized_dim=2, y=y, mean=mean, **nulls)
    assert_close(y, F.layer_norm(x.double(), (3, 4), eps=EPSILON))
    assert_close(mean, x.double().mean((2, 3)).flatten())


@pytest.mark.parametrize("shape", [(70, 64), (3, 1001)])
def test_a_norm_runs_in_place(api, shape):
    x, dy, weight = Draw().normal(*shape), Draw(seed=1).normal(*shape), Draw().normal(shape[1])
    given = {"mode": 5, "weight": weight, "epsilon": EPSILON, "rstd": poisoned(shape[0])}
    y, dx, dw, x_then_y = poisoned(like=x), poisoned(like=x), poisoned(like=weight), x.clone()
    api.miopenT5LayerNormForward(**given, x=x, y=y)
    api.miopenT5LayerNormBackward(**given, dy=dy, x=x, dx=dx, dw=dw)
    api.miopenT5LayerNormForward(**given, x=x_then_y, y=x_then_y)
    api.miopenT5LayerNormBackward(**given, dy=dy, x=x, dx=dy, dw=weight.clone())
    assert torch.equal(x_then_y, y) and torch.equal(dy, dx)
