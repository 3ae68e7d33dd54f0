"""Textbook formulas in compiled kernels, at inputs where they fail as they are written."""

import math

import numpy as np
import pytest

import opsmith
from opsmith.errors import SpecWarning
from opsmith.spec import parse_spec

INF = math.inf
# A forward, the result, x, t and the right values.
CASES = [
    ("y = exp(x) / Sum(exp(x), c)", "y", [100, 40], 0, [1, 8.7565e-27]),
    ("m = MaxOver(x, c); y = m + log(Sum(exp(x - m), c))", "y", [-INF, -INF], 0, [-INF, -INF]),
    ("y = log(exp(x) + exp(t))", "y", [100], 1, [100]),
    ("y = log(cosh(x))", "y", [100, 1e-4], 0, [99.30685, 5e-9]),
    ("y = log(cosh(x))", "dx", [100], 0, [1]),
    ("y = x / t", "dt", [1e-30, 1e20], [1e-30, 1e20], [-1e30, -1e-20]),
    ("y = x * (1 + erf(x / sqrt(2))) / 2", "y", [-5.5, -6], 0, [-1.04443e-7, -5.91953e-9]),
    ("y = Max(x, 0) - x*t + log1p(exp(-Abs(x)))", "dx", [40, 0], 1, [-4.24835e-18, -0.5]),
    ("y = log(x + sqrt(x**2 + 1))", "y", [-1e4, 1e-8], 0, [-9.90349, 1e-8]),
    ("y = sqrt(Sum(x**2, c))", "dx", [0, 0], 0, [0, 0]),
    ("y = x - log(Sum(exp(x), c))", "y", [1e6, 1e6], 0, [-math.log(2)] * 2),
    ("y = x - log(Sum(exp(x), c))", "y", [-INF, 500], 0, [-INF, 0]),
    ("y = exp(x) / (1 + Sum(exp(x), c))", "y", [-INF, -INF], 0, [0, 0]),
    ("y = exp(x) / (1 + Sum(exp(x), c))", "y", [200, 200], 0, [0.5, 0.5]),
    # What is masked must not set the shift.
    ("e = t * exp(x); y = e / Sum(e, c)", "y", [80, -50, -50], [0, 1, 3], [0, 0.25, 0.75]),
    ("e = t * exp(x); y = e / Sum(e, c)", "y", [1, math.nan], [0, 1], [math.nan] * 2),
    ("e = (t > 0) * exp(x); y = log(e / Sum(e, c))", "y", [500, 200, 0], [0, 1, 1], [-INF, 0, -200]),
    ("y = log(Sum(t * exp(x), c))", "dt", [201, 200], [0, 1], [2 * math.e, 2]),
    ("y = sqrt(1 + x**2) - 1", "y", [1e-10, 1e30, -INF], 0, [5e-21, 1e30, INF]),
    ("p = 1 / (1 + exp(-x)); y = log(t * p + (1 - t) * (1 - p))", "y", [300, -300], [0, 1], [-300, -300]),
    ("y = log(log(1 + exp(x)))", "dx", [-1000, -20, 0], 0, [1, 1, 0.5 / math.log(2)]),
    ("y = Mean(x**2, c) - Mean(x, c)**2", "y", [40000, 40002], 0, [1, 1]),
    ("y = -t * log(x) - (1 - t) * log(1 - x)", "y", [0, 1, 0], [0, 1, 1], [0, 0, INF]),
]
FORWARDS = list(dict.fromkeys(case[0] for case in CASES))


def spec_of(forwards, keys=""):
    values = "".join(
        f"      f{index}: {{forward: {forward.split('; ')}}}\n" for index, forward in enumerate(forwards)
    )
    return parse_spec(
        f"op: textbook\n{keys}\naxes: {{c: 'x.shape[:]'}}\ninputs: {{x: [c], t: [c]}}\noutputs: {{y: [c]}}\n"
        f"modes:\n  formula:\n    values:\n{values}"
    )


@pytest.fixture(scope="module")
def op():
    return opsmith.load(spec_of(FORWARDS))


def results(op, index, x, t, dtype=np.float32):
    x, t = (np.broadcast_to(np.array(own, dtype), len(x)).copy() for own in (x, t))
    given = {"x": x, "t": t, "formula": f"f{index}"}
    gradients = op.backward(dy=np.ones_like(x), **given)
    return {"y": op.forward(**given).y, "dx": gradients.dx, "dt": gradients.dt}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("forward", "name", "x", "t", "right"), CASES)
def test_the_kernel_gives_the_right_value(op, forward, name, x, t, right, dtype):
    found = results(op, FORWARDS.index(forward), x, t, dtype)[name]
    assert found.tolist() == pytest.approx(right, rel=1e-5, abs=0, nan_ok=True)


def test_rewriting_can_be_turned_off():
    with pytest.warns(SpecWarning, match="NaN or infinity"):
        as_written = opsmith.load(spec_of(["y = log(exp(x) + exp(t))"], "rewrite: false"))
    assert results(as_written, 0, [100], 1)["y"].tolist() == [INF]
