"""MIOpen's softmax, activation, PReLU, RoPE, GLU and loss entry points against PyTorch in float64."""

import pytest
import torch
import torch.nn.functional as F

from support import pytorch_ops
from support.c_api import Null, Refused, leaves, poisoned
from support.catalogue_ops import ON_CARD
from support.tensors import Draw, assert_close, tensor

ACTIVATIONS = [mode.upper() for mode in pytorch_ops.ACTIVATIONS]

# MIOpen's own test shapes, and smaller ones for the emulator.
SOFTMAX_SHAPES = [(100, 3, 32, 32), (16, 32, 8, 8)] if ON_CARD else [(3, 5, 4, 2)]
ACTIVATION_SHAPES = (
    [(128, 128, 16, 16), (16, 32, 8, 8), (2, 16, 5, 4), (2, 2, 2, 2)] if ON_CARD else [(2, 16, 5, 4)]
)
PRELU_SHAPES = [(64, 4), (64, 112), (64, 112, 50)] if ON_CARD else [(64, 4), (4, 12, 50), (2, 3, 2, 2, 3, 2)]
ROPE_SHAPES = (
    [(4, 512, 6, 64), (4, 64, 6, 64), (4, 512, 6, 512), (32, 512, 3, 768)] if ON_CARD else [(2, 5, 3, 16)]
)


@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 0.0), (0.5, 0.25)])
@pytest.mark.parametrize("mode", ["INSTANCE", "CHANNEL", None])
@pytest.mark.parametrize("algorithm", ["FAST", "ACCURATE", "LOG"])
@pytest.mark.parametrize("shape", SOFTMAX_SHAPES)
def test_softmax(api, draw, shape, algorithm, mode, alpha, beta):
    """With no mode, the calls without _V2."""
    x, dy, old, given_y = (draw.hundredths(*shape) for _ in range(4))
    y, dx = (old.clone() if beta else poisoned(like=x) for _ in range(2))
    suffix, algorithm = ("_V2", algorithm) if mode else ("", "ACCURATE")
    choices = {"algorithm": f"MIOPEN_SOFTMAX_{algorithm}", "mode": f"MIOPEN_SOFTMAX_MODE_{mode}"}
    api.call(f"miopenSoftmaxForward{suffix}", alpha=alpha, x=x, beta=beta, y=y, **choices)
    api.call(f"miopenSoftmaxBackward{suffix}", alpha=alpha, y=given_y, dy=dy, beta=beta, dx=dx, **choices)

    dims = (1, 2, 3) if mode == "INSTANCE" else (1,)
    x, dy, old, given_y = (t.double() for t in (x, dy, old, given_y))
    want_y = x - x.logsumexp(dims, keepdim=True)
    if algorithm == "LOG":
        want_dx = dy - given_y.exp() * dy.sum(dims, keepdim=True)
    else:
        want_y, want_dx = want_y.exp(), given_y * (dy - (given_y * dy).sum(dims, keepdim=True))
    assert_close(y, alpha * want_y + beta * old, "y")
    assert_close(dx, alpha * want_dx + beta * old, "dx", 4)


@pytest.mark.parametrize("mode", ACTIVATIONS)
@pytest.mark.parametrize("shape", ACTIVATION_SHAPES)
def test_activation(api, draw, shape, mode):
    coefficients = (0.953125, 2.25, 3.375)
    x, dy = 2 * draw.hundredths(*shape) + 2**-8, draw.normal(*shape)
    y, dx = poisoned(like=x), poisoned(like=x)
    given = {"activDesc": api.activation(f"miopenActivation{mode}", *coefficients), "alpha": 1.0, "beta": 0.0}
    api.miopenActivationForward(**given, x=x, y=y)
    only_what_is_read = {"x": Null(x), "y": y} if mode == "LOGISTIC" else {"x": x, "y": Null(y)}
    api.miopenActivationBackward(**given, **only_what_is_read, dy=dy, dx=dx)

    (x,) = leaves(x)
    want = pytorch_ops.activation(x, mode.lower(), *coefficients)[0]["y"]
    want.backward(dy.double())
    assert_close(y, want, "y", 4)
    assert_close(dx, x.grad, "dx", 4, stored_as=draw.dtype if mode == "LOGISTIC" else None)


def test_activation_takes_packed_tensors_of_any_shape(api):
    x, y = Draw().normal(2, 3, 4, 5), poisoned(6, 20)
    relu = api.activation("miopenActivationRELU", 0, 0, 0)
    api.miopenActivationForward(activDesc=relu, alpha=1.0, x=x, beta=0.0, y=y)
    assert torch.equal(y.flatten(), x.relu().flatten())


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("shape", PRELU_SHAPES)
def test_prelu(api, draw, shape, shared, transposed):
    x, dy, weight = draw.normal(*shape), draw.normal(*shape), draw.normal(2 if shared else 2 * shape[1])
    if transposed:
        x, dy = (t.transpose(0, -1).contiguous().transpose(0, -1) for t in (x, dy))
    y, dx, dweight = poisoned(like=x), poisoned(like=x), poisoned(like=weight)
    weight, dweight = (t[::2] if transposed else t[: len(t) // 2] for t in (weight, dweight))
    api.opsmithPReLUForward(input=x, weight=weight, output=y)
    api.miopenPReLUBackward(input=x, weight=weight, doutput=dy, dinput=dx, dweight=dweight)
    alone = poisoned(len(weight), dtype=draw.dtype)
    api.miopenPReLUBackward(input=x, weight=weight, doutput=dy, dinput=Null(), dweight=alone)

    x, weight = leaves(x, weight)
    want = F.prelu(x, weight)
    want.backward(dy.double())
    assert_close(y, want, "y")
    assert_close(dx, x.grad, "dx")
    # The terms of a sum may cancel, and their rounding does not.
    conditioning = max(1, ((x * dy).square().sum().sqrt() / weight.grad.abs().max()).item())
    assert_close(dweight, weight.grad, "dweight", conditioning)
    assert_close(alone, weight.grad, "dweight alone", conditioning)


def test_the_prelu_workspace_does_not_grow_with_the_elements(api):
    x, weight = torch.empty(1, device="meta"), poisoned(64)
    sizes = [
        api.workspace_size("miopenPReLUBackward", input=x.new_empty(batch, 64, 56, 56), weight=weight)
        for batch in (1 << 10, 1 << 14)
    ]
    assert sizes[0] == sizes[1] < 64 * 56 * 56 * 64


@pytest.mark.parametrize("tables", ["trailing", "flat", "across heads"])
@pytest.mark.parametrize("shape", ROPE_SHAPES)
def test_rope(api, draw, shape, tables):
    table_shape = (shape[1], 1, shape[3]) if tables == "across heads" else shape[1:]
    x, dy = draw.hundredths(*shape), draw.hundredths(*shape)
    cos, sin = draw.hundredths(*table_shape), draw.hundredths(*table_shape)
    given = {"cos": cos.flatten(), "sin": sin.flatten()} if tables == "flat" else {"cos": cos, "sin": sin}
    y, dx, in_place = poisoned(like=x), poisoned(like=x), x.clone()
    api.miopenRoPEForward(x=x, **given, y=y)
    api.miopenRoPEForward(x=in_place, **given, y=in_place)
    api.miopenRoPEBackward(dy=dy, **given, dx=dx)

    (x,) = leaves(x)
    want = pytorch_ops.rope(x, cos.double(), sin.double())[0]["y"]
    want.backward(dy.double())
    assert_close(y, want, "y")
    assert_close(dx, x.grad, "dx")
    assert torch.equal(in_place, y)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_glu(api, draw, dim):
    x = draw.normal(4, 2, 6)
    dy = draw.normal(*x.chunk(2, dim)[0].shape)
    y, dx = poisoned(like=dy), poisoned(like=x)
    api.miopenGLUForward(input=x, output=y, dim=dim)
    api.miopenGLUBackward(input=x, outputGrad=dy, inputGrad=dx, dim=dim)

    (x,) = leaves(x)
    want = F.glu(x, dim)
    want.backward(dy.double())
    assert_close(y, want, "y")
    assert_close(dx, x.grad, "dx")


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_soft_margin_loss(api, draw, reduction):
    x, target = draw.normal(7, 300), draw.normal(7, 300).sign()
    dloss = draw.normal(*x.shape if reduction == "none" else ())
    loss, dx = poisoned(like=dloss), poisoned(like=x)
    given = {"input": x, "target": target, "reduction": f"MIOPEN_LOSS_REDUCTION_{reduction.upper()}"}
    api.miopenSoftMarginLossForward(**given, output=loss)
    api.miopenSoftMarginLossBackward(**given, doutput=dloss, dinput=dx)

    (x,) = leaves(x)
    want = F.soft_margin_loss(x, target.double(), reduction=reduction)
    want.backward(dloss.double())
    assert_close(loss, want, "loss")
    assert_close(dx, x.grad, "dx")


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("shape", [(7, 300), (5,), (2, 3, 1, 4, 5)])
def test_soft_margin_loss_takes_a_doutput_for_each_element(api, draw, reduction, shape):
    x, target, doutput = draw.normal(*shape), draw.normal(*shape).sign(), draw.normal(*shape)
    given = {"input": x, "target": target, "reduction": f"MIOPEN_LOSS_REDUCTION_{reduction.upper()}"}
    api.miopenSoftMarginLossBackward(**given, doutput=doutput, dinput=(dx := poisoned(like=x)))
    with pytest.raises(Refused, match="doutput"):
        api.miopenSoftMarginLossBackward(**given, doutput=draw.normal(2), dinput=dx)

    (x,) = leaves(x)
    F.soft_margin_loss(x, target.double(), reduction=reduction).backward()
    assert_close(dx, x.grad * doutput, "dx")


@pytest.mark.parametrize("mode", ["RELU", "CLIPPEDRELU", "CLAMP"])
def test_rectifiers_pass_nan_on_and_give_0_for_minus_infinity(api, mode):
    x, dy, y, dx = tensor([torch.nan, -torch.inf]), tensor([3.0, 5.0]), poisoned(2), poisoned(2)
    bounds = (0, 6) if mode == "CLAMP" else (6, 0)
    given = {"activDesc": api.activation(f"miopenActivation{mode}", *bounds, 0), "alpha": 1.0, "beta": 0.0}
    api.miopenActivationForward(**given, x=x, y=y)
    api.miopenActivationBackward(**given, y=y, dy=dy, x=x, dx=dx)
    assert y[0].isnan() and y[1] == 0 and dx.tolist() == [3, 0]


def test_the_tensor_that_a_mode_does_not_read_may_be_anything(api):
    y, dy, dx = tensor([0.25, 0.5]), tensor([4.0, 8.0]), poisoned(2)
    given = {"activDesc": api.activation("miopenActivationLOGISTIC", 0, 0, 0), "alpha": 1.0, "beta": 0.0}
    api.miopenActivationBackward(**given, y=y, dy=dy, x=poisoned(7, 3, dtype=torch.float16), dx=dx)
    assert dx.tolist() == [0.75, 2]
