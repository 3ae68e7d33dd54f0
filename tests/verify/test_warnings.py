"""What is said beside a verdict."""

import pytest
import sympy

from opsmith.verify import verify_variant
from support.formulas import ENTROPY, GELU_TANH, LAYER_NORM, LOG_SOFTMAX, ONE_HOT, RELU, SOFTMAX
from support.small_specs import variant_of

GELU_SLOPE = "dx = dy*(0.5*(1 + tanh(u)) + 0.5*x*(1 - tanh(u)**2)*{})".format
NORM_GRADIENT = "g = dy*w; dx = {}*(g - Mean(g, col) - u*Mean(g*u, col))".format


def finding_on(forward, formula):
    return verify_variant(variant_of(forward, formula))[0]


@pytest.mark.parametrize(
    ("forward", "formula", "words"),
    [
        ("y = softplus(x)", "dx = dy*exp(x)/(1 + exp(x))", "NaN or infinity in fp32"),
        (SOFTMAX, "f = exp(x)/Sum(exp(x), col); dx = f*(dy - Sum(f*dy, col))", "NaN or infinity in fp32"),
        ("y = expm1(x) - x", "dx = dy*((x + 1e6) - 1e6 + expm1(x) - x)", "loses its digits"),
        ("y = expm1(x)**2", "dx = 2*dy*exp(x)*(exp(x) - 1)", "loses its digits"),
        (LAYER_NORM, NORM_GRADIENT("(Mean(x**2, col) - m**2 + eps)**-0.5"), "in fp32"),
        (ENTROPY, f"dx = dr*(exp(t) - {ONE_HOT})", "labels that are valid"),
        ("y = w if w*x == 1 else log((w*x - 1)**2)", "dw = 2*Sum(dy*x/(w*x - 1), row)", "gives NaN"),
    ],
)
def test_proved_with_a_warning(forward, formula, words):
    finding = finding_on(forward, formula)
    assert finding.verdict == "proved"
    assert any(words in warning for warning in finding.warnings), finding.warnings


@pytest.mark.parametrize(
    ("forward", "formula"),
    [
        (RELU, "dx = dy*(y > 0)"),
        ("y = softplus(x)", "dx = dy*sigmoid(x)"),
        (LOG_SOFTMAX, "dx = dy - exp(y)*Sum(dy, col)"),
        (LAYER_NORM, NORM_GRADIENT("t")),
    ],
)
def test_sound_formula_gets_no_warning(forward, formula):
    finding = finding_on(forward, formula)
    assert (finding.verdict, finding.warnings) == ("proved", ())


@pytest.mark.parametrize(
    ("forward", "formula", "conditions"),
    [
        ("y = a*x", "dx = dy", ("a == 1",)),
        ("y = a*x", "dx = dy*Min(a, 6)", ("a <= 6",)),
        ("y = a*x + b", "dx = -dy*(a*a + 1)", ()),
    ],
)
def test_params_for_which_a_wrong_formula_holds(forward, formula, conditions):
    assert finding_on(forward, formula).holds_for == conditions


@pytest.mark.parametrize(
    ("forward", "formula", "constants"),
    [
        (GELU_TANH, GELU_SLOPE("0.7978845608*(1 + 0.134145*x*x)"), "0.7978845608"),
        (GELU_TANH, GELU_SLOPE("(0.797885 + 0.1070322243*x*x)"), "0.1070322243 and 0.797885"),
        ("y = erf(x)", "dx = 2*dy*exp(-x**2)/1.7724539", "1.7724539"),
        ("y = x*1.4142135", "dx = dy*sqrt(2)", "1.4142135"),
        ("y = x*sqrt(2/pi)", "dx = dy*0.7978845834732056", "0.7978845834732056"),
        ("y = x/3", "dx = dy*33333333e-8", "33333333e-8"),
        ("y = x/3", "dx = 0.333*dy", "0.333"),
        (GELU_TANH, GELU_SLOPE("0.7978845608*(1 + 0.044715*x*x)"), None),
        ("y = x/3", "dx = 0.343*dy", None),
        ("y = x/3", "dx = 0.3333333*dy*(x < 500)", None),
        ("y = x/3", "dx = 0.3333333*dy + 0*log(x)", None),
    ],
)
def test_formula_that_fails_only_by_a_rounded_constant_is_told_so(forward, formula, constants):
    finding = finding_on(forward, formula)
    told = (f"wrong only by a rounded constant: write {constants} exactly",)
    assert (finding.verdict, finding.warnings) == ("wrong", told if constants else ())


def test_short_difference_is_shown():
    x, dy = sympy.symbols("x dy")
    finding = finding_on("y = x**3", "dx = 2*dy*x**2")
    assert finding.difference == -dy * x**2
    assert "formula - gradient = -dy * x**2" in finding.details()


def test_values_are_shown_with_enough_digits_to_differ():
    finding = finding_on("y = x**2", "dx = 2.000000000001*x*dy")
    assert finding.counterexample.describe() == [
        "at x = 1, dy = 1",
        "dx should be 2, but comes out as 2.000000000001",
    ]
