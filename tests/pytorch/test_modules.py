"""The drop-in modules against PyTorch's own, and the example that uses them."""

import copy
import itertools
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import opsmith.torch
from opsmith import CallError
from support.processes import CHECKOUT, run
from support.tensors import DEVICE, Draw


def results(module, x):
    y = module(x)
    return [y, *torch.autograd.grad(y, [x, *module.parameters()], Draw(y.dtype, seed=1).normal(*y.shape))]


@pytest.mark.parametrize(
    ("name", "arguments", "options", "shape"),
    [
        ("LayerNorm", (6,), {}, (2, 4, 6)),
        ("LayerNorm", ((4, 6),), {"eps": 0.1, "bias": False}, (2, 4, 6)),
        ("LayerNorm", (6,), {"elementwise_affine": False}, (6,)),
        ("RMSNorm", (6,), {}, (2, 4, 6)),
        ("RMSNorm", ((4, 6),), {"eps": 0.1}, (2, 4, 6)),
        ("RMSNorm", (6,), {"elementwise_affine": False}, (0, 6)),
        ("GroupNorm", (2, 4), {}, (2, 4, 3, 2)),
        ("GroupNorm", (2, 6), {"affine": False}, (3, 6)),
        ("PReLU", (4,), {}, (2, 4, 6)),
        ("PReLU", (), {}, (2, 4, 6)),
        ("PReLU", (), {}, (5,)),
        ("PReLU", (), {}, ()),
    ],
)
def test_a_module_loads_pytorchs_state_and_gives_its_results(name, arguments, options, shape):
    options = {**options, "dtype": torch.float64, "device": DEVICE}
    theirs, ours = (getattr(source, name)(*arguments, **options) for source in (nn, opsmith.torch))
    draw = Draw(torch.float64)
    theirs.load_state_dict({key: draw.normal(*value.shape) for key, value in theirs.state_dict().items()})
    ours.load_state_dict(theirs.state_dict())
    x = draw.normal(*shape).requires_grad_()
    assert_close(results(ours, x), results(theirs, x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_the_default_epsilon_of_rms_norm_is_pytorchs(dtype):
    x = (Draw().normal(2, 8) * 3e-4).to(dtype)
    options = {"dtype": dtype, "device": DEVICE}
    assert_close(opsmith.torch.RMSNorm(8, **options)(x), nn.RMSNorm(8, **options)(x))


@pytest.mark.filterwarnings("ignore:Mismatch dtype")
@pytest.mark.parametrize("module", [nn.LayerNorm(4), nn.RMSNorm(4), nn.GroupNorm(1, 4), nn.PReLU(4)], ids=str)
def test_every_mix_of_types_that_pytorch_takes_gives_its_results(module):
    types = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    compared = 0
    for activations, weights in itertools.product(types, repeat=2):
        theirs = copy.deepcopy(module).to(DEVICE, weights)
        theirs.load_state_dict({key: Draw(weights, seed=2).normal(4) for key in theirs.state_dict()})
        x = Draw(activations).normal(3, 4).requires_grad_()
        try:
            expected = results(theirs, x)
        except RuntimeError:
            continue
        found = results(opsmith.torch.replace_modules(theirs), x)
        for ours, wanted in zip(found, expected, strict=True):
            tolerance = max(8 * torch.finfo(activations).eps, 8 * torch.finfo(wanted.dtype).eps, 1e-6)
            assert_close(ours, wanted, rtol=tolerance, atol=tolerance)
        compared += 1
    assert compared >= (16 if isinstance(module, nn.RMSNorm) else 4)


def test_rms_norm_leaves_complex_numbers_to_pytorch():
    x = torch.complex(*Draw().normal(2, 3, 4))
    assert_close(opsmith.torch.RMSNorm(4, device=DEVICE)(x), nn.RMSNorm(4, device=DEVICE)(x))


def test_a_row_of_another_length_is_refused_even_without_weights():
    with pytest.raises(CallError, match=r"must end in \(6,\)"):
        opsmith.torch.LayerNorm(6, elementwise_affine=False)(torch.ones(2, 5))


def test_replaced_modules_keep_their_parameters_and_compile():
    class Custom(nn.LayerNorm):
        pass

    original = nn.Sequential(
        nn.LayerNorm(4), nn.Sequential(nn.PReLU(), nn.RMSNorm(4)), nn.GroupNorm(1, 4), Custom(4)
    )
    model = copy.deepcopy(original.to(DEVICE))
    before = [id(parameter) for parameter in model.parameters()]
    opsmith.torch.replace_modules(model)
    assert [id(parameter) for parameter in model.parameters()] == before
    assert sum(type(module).__module__.startswith("opsmith") for module in model.modules()) == 4

    x = Draw().normal(3, 4).requires_grad_()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_close(results(compiled, x), results(original, x), rtol=1e-4, atol=1e-4)


def test_the_examples_loss_curves_match():
    assert "the curves match" in run(sys.executable, str(CHECKOUT / "examples" / "swap_norms.py")).stdout


@pytest.mark.parametrize(
    ("kind", "shape", "options"),
    [
        (nn.BatchNorm1d, (9, 4), {"momentum": None}),
        (nn.BatchNorm2d, (3, 4, 5, 6), {"momentum": 0.3}),
        (nn.BatchNorm2d, (3, 4, 5, 6), {"affine": False, "track_running_stats": False}),
        (nn.BatchNorm3d, (2, 4, 3, 2, 5), {}),
    ],
    ids=str,
)
def test_batch_norm_keeps_pytorchs_running_statistics(kind, shape, options):
    theirs, draw = kind(4, **options).to(DEVICE), Draw()
    ours = opsmith.torch.replace_modules(copy.deepcopy(theirs))
    assert type(ours) is getattr(opsmith.torch, kind.__name__)
    for training in (True, True, False):
        x, dy = (2 + draw.normal(*shape)).requires_grad_(), draw.normal(*shape)
        found = []
        for module in (ours, theirs):
            y = module.train(training)(x)
            found.append([y, *torch.autograd.grad(y, [x, *module.parameters()], dy), module.state_dict()])
        assert_close(*found, rtol=1e-4, atol=1e-4)
