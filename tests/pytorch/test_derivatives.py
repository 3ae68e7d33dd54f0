"""Second derivatives, forward mode and torch.func, against finite differences and PyTorch's own ops."""

import warnings

import pytest
import torch
from torch import func
from torch.nn import functional
from torch.testing import assert_close

import opsmith
import opsmith.torch as functions
from opsmith import CallError
from support.tensors import Draw
from support.torch_calls import arguments_of

# Its backward reads nothing but a saved slope, whose own slope takes the input.
SAVED_SLOPE = """
op: saved_slope
axes: {element: "x.shape[:]"}
inputs: {x: [element]}
outputs: {y: [element]}
saved: {slope: [element]}
forward: |
  slope = cos(x)
  y = sin(x)
backward: {reads: [slope]}
"""


def ours(x, weight):
    return functions.t5_layer_norm(x, weight, 0.1)


def theirs(x, weight):
    return functional.rms_norm(x, weight.shape, weight, 0.1)


def loss_of(norm):
    return lambda x, weight: norm(x, weight).sin().sum()


def check_derivatives(function, inputs):
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, inputs)


@pytest.fixture(autouse=True)
def no_slow_fallback():
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)


# Between them: statistics, an output that the backward reads, labels, a split axis and a scalar weight.
@pytest.mark.parametrize(
    "name",
    [
        "t5_layer_norm",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("add_rms_norm", "cross_entropy", "group_norm")),
    ],
)
def test_second_and_forward_derivatives_match_finite_differences(name):
    arguments = arguments_of(name)

    def function(*values):
        return getattr(functions, name)(**dict(zip(arguments, values, strict=True)))

    check_derivatives(function, tuple(arguments.values()))


@pytest.mark.slow
def test_a_second_derivative_says_which_input_it_lacks(tmp_path):
    (tmp_path / "op.yaml").write_text(SAVED_SLOPE)
    function = functions.register(opsmith.load(tmp_path / "op.yaml"))
    x = Draw(torch.float64).normal(5).requires_grad_()
    assert torch.autograd.gradgradcheck(function, x)
    (slope,) = torch.autograd.grad(function(x * 2).sum(), x, create_graph=True)
    with pytest.raises(CallError, match=r"needs `x`, which was not kept; add it to backward\.reads"):
        slope.sum().backward()


def tangent_of(norm):
    return lambda x, weight: func.jvp(norm, (x, weight), (x.cos(), weight.sin()))


TRANSFORMS = {
    "grad": lambda norm: func.grad(loss_of(norm), (0, 1)),
    "jvp": tangent_of,
    "jacrev": lambda norm: func.jacrev(norm, (0, 1)),
    "jacfwd": lambda norm: func.jacfwd(norm, (0, 1)),
    "jacrev of jacrev": lambda norm: func.jacrev(func.jacrev(loss_of(norm))),
    "a gradient for each sample": lambda norm: func.vmap(func.grad(loss_of(norm), 1), (0, None)),
    "vmap of rows": lambda norm: func.vmap(norm, (1, None), 1),
    "vmap of weights": lambda norm: (
        lambda x, w: func.vmap(norm, (None, 1))(x, torch.stack([w, -w, w * w], 1))
    ),
    "vmap of vmap": lambda norm: lambda x, w: func.vmap(func.vmap(norm, (0, None)))(x, x[:, 0] * w),
}
SLOW_TRANSFORMS = {
    "hessian": lambda norm: func.hessian(loss_of(norm), (0, 1)),
    "compiled jvp": lambda norm: torch.compile(tangent_of(norm), fullgraph=True, backend="aot_eager"),
}


@pytest.mark.parametrize(
    "name", [*TRANSFORMS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_TRANSFORMS)]
)
def test_transforms_agree_with_those_of_pytorchs_op(name):
    draw, transform = Draw(torch.float64), (TRANSFORMS | SLOW_TRANSFORMS)[name]
    x, weight = draw.normal(2, 3, 4), draw.normal(4)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*performance drop")
        got = transform(ours)(x, weight)
    torch._C._functorch._set_vmap_fallback_enabled(True)
    assert_close(got, transform(theirs)(x, weight))


def test_a_gradient_penalty_in_bfloat16_with_a_float32_weight():
    def penalty(norm, x, weight):
        (slope,) = torch.autograd.grad(norm(x, weight).float().square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.float().square().sum(), weight)[0]

    draw = Draw()
    x, weight = draw.normal(16, 8).bfloat16().requires_grad_(), draw.normal(8).requires_grad_()
    got, want = penalty(ours, x, weight), penalty(lambda x, weight: theirs(x.float(), weight), x, weight)
    assert_close(got, want, rtol=0, atol=0.02 * want.abs().max())
