"""At edge values the tolerance follows the op: a naive spelling fails, and a sound one passes."""

from pathlib import Path

import mpmath
import numpy as np
import pytest
import yaml

import opsmith
from opsmith.check import Checker
from opsmith.check.calls import expected_calls
from opsmith.check.cases import cases_for
from opsmith.check.compare import compare
from opsmith.check.conditioning import ConditionedReference
from opsmith.check.shapes import find_sizing
from opsmith.check.values import DISTRIBUTIONS
from opsmith.loader import load_specs

pytestmark = pytest.mark.filterwarnings("ignore::opsmith.errors.SpecWarning")

SOUND = yaml.safe_load(Path(__file__).with_name("sound_formulas.yaml").read_text())
TEXTBOOK = {
    "softmax": ("x", "rc", "y = exp(x) / Sum(exp(x), c)"),
    "gelu": ("x", "rc", "y = x * (1 + erf(x / sqrt(2))) / 2"),
    "norm": ("x", "r", "y = sqrt(Sum(x**2, c))"),
    "quotient": ("x t", "rc", "y = x / t"),
    "masked_row": ("x", "r", "m = MaxOver(x, c); y = m + log(Sum(exp(x - m), c))"),
    "log_add_exp": ("x t", "rc", "y = log(exp(x) + exp(t))"),
    "log_cosh": ("x", "rc", "y = log(cosh(x))"),
    "asinh": ("x", "rc", "y = log(x + sqrt(x**2 + 1))"),
    "variance": ("x", "r", "y = Mean(x**2, c) - Mean(x, c)**2"),
    "softplus": ("x", "rc", "y = log(1 + exp(x))"),
    "whole_softmax": ("x", "rc", "y = exp(x) / Sum(exp(x), r, c)"),
    "mean_log_cosh": ("x t", "", "y = Mean(log(cosh(x - t)), r, c)"),
}


def spec_of(inputs, axes, forward, name="f", **keys):
    first = inputs.split()[0]
    return opsmith.declare(
        name,
        axes={"r": f"{first}.shape[:-1]", "c": f"{first}.shape[-1:]"},
        inputs={each: ["r", "c"] for each in inputs.split()},
        outputs={"y": list(axes)},
        forward=forward,
        **keys,
    )


def edge_cases(spec, seed=0):
    cases = cases_for(spec, spec.variants[0], seed, on_device=False)
    return [case for case in cases if case.distribution not in DISTRIBUTIONS]


def failures_by_seed(spec, seeds=range(3)):
    checker = Checker(load_specs([spec])[spec.name], spec)
    return [
        [
            line
            for case in edge_cases(spec, seed)
            for line in checker.check_case(spec.variants[0], case).failures
        ]
        for seed in seeds
    ]


def but_first(count, names):
    return [pytest.param(n, marks=[pytest.mark.slow] * (at >= count)) for at, n in enumerate(names)]


@pytest.mark.parametrize("name", but_first(4, TEXTBOOK))
def test_a_textbook_formula_fails_as_written_and_passes_once_rewritten(name):
    for failures in failures_by_seed(spec_of(*TEXTBOOK[name], rewrite=False)):
        assert failures
        assert (
            "spelling" in failures[0] and "opsmith verify" in failures[0] and "rewrite: false" in failures[0]
        )
    assert failures_by_seed(spec_of(*TEXTBOOK[name])) == [[]] * 3


@pytest.mark.slow
def test_a_slope_that_cancels_fails():
    assert all(failures_by_seed(spec_of("x", "rc", "y = sin(x) / x", rewrite=False)))


@pytest.mark.parametrize("name", but_first(2, SOUND))
def test_a_sound_formula_passes(name):
    assert failures_by_seed(spec_of(*SOUND[name])) == [[]] * 3


def test_a_wrong_kernel_is_not_put_down_to_the_spelling():
    spec, op = (
        spec_of(*TEXTBOOK["gelu"][:2], "y = x * (1 + erf(x)) / 2"),
        load_specs([spec_of(*TEXTBOOK["gelu"])])["f"],
    )
    failures = Checker(op, spec).check_case(spec.variants[0], edge_cases(spec)[0]).failures
    assert failures and not any("spelling" in failure for failure in failures)


def promised(formula, x, dtype="float32"):
    variant = spec_of("x", "rc", f"y = {formula}").variants[0]
    return ConditionedReference(variant, {"x": np.array([x], dtype)}, {}, dtype, False).forward()["y"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_reference_is_right_where_float64_overflows(dtype):
    x = [2000, 1997, 1990.5]
    want = np.array([[float(mpmath.exp(a) / mpmath.fsum(map(mpmath.exp, x))) for a in x]], dtype)
    y = promised("exp(x) / Sum(exp(x), c)", x, dtype)
    assert compare(want, y).failure == ""
    assert compare(want * want.dtype.type(1.01), y).failure


@pytest.mark.parametrize("x", [5.5, 7, 8.3, 9, 30])
def test_the_reference_asks_only_for_digits_that_it_has(x):
    y = promised("1 - erf(x / sqrt(2))", [x])
    assert compare(np.float32([[mpmath.erfc(x / mpmath.sqrt(2))]]), y).failure == ""
    assert bool(compare(np.float32([[0]]), y).failure) == (x <= 7)


@pytest.mark.parametrize(
    ("inputs", "condition", "gap"),
    [
        ("x", "x > 20.25", lambda x: x - 20.25),
        ("x", "exp(x) > 5000", lambda x: x / np.log(5000) - 1),
        ("x t", "Abs(x - 3 * t) < 77", lambda x, t: abs(x - 3 * t) / 77 - 1),
        ("x", "sqrt(Sum(x**2, c)) > 300", lambda x: np.linalg.norm(x, axis=-1) / 300 - 1),
        ("x", "Max(x, 41.5) > 0", lambda x: x - 41.5),
    ],
)
def test_inputs_are_put_on_the_roots_of_conditions(inputs, condition, gap):
    spec = spec_of(inputs, "rc", f"y = Piecewise((x, {condition}), (2 * x, True))")
    variant, case = spec.variants[0], edge_cases(spec)[0]
    sizing = find_sizing(variant, dict(zip("rc", case.sizes, strict=True)), np.random.default_rng(0))
    tensors = expected_calls(spec, variant, case, sizing)[0].tensors
    gaps = gap(**{name: x.astype(float) for name, x in tensors.items()})
    near = gaps[np.abs(gaps) < 1e-5]
    assert (near < 0).any() and (near > 0).any()
