"""Each function at zeros, poles, infinities and NaN against PyTorch, and its stated error."""

import re
import runpy
from itertools import product

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith.check import Checker
from opsmith.check.cases import Case
from support.processes import CHECKOUT

BENCHMARK = runpy.run_path(str(CHECKOUT / "benchmarks/function_accuracy.py"))
CALLS = [function.call for function in BENCHMARK["FUNCTIONS"]]
PAGE = (CHECKOUT / "docs/functions.md").read_text()
SPECIAL = (0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 1.5, -2.5, 0.1, 1e-30, -1e30, 1e30, np.inf, -np.inf, np.nan)
IN_PYTORCH = {
    name: getattr(torch, name) for name in re.findall(r"\w+", " ".join(CALLS)) if hasattr(torch, name)
}
IN_PYTORCH |= {
    "ceiling": torch.ceil,
    "erfcx": torch.special.erfcx,
    "loggamma": torch.lgamma,
    "softplus": torch.nn.functional.softplus,
}
both_types = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.fixture(scope="module")
def op():
    return opsmith.load(BENCHMARK["every_function"]())


def run(op, points, dtype):
    """For each call: y, dx and dz."""
    x, z = (np.tile(column, (len(CALLS), 1)) for column in np.array(points, dtype).T)
    results = op.forward(x, z).y, *op.backward(np.ones_like(x), x=x, z=z)
    return dict(zip(CALLS, zip(*results, strict=True), strict=True))


@both_types
def test_special_values_are_those_of_pytorch(op, dtype):
    points = np.array(list(product(SPECIAL, repeat=2)), dtype)
    x, z = torch.tensor(points).T
    for call, (found, *_) in run(op, points, dtype).items():
        if call in ("erfcx_derivative(1, x)", "trigamma(x)"):
            continue
        right = eval(call, IN_PYTORCH | {"x": x, "z": z}).numpy()
        assert_allclose(found, right, rtol=1e-5, err_msg=call)
        if call != "x % z":
            assert_array_equal(np.signbit(found[right == 0]), np.signbit(right[right == 0]), err_msg=call)


@both_types
@pytest.mark.parametrize(
    ("call", "point", "right"),
    [
        ("logaddexp(x, z)", (-np.inf, -np.inf), (-np.inf, 0.5, 0.5)),
        ("logaddexp(x, z)", (np.inf, np.inf), (np.inf, 0.5, 0.5)),
        ("logaddexp(x, z)", (1e30, 1e30), (1e30, 0.5, 0.5)),
        ("logaddexp(x, z)", (-np.inf, 3), (3, 0, 1)),
        ("hypot(x, z)", (0, 0), (0, 0, 0)),
        ("hypot(x, z)", (3e30, -4e30), (5e30, 0.6, -0.8)),
        ("asinh(x)", (-1e30, 0), (-np.log(2e30), 1e-30, 0)),
        ("acosh(x)", (1e30, 0), (np.log(2e30), 1e-30, 0)),
        ("acos(x)", (1, 0), (0, -np.inf, 0)),
        ("erfcx(x)", (1e10, 0), (1e-10 / np.sqrt(np.pi), -1e-20 / np.sqrt(np.pi), 0)),
        ("erfcx(x)", (np.inf, 0), (0, 0, 0)),
        ("erfinv(x)", (-1, 0), (-np.inf, np.inf, 0)),
        ("trigamma(x)", (0, 0), (np.inf, -np.inf, 0)),
        ("trigamma(x)", (np.inf, 0), (0, 0, 0)),
        ("floor(x)", (np.inf, 0), (np.inf, 0, 0)),
        ("x % z", (-6, 3), (0, 1, 2)),
        ("x % z", (7, -3), (-2, 1, 3)),
    ],
)
def test_values_and_slopes_at_the_edges(op, dtype, call, point, right):
    assert_allclose(np.ravel(run(op, [point], dtype)[call]), right, rtol=1e-6)


@both_types
def test_powers_of_two_are_exact(op, dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp, info.maxexp)
    assert_array_equal(run(op, [(n, 0) for n in exponents], dtype)["exp2(x)"][0], 2.0**exponents)
    assert_array_equal(run(op, [(2.0**n, 0) for n in exponents], dtype)["log2(x)"][0], exponents)


@both_types
@pytest.mark.parametrize("points", [60, pytest.param(1500, marks=pytest.mark.slow)])
def test_the_stated_errors_hold(op, dtype, points):
    rows = re.findall(r"^\| `([^`]+)` .*\| ([\d.]+) \| ([\d.]+) \| ([\d.]+) \|$", PAGE, re.MULTILINE)
    stated = {
        call: (float(single if dtype == "float32" else double), float(slope))
        for call, single, double, slope in rows
    }
    assert list(stated) == CALLS
    for call, *errors in BENCHMARK["largest_errors"](op, dtype, points, seed=0):
        assert np.less_equal(errors, stated[call]).all(), (call, errors)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("distribution", ["plain", "wide", "special", "round"])
def test_opsmith_test_passes_them(op, dtype, distribution):
    spec = BENCHMARK["every_function"]()
    case = Case((len(CALLS), 40), dtype, distribution=distribution)
    assert not Checker(op, spec).check_case(spec.variants[0], case).failures


def test_the_polynomials_are_those_that_the_script_fits():
    fitted = runpy.run_path(str(CHECKOUT / "tools/fit_polynomials.py"))["header"]()
    assert fitted == (CHECKOUT / "runtime/device/polynomials.h").read_text()
