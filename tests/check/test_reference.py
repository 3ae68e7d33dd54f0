"""The reference is itself held against PyTorch, and its error bounds against real fp32 arithmetic."""

from pathlib import Path

import numpy as np
import pytest
import torch

from opsmith.check.compare import compare
from opsmith.check.reference import Reference
from opsmith.check.shapes import find_sizing
from opsmith.check.values import find_domain
from opsmith.spec import load_spec, parse_spec
from support import pytorch_ops
from support.catalogue_ops import catalogue_spec
from support.random_specs import RandomSpec

SPECS = Path(__file__).parent / "specs"


def balanced(x, gain):
    centred = x - x.mean(-1, keepdim=True)
    peak = centred.abs().amax(0)
    return {"y": (gain * centred / (1 + peak)).tanh() + torch.minimum(x.sin(), x.erf()), "peak": peak}, {}


def batch_norm(x, gamma, beta, epsilon):
    return {"y": torch.nn.functional.batch_norm(x, None, None, gamma, beta, True, eps=epsilon)}, {}


WINDOW = {"top": 1, "left": -1, "height": 3, "width": 5, "correction": 1}
CASES = {
    "balanced": (balanced, {"x": (5, 7), "gain": ()}, {}),
    "batch_norm": (batch_norm, {"x": (3, 4, 5, 2), "gamma": (4,), "beta": (4,)}, {"epsilon": 0.3}),
    "glu": (pytorch_ops.glu, {"x": (3, 6, 5)}, {"dim": -2}),
    "group_norm": (
        pytorch_ops.group_norm,
        {"x": (2, 6, 5), "weight": (6,), "bias": (6,)},
        {"num_groups": 3, "epsilon": 0.5},
    ),
    "mean_variance": (pytorch_ops.mean_variance, {"x": (2, 3, 6, 7)}, WINDOW),
    "rope": (pytorch_ops.rope, {"x": (2, 5, 3, 8), "cos": (5, 1, 8), "sin": (5, 1, 8)}, {}),
    "log_softmax": (pytorch_ops.log_softmax, {"x": (2, 5, 3)}, {"dim": 1}),
}


def pointwise(formula):
    heading = "op: f\nsummary: s\naxes: {i: 'x.shape[:]'}\ninputs: {x: [i]}\noutputs: {y: [i]}\n"
    return parse_spec(f"{heading}forward: y = {formula}").variants[0]


def in_pytorch(function, inputs, upstream, params, dtype):
    tensors = {name: torch.tensor(array, dtype=dtype, requires_grad=True) for name, array in inputs.items()}
    outputs, _ = function(**tensors, **params)
    torch.autograd.backward(
        list(outputs.values()), [torch.tensor(upstream[f"d{n}"], dtype=dtype) for n in outputs]
    )
    results = outputs | {f"d{name}": tensor.grad for name, tensor in tensors.items()}
    return {name: result.detach().numpy() for name, result in results.items()}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_pytorchs_and_its_fp32_lies_within_the_bounds(name):
    function, shapes, params = CASES[name]
    path = SPECS / f"{name}.yaml"
    variant = (load_spec(path) if path.exists() else catalogue_spec(name)).variants[0]
    rng = np.random.default_rng(1)
    inputs = {key: rng.standard_normal(shape).astype(np.float32) for key, shape in shapes.items()}
    reference = Reference(variant, inputs, params, "float32")
    results = reference.forward()
    upstream = {f"d{n}": rng.standard_normal(results[n].shape).astype(np.float32) for n in variant.upstream}
    results |= reference.backward(upstream, {key: result.value for key, result in results.items()})

    double = in_pytorch(function, inputs, upstream, params, torch.float64)
    single = in_pytorch(function, inputs, upstream, params, torch.float32)
    for key in double.keys() & results.keys():
        np.testing.assert_allclose(results[key].value, double[key], rtol=1e-11, atol=1e-13, err_msg=key)
        assert compare(single[key], results[key]).failure == "", key
        assert results[key].error.max() < 1e-4 * np.abs(double[key]).max(), key


@pytest.mark.parametrize(
    ("formula", "x", "slope"),
    [
        ("Abs(x)", [-2, 0, 3], [-1, 0, 1]),
        ("Max(x, 1)", [0, 1, 2], [0, 0.5, 1]),
        ("Min(x, 1)", [0, 1, 2], [1, 0.5, 0]),
        ("MaxOver(x, i) + 0 * x", [4, 1, 4], [1.5, 0, 1.5]),
        ("Piecewise((sqrt(x), x > 0), (2 * x, True))", [-1, 0, 4], [2, 2, 0.25]),
    ],
)
def test_slopes_at_kinks_are_exact_and_promised(formula, x, slope):
    reference = Reference(pointwise(formula), {"x": np.array(x, np.float32)}, {}, "float32")
    dx = reference.backward({"dy": np.ones(3)}, {})["dx"]
    assert dx.value.tolist() == slope
    assert dx.error.max() < 1e-5


def test_either_branch_is_right_only_within_rounding_of_a_kink():
    x = np.array([0.1, 0.1001], np.float32)
    y = Reference(pointwise("Piecewise((5, 3 * x > 0.3), (0, True))"), {"x": x}, {}, "float32").forward()["y"]
    assert compare(np.float32([0, 5]), y).failure == ""
    assert compare(np.float32([5, 5]), y).failure == ""
    assert "[1] is 0, not 5" in compare(np.float32([5, 0]), y).failure


def test_nan_and_infinities_from_inputs_are_owed_but_invalid_operations_promise_nothing():
    x = np.array([np.nan, np.inf, -1, 1], np.float32)
    y = Reference(pointwise("log(x)"), {"x": x}, {}, "float32").forward()["y"]
    assert compare(np.float32([np.nan, np.inf, 7, 0]), y).failure == ""
    assert compare(np.float32([0, np.inf, 7, 0]), y).failure.startswith("[0]")
    assert compare(np.float32([np.nan, 3e38, 7, 0]), y).failure.startswith("[1]")
    assert compare(np.float32([np.nan, np.inf, 7, np.nan]), y).failure.startswith("[3]")


def test_inputs_are_drawn_where_the_forward_is_defined():
    variant = load_spec(SPECS / "narrow_domain.yaml").variants[0]
    rng, domain = np.random.default_rng(0), find_domain(variant)
    sizing = find_sizing(variant, {"row": 200, "cls": 9}, rng)
    inputs = domain.inputs(sizing, domain.params(sizing, "plain", rng), "plain", "float32", rng)
    assert 0 < inputs["p"].min() < inputs["p"].max() < 1
    assert inputs["rate"].min() > 1
    assert set(inputs["label"].ravel()) == set(range(9))


@pytest.mark.parametrize("seed", range(40))
def test_random_specs_give_what_pytorch_gives(seed):
    drawn = RandomSpec(seed)
    variant, arguments = parse_spec(drawn.text).variants[0], drawn.arguments()
    arrays = {name: tensor.numpy() for name, tensor in arguments.items()}
    reference = Reference(variant, {name: arrays[name] for name in drawn.inputs}, drawn.params, "float64")
    results = reference.forward() | reference.backward(arrays, {})
    for name, want in drawn.reference(arguments).items():
        np.testing.assert_allclose(
            results[name].value.astype(float), want, rtol=1e-9, atol=1e-11, err_msg=name
        )
