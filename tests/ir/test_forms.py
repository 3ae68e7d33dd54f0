"""Walks the forms and the conditions through every evaluator and printer. The right values are PyTorch's."""

from itertools import accumulate

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

import opsmith
from opsmith.check.reference import Reference
from opsmith.derive import derive, vjp
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir.algebra import nodes_of
from opsmith.ir.expr import axes_of
from opsmith.spec import parse_spec
from support.statements import run_derivation, run_statements
from support.walks import assert_explained, assert_printed, assert_verified

SIZES = {"row": 4, "pair": 5, "side": 2}
HEAD = """\
op: sample
axes: {row: "x.shape[:1]", col: {run: "x.shape[1:]", split: [pair, side = 2]}}
inputs: {x: [row, col], k: {axes: [row], dtype: int64}}
"""
# Ties and zeros, in no, one and several places of a row, and indices on either side of the axis.
X = torch.tensor(
    [
        [0.5, -1.5, 2, 0.75, -1, 1.25, 3, -2, 0.25, 1.5],
        [0, 1.5, 2, -0.5, 2, 0, -1, 2.5, 0.5, 1],
        [0, 0, 0, -2, -1, 0, -3, -2, 1.5, 0],
        [-1, -1, -1, -1, -2, -1, -0.5, -1, -1, -3],
    ],
    dtype=torch.float64,
).reshape(4, 5, 2)
K = torch.tensor([3, -1, 0, 5]).reshape(4, 1, 1)
DY = torch.arange(-12.0, 28, dtype=torch.float64).reshape(X.shape) / 8

# Each form along an axis that kernels sweep and along one that they write out, where it takes both.
FORM_SAMPLES = {
    "Sum(x, pair)": lambda x: x.sum(1, True),
    "Sum(x, pair, side)": lambda x: x.sum((1, 2), True),
    "MaxOver(x, pair)": lambda x: x.amax(1, True),
    "MaxOver(x, pair, side)": lambda x: x.amax((1, 2), True),
    "ProdOver(x, pair)": lambda x: x.prod(1, True),
    "ProdOver(x, pair, side)": lambda x: x.prod(1, True).prod(2, True),
    "At(x, pair, k)": lambda x: torch.where((K >= 0) & (K < 5), x.take_along_dim(K.clamp(0, 4), 1), 0),
    "At(x, side, 1)": lambda x: x[..., 1:],
    "At(x, pair, pair - 2)": lambda x: functional.pad(x, (0, 0, 2, -2)),
    "Partner(x, side)": lambda x: x.flip(2),
    "Scatter(x, pair, pair, pair // 2)": lambda x: torch.zeros_like(x).index_add(1, torch.arange(5) // 2, x),
    "CumSum(x, pair)": lambda x: x.cumsum(1),
    "CumSum(x, side)": lambda x: x.cumsum(2),
    "Recurrence(x, x**2, pair)": lambda x: torch.stack(
        [*accumulate(x.unbind(1), lambda h, a: a * h + a**2, initial=0)][1:], 1
    ),
    "At(x, pair, ArgTop(x, pair, pair))": lambda x: x.sort(dim=1, descending=True, stable=True).values,
}
SAMPLES = FORM_SAMPLES | {
    "Piecewise((x**2, (x < 1) & ~(x <= 0)), (x * Size(pair), True))": lambda x: torch.where(
        (x < 1) & (x > 0), x**2, 5 * x
    ),
    "x * ((x == 2) | (x < -1)) * (x - 1)": lambda x: x * (x - 1) * ((x == 2) | (x < -1)),
}
every_sample = pytest.mark.parametrize("text", SAMPLES)


def spec_of(text):
    return parse_spec(f"{HEAD}outputs: {{y: [row, col]}}\nforward: y = {text}")


def kinds_in(texts):
    return {type(node) for text in texts for node in nodes_of(spec_of(text).variants[0].forward[0].expr)}


def right_values(function):
    x = X.clone().requires_grad_()
    y = function(x).expand(X.shape)
    return {"y": y.detach(), "dx": torch.autograd.grad(y, x, DY)[0]}


def assert_right(text, found, tolerance=1e-12):
    for name, right in right_values(SAMPLES[text]).items():
        value = np.asarray(found[name], float).reshape(X.shape)
        assert_allclose(value, right, rtol=tolerance, atol=tolerance, err_msg=f"{text} {name}")


def test_every_form_is_in_the_table_and_has_a_sample():
    classes = [c for c in vars(forms).values() if isinstance(c, type) and issubclass(c, forms.Form)]
    assert {c for c in classes if "spelling" in vars(c)} == set(forms.FORMS)
    assert set(forms.FORMS) <= kinds_in(FORM_SAMPLES)


def test_every_other_node_has_a_sample():
    """PyTorch cannot repeat random draws, which test_random_draws.py covers."""
    classes = {c for c in vars(nodes).values() if isinstance(c, type) and c.__module__ == nodes.__name__}
    assert classes - kinds_in(SAMPLES) == {nodes.AxisNode, nodes.Condition, nodes.Uniform, nodes.Draw}


@every_sample
def test_its_text_and_its_axes(text):
    (variant,) = spec_of(text).variants
    expr = variant.forward[0].expr
    assert_printed(expr, text)
    varying = {loop for loop, size in zip(SIZES, SAMPLES[text](X).shape, strict=True) if size > 1}
    assert axes_of(expr, variant.scope) == varying


@every_sample
def test_the_derived_backward_in_pytorch(text):
    assert_right(text, run_derivation(derive(spec_of(text).variants[0]), {"x": X, "k": K, "dy": DY}, SIZES))


@every_sample
def test_the_second_derivative(text):
    x, dy, seed = (X + 0.125).requires_grad_(), DY.clone().requires_grad_(), DY.flip(1)
    (dx,) = torch.autograd.grad(SAMPLES[text](x).expand(X.shape) ** 2, x, dy, create_graph=True)
    second = vjp(vjp(spec_of(f"({text})**2").variants[0]))
    given = {tensor.name: value for tensor, value in zip(second.inputs, (seed, dy, x, K), strict=True)}
    found = run_statements(second.forward, given, SIZES)
    for tensor, right in zip(second.outputs, torch.autograd.grad(dx, (dy, x), seed), strict=True):
        torch.testing.assert_close(found[tensor.name].expand(X.shape), right)


@every_sample
def test_the_reference_of_opsmith_test(text):
    inputs = {"x": X.flatten(1).numpy(), "k": K.flatten().numpy()}
    reference = Reference(spec_of(text).variants[0], inputs, {}, "float64")
    found = reference.forward() | reference.backward({"dy": DY.flatten(1).numpy()}, {})
    assert_right(text, {name: result.value for name, result in found.items()})


@every_sample
def test_verify_and_explain(text):
    assert_verified(spec_of(text))
    assert_explained(spec_of(text))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
@pytest.mark.parametrize("half", [0, 1])
def test_the_kernels(dtype, tolerance, half):
    """Two ops, with an output for each sample."""
    names = {f"y{number}": text for number, text in enumerate(SAMPLES) if number % 2 == half}
    outputs = ", ".join(f"{name}: [row, col]" for name in names)
    lines = "; ".join(f"{name} = {text}" for name, text in names.items())
    op = opsmith.load(parse_spec(f"{HEAD}outputs: {{{outputs}}}\nforward: {lines}"))
    x, dy, k = X.flatten(1).numpy().astype(dtype), DY.flatten(1).numpy().astype(dtype), K.flatten().numpy()
    results = op.forward(x, k)
    for name, text in names.items():
        gradients = op.backward(*(dy * (other == name) for other in names), x=x, k=k)
        assert_right(text, {"y": getattr(results, name), "dx": gradients.dx}, tolerance)
