"""Warnings about the generated arithmetic: which formulas get one, and whether what it says is true."""

import re

import mpmath
import numpy as np
import pytest

from opsmith.errors import SpecWarning
from opsmith.ir.functions import CONVERSIONS, FUNCTIONS, KINKED
from opsmith.loader import load_specs
from opsmith.paths import SPECS
from opsmith.spec import load_spec, parse_spec
from opsmith.verify import warnings_on
from opsmith.verify.floats.functions import by_elements, function_of
from support.small_specs import spec_text

NO_NUMBER, LOST = "gives NaN or infinity in fp32", "loses its digits in fp32"
mp = mpmath.MPContext()
mp.prec = 600


def as_written(forward, more=""):
    return spec_text(forward) + f"rewrite: false\n{more}"


def texts_on(text):
    return [warning for _, warning in warnings_on(parse_spec(text))]


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        ("y = exp(x)/Sum(exp(x), col)", "x = [100, 100, 100], dy = [1, -0.6, 1.7], y[0] should be 0.333333"),
        ("y = log(exp(x) + exp(z))", "y should be 100, but comes out as +inf"),
        ("y = x/z", "x = 1e-30, z = 1e-30, dy = 1, dz should be -1e+30"),
        ("y = x*log(x)", "x = 0, dy = 1, y should be 0, but comes out as NaN"),
        ("y = (x - z)/(log(x) - log(z))", NO_NUMBER),
        ("y = (x - 2.5)/log(x/2.5)", "x = 2.5, dy = 1, y should be 2.5"),
        ("y = -(z*log(x) + (1 - z)*log1p(-x))", "x = 0, z = 0"),
        ("u = MaxOver(Abs(x), col)/127; y = round(x/u)*u", "x = [0, 0, 0]"),
        ("y = loggamma(x) + loggamma(z) - loggamma(x + z)", LOST),
        ("y = x*tanh(exp(x))", "x = 100, dy = 1, dx should be 1, but comes out as NaN"),
        ("y = log((1 + x)/(1 - x))", LOST),
        ("y = sqrt(x**2 + z**2)", "y should be 1.41421e-30"),
        ("r = Mean(x**2, col) - Mean(x, col)**2", LOST),
        ("r = Sum(x**2, col) - 2*Sum(x*z, col) + Sum(z**2, col)", LOST),
        ("r = Mean(sqrt(1 + (x - z)**2) - 1, col)", LOST),
        ("r = log(ProdOver(sigmoid(x), col))", NO_NUMBER),
        ("e = exp(x - MaxOver(x, col)); r = -log(At(e, col, target)/Sum(e, col))", NO_NUMBER),
        ("y = Piecewise((log(1 + exp(x)), mask), (0, True))", NO_NUMBER),
        ("y = log(1 + exp(x))*(Uniform(1, 0, row, col) < 2)", NO_NUMBER),
        ("y = log(1 + exp(x/p))*sqrt(p - 1)", NO_NUMBER),
    ],
)
def test_formula_that_fails_is_warned_about(forward, words):
    assert any(words in text for text in texts_on(as_written(forward)))


POINTWISE = {
    "log(cosh(x))": lambda x: mp.log(mp.cosh(x)),
    "x*(1 + erf(x/sqrt(2)))/2": lambda x: x * mp.ncdf(x),
    "log(x + sqrt(x**2 + 1))": mp.asinh,
    "sin(x)/x": mp.sinc,
    "Piecewise((1, x == 0), (sin(x)/x, True))": mp.sinc,
    "1 - (1 - x)**5": lambda x: 1 - (1 - x) ** 5,
    "1 + x - exp(x)": lambda x: 1 + x - mp.exp(x),
}


def test_both_values_of_a_warning_are_true(target):
    """The right one is mpmath's, and the wrong one is what the compiled kernel gives."""
    if target != "emulator":
        pytest.skip("a card fuses products into sums, and so has other wrong values")
    specs = [
        parse_spec(as_written(f"y = {formula}").replace("sample", f"fails{i}"))
        for i, formula in enumerate(POINTWISE)
    ]
    with pytest.warns(SpecWarning):
        ops = load_specs(specs)
    for spec, function in zip(specs, POINTWISE.values(), strict=True):
        warnings = warnings_on(spec)
        assert warnings
        for _, text in warnings:
            said = re.search(r"x = (\S+), dy = 1, (\w+) should be (\S+), but comes out as (\S+);", text)
            x, name, op = np.full((1, 1), said[1], np.float32), said[2], ops[spec.name]
            got = op.forward(x=x).y if name == "y" else op.backward(x=x, dy=np.ones_like(x)).dx
            assert float(said[3]) == pytest.approx(
                float(mp.diff(function, x.item(), int(name == "dx"))), 1e-5, 0
            )
            assert float(said[4]) == pytest.approx(got.item(), 1e-5, 0, nan_ok=True)


ORDINARY = [
    "y = x/sqrt(Mean(x**2, col))*w",
    "y = x/Max(sqrt(Sum(x**2, col)), 1e-12)",
    "m = Mean(x, col); y = (x - m)/sqrt(Mean((x - m)**2, col) + eps)*w + v",
    "r = sqrt(Sum((x - z + 1e-6)**2, col))",
    "s = Mean((x - z)**2, row, col)",
    "y = sqrt((x - z)**2 + 1e-6)",
    "r = 1 - Sum(x*z, col)/(sqrt(Sum(x**2, col))*sqrt(Sum(z**2, col)))",
    "r = Sum(x*z, col)/Sum(z, col)",
    "r = Sum(x*mask, col)/Sum(mask, col)",
    "m = MaxOver(x, col); r = m + log(Sum(exp(x - m), col)) - At(x, col, target)",
    "u = Piecewise((x, mask), (-oo, True)); e = exp(u - MaxOver(u, col)); y = e/Sum(e, col)",
    "y = Max(x, 0) - x*z + log1p(exp(-Abs(x)))",
    "u = x - MaxOver(x, col); r = -Sum(z*(u - log(Sum(exp(u), col))), col)",
    "r = Max(sqrt(Sum((x - z)**2, col) + 1) - sqrt(Sum((x - w)**2, col) + 1) + 1, 0)",
    "y = z*log(x) - loggamma(z + v)",
    "y = exp(x) - z*x",
    "y = sqrt(x) + 1/z",
    "y = sin(1000*x)",
    "y = x % z + round(x/v)*v",
    "y = x*((target + 100000001) - 100000000)",
]


@pytest.mark.parametrize("forward", ORDINARY)
def test_sound_or_ill_conditioned_formula_gets_none(forward):
    assert texts_on(as_written(forward)) == texts_on(spec_text(forward)) == []


@pytest.mark.parametrize(
    "path", [*SPECS.glob("*.yaml"), *SPECS.glob("patterns/*.yaml")], ids=lambda p: p.stem
)
def test_catalogue_gets_none(path):
    assert warnings_on(load_spec(path)) == []


@pytest.mark.parametrize(
    "forward", ["r = -log(exp(v/p)/(exp(v/p) + Sum(exp(x/p), col)))", "y = log(exp(x) + exp(z) + exp(w))"]
)
def test_a_shifted_sum_that_is_written_out_gets_none(forward):
    assert texts_on(spec_text(forward)) == []


def test_what_is_probed_is_the_rewritten_formula():
    assert texts_on(as_written("y = log(1 + exp(x))"))
    assert not texts_on(spec_text("y = log(1 + exp(x))"))


@pytest.mark.parametrize(
    ("forward", "line"),
    [
        ("u = 2*x; e = exp(u); y = log(e + 3)", "e = exp(u)"),
        ("e = exp(x - 700); u = cos(x) - 1; y = u/2", "u = cos(x) - 1"),
        ("u = 2*x; n = sin(u)/u if u != 0 else 1; y = n + 1", "n = sin(u)/u if u != 0 else 1"),
    ],
)
def test_the_line_is_that_at_which_the_value_goes_wrong(forward, line):
    text = as_written(forward)
    location, warning = warnings_on(parse_spec(text))[0]
    assert text.splitlines()[location.line - 1].strip() == line
    assert warning.endswith(f"`{line}`")


def test_an_op_with_a_float64_tensor_is_probed_in_float64():
    def in_float64(forward):
        return texts_on(
            as_written(forward).replace("{x: [row, col]", "{x: {axes: [row, col], dtype: double}")
        )

    assert any("in fp64: at x = 1000," in text for text in in_float64("y = log(1 + exp(x))"))
    assert any("loses its digits in fp64" in text for text in in_float64("y = exp(x) - 1"))
    assert texts_on(as_written("y = ((x + 1e6) - 1e6)*(x > 0.05)*(x < 1)"))
    assert not in_float64("y = ((x + 1e6) - 1e6)*(x > 0.05)*(x < 1)")


def test_the_backward_reads_a_saved_tensor_as_it_is_stored():
    def with_saved(dtype):
        more = f"saved: {{e: {{axes: [row, col], dtype: {dtype}}}}}\nbackward: {{reads: [e]}}\n"
        return texts_on(as_written("e = exp(x); y = 2*e", more))

    assert not with_saved("float32")
    assert any("x = -20, dy = 1, dx should be 4.12231e-9" in text for text in with_saved("float16"))


def test_a_long_chain_is_probed_to_its_end():
    lines = ["t0 = x", *(f"t{n + 1} = t{n} + tanh(t{n})/{n + 2}" for n in range(100)), "y = log(cosh(t100))"]
    warning = texts_on(as_written(";".join(lines), "backward: {wrt: []}\n"))[0]
    assert warning.endswith("`y = log(cosh(t100))`")


@pytest.mark.parametrize("node", [node for node in FUNCTIONS if node not in KINKED + CONVERSIONS], ids=str)
def test_a_function_found_by_name_is_the_one_that_high_precision_computes(node):
    function = FUNCTIONS[node]
    x = np.array([-30.25, -2.5, -0.7, -1e-9, 1e-9, 0.3, 1.5, 7.25, 30.25])
    arguments = [np.array([2.0]), x][-len(function.arguments) :]
    with np.errstate(all="ignore"):
        found, right = function_of(node)(*arguments), by_elements(function.cpp, *arguments)
    np.testing.assert_allclose(found, right, rtol=1e-9)
