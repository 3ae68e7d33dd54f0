"""What expressions mean, against Python's own arithmetic, and how they print."""

import math
import random

import pytest
import sympy
from sympy import Rational, symbols

from opsmith.ir.expr import Group, Size, Uniform
from opsmith.ir.forms import SumOver
from opsmith.ir.printing import to_text
from opsmith.spec import load_specs, parse_formula
from opsmith.spec.interop import to_sympy
from support.spec_text import expression, variant_with

x, w, a, row, pair, side = symbols("x w a row pair side")
POINT = {"x": 0.75, "w": -1.25, "a": 2.5, "flag": 1}


def value_of(expr):
    return float(to_sympy(expr).subs({sympy.Symbol(name): value for name, value in POINT.items()}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x - w - a", -0.5),
        ("x / w / a", -0.24),
        ("-x**2 + 2**-1 + 2**3**2", 511.9375),
        ("1e-5 + 1_000 + .5 + 5.", 1005.50001),
        ("1/2 + Rational(1, 4) + S(1)/8", 0.875),
        ("E**x + pi", math.exp(0.75) + math.pi),
        ("expm1(x) * log1p(x)", math.expm1(0.75) * math.log1p(0.75)),
        ("sigmoid(x) - softplus(w)", 1 / (1 + math.exp(-0.75)) - math.log1p(math.exp(-1.25))),
        ("sinh(x) + 2 * cosh(w) + 4 * sech(a)", math.sinh(0.75) + 2 * math.cosh(1.25) + 4 / math.cosh(2.5)),
        (
            "erf(x) + tanh(w) * sin(a) / cos(x)",
            math.erf(0.75) - math.tanh(1.25) * math.sin(2.5) / math.cos(0.75),
        ),
        ("log(a, 2) + rsqrt(a) + Pow(a, x)", math.log2(2.5) + 2.5**-0.5 + 2.5**0.75),
        ("Max(x, w, a) + 10 * Min(x, w, a)", -10),
        ("Abs(w) + abs(w) + sign(w) + 2 * sign(x)", 3.5),
        ("(w < x <= a) + 2 * (x < w < a)", 1),
        ("(x == 0.75) + 2 * (x != 0.75) + 4 * Eq(x, w) + 8 * Ne(x, w)", 9),
        ("Lt(w, x) + 2 * Le(a, x) + 4 * Gt(a, x) + 8 * Ge(w, x)", 5),
        ("((x > 0) & (w > 0)) + 2 * ((x > 0) | (w > 0)) + 4 * ~(w > 0)", 6),
        ("And(x > 0, a > 0, flag) + 2 * Or(w > 0, x < 0) + 4 * Not(flag)", 1),
        ("x if x > 0 and not w > 0 else a", 0.75),
        ("Piecewise((1, x > 1), (2, x > 0), (3, True))", 2),
        ("Piecewise((x, flag), (w, True)) + Piecewise((a, w), (0, true))", 3.25),
        ("12**0.9123456789 * x", 12**0.9123456789 * 0.75),
        ("exp(0.9123456789 * log(12))", 12**0.9123456789),
        (" - ".join(["x"] + ["w", "a"] * 200), 0.75 - 200 * 1.25),
        ("x \u2212 2 \u00d7 w", 3.25),
    ],
    ids=lambda value: str(value)[:30],
)
def test_value(text, expected):
    assert value_of(expression(text)) == pytest.approx(expected, rel=1e-13)


def test_the_authors_grouping_is_kept():
    assert expression("0.1 * (x - w)") == Rational(1, 10) * Group(x - w)
    assert expression("x - w - a") == Group(x - w) - a
    assert expression("x + 1e8 - 1e8") == Group(x + 10**8) - 10**8


def test_a_comparison_with_itself_is_left_for_nan_to_decide():
    assert to_text(expression("x != x")) == "x != x"


def test_a_split_axis_stands_for_both_of_its_parts():
    assert expression("Mean(x, col)") == SumOver(x, pair, side) / (Size(pair) * Size(side))
    assert expression("Sum(x, (row, col))") == expression("Sum(x, side, row, pair)")
    assert expression("col") == pair * Size(side) + side
    assert expression("Uniform(count, 3, col, row)") == Uniform(sympy.Symbol("count"), 3, pair, side, row)


def test_a_draw_has_a_repr():
    assert repr(expression("Uniform(count, 3, row)")) == "Uniform(count, 3, row)"


def test_axes_of_statements():
    variant = variant_with("top = MinOver(x, col)\npicked = At(x, side, 1)\nscalar = a\ny = top")
    axes = {statement.name: set(statement.axes) for statement in variant.forward}
    assert axes == {"top": {"row"}, "picked": {"row", "pair"}, "scalar": set(), "y": {"row", "pair", "side"}}


def test_a_helper_line_may_reuse_a_name_of_the_forward():
    variant = variant_with("g = 2 * x\ng_2 = g\ny = g_2")
    helper, gradient = parse_formula(variant, "g = g * dy; dx = g + g_2", "test").statements
    assert helper.name not in variant.scope
    assert helper.expr == sympy.Symbol("g") * sympy.Symbol("dy")
    assert gradient.expr == sympy.Symbol(helper.name) + sympy.Symbol("g_2")


def test_a_formula_keeps_an_axis_that_its_gradient_lacks():
    (statement,) = parse_formula(variant_with("y = x * w"), "dw = dy * x", "test").statements
    assert statement.axes == {"row", "pair", "side"}


@pytest.mark.parametrize(
    "text",
    [
        "x - w - a",
        "x - (w - a)",
        "-(w + x)",
        "a / (w * x)",
        "1 / sqrt(a + Mean(x**2, row))",
        "x**(-a)",
        "(-2)**count",
        "0.044715 * x**3",
        "x + 1e-5",
        "2 * x / 3",
        "Sum(x, row) / Size(pair)",
        "(x > 0) & ((w <= 1) | ~flag)",
        "Piecewise((x, x > 0), (-oo, x == 0), (a * expm1(x), True))",
    ],
)
def test_text_in_normal_form_prints_as_it_is(text):
    assert to_text(expression(text)) == text


def test_every_line_of_the_catalogue_parses_back():
    for variant in (variant for spec in load_specs([]) for variant in spec.variants if variant.wrt):
        for statement in variant.forward:
            again = parse_formula(variant, f"d{variant.wrt[0]} = {to_text(statement.expr)}", "printed")
            assert again.statements[0].expr == statement.expr


def draw_arithmetic(rng, depth):
    if depth == 0:
        return rng.choice(["x", "w", "a", "2", "0.3", "1.7"])
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "({} - {})", "-{}", "({})**2", "({})**-3", "sin({})"]
    form = rng.choice([*forms, "({} < {} + 0.0137)", "Max({}, {})"])
    return form.format(draw_arithmetic(rng, depth - 1), draw_arithmetic(rng, rng.randrange(depth)))


def test_parsing_and_printing_keep_the_value_that_python_gives():
    rng, compared = random.Random(1), 0
    for text in (draw_arithmetic(rng, 4) for _ in range(80)):
        try:
            expected = float(eval(text, {"sin": math.sin, "Max": max, **POINT}))
        except ZeroDivisionError:
            continue
        expr = expression(text)
        for form in (expr, expression(to_text(expr))):
            assert value_of(form) == pytest.approx(expected, rel=1e-8, abs=1e-8), text
        compared += 1
    assert compared > 60
