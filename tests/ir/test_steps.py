"""Steps, `//` and `%`: exact on integers and at their jumps."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from opsmith.check import Checker
from opsmith.check.cases import Case
from opsmith.derive import derive
from opsmith.errors import SpecError
from opsmith.explain.plot import plots_of
from opsmith.ir.printing import to_text
from opsmith.spec import parse_spec
from support.small_specs import spec_text

LEAST = -(2**63)
ON_INTEGERS = {
    "a // b": lambda a, b: a // b if b else 0,
    "a % b": lambda a, b: a % b if b else 0,
    "floor(a / b)": lambda a, b: a // b if b else 0,
    "floor(a / 98 + 1 / 2) - 1": lambda a, b: (a + 49) // 98 - 1,
    "ceiling((a % 2**62) / 49)": lambda a, b: -(-(a % 2**62) // 49),
    "(a % 2**20)**3 % 1000003": lambda a, b: (a % 2**20) ** 3 % 1000003,
    "Sum(a % 2**40, i) % 7 + 0 * b": None,
}


@pytest.fixture(scope="module")
def integer_spec():
    tensor = "{axes: [i], dtype: int64}"
    outputs = ", ".join(f"y{n}: {tensor}" for n in range(len(ON_INTEGERS)))
    lines = "; ".join(f"y{n} = {text}" for n, text in enumerate(ON_INTEGERS))
    head = f"op: sample\naxes: {{i: 'a.shape[:]'}}\ninputs: {{a: {tensor}, b: {tensor}}}\n"
    return parse_spec(f"{head}outputs: {{{outputs}}}\nforward: {lines}")


def test_integers_are_exact_and_never_trap(integer_spec):
    pairs = list(product([0, 1, -1, 7, -7, 49, 2**61 + 1, 49 * 2**55 - 1, LEAST], repeat=2))
    *results, total = opsmith.load(integer_spec).forward(*np.array(pairs).T.copy())
    for (text, right), found in zip(ON_INTEGERS.items(), results, strict=False):
        assert found.tolist() == [(right(*pair) - LEAST) % 2**64 + LEAST for pair in pairs], text
    assert set(total) == {sum(a % 2**40 for a, _ in pairs) % 7}


def test_opsmith_test_agrees_on_integers(integer_spec):
    checker = Checker(opsmith.load(integer_spec), integer_spec)
    assert not checker.check_case(integer_spec.variants[0], Case((300,), "float32")).failures


def test_jumps_are_where_they_should_be():
    forward = (
        "y = Piecewise((floor(x / 41), row == 0), (x * ((2**24 + 1 + col) % 2), row == 1), "
        "(0, x == 0), (x * (3 + floor(x)), row == 2), (x * (3 + trunc(x)), True))"
    )
    op = opsmith.load(parse_spec(spec_text(forward)))
    counts = np.arange(200, dtype=np.float32)
    x = np.stack([41 * counts, counts, 0 * counts, 0 * counts])
    assert_array_equal(op.forward(x).y[:2], [counts, counts * (1 - counts % 2)])
    # The first guard hides a kink, and the second does not.
    assert op.backward(np.ones_like(x), x=x).dx[2:, 0].tolist() == [0, 3]


def test_opsmith_test_tells_one_step_from_another():
    spec, other = (parse_spec(spec_text(f"y = x * {step}(x)")) for step in ("floor", "trunc"))
    op, case = opsmith.load(spec), Case((3, 99), "float32")
    assert not Checker(op, spec).check_case(spec.variants[0], case).failures
    assert Checker(op, other).check_case(other.variants[0], case).failures


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("x * (z // a) - (x + z) // (2 * a)", "x * (z // a) - (x + z) // (2 * a)"),
        ("-(x // z) * (-x // z)", "-(x // z) * (-x // z)"),
        ("x * (7 // -2) * (-7 % 3) * round(2.5) * (0.3 // 0.1)", "-48 * x"),
        ("x * floor(col / Size(row))", "x * (col // Size(row))"),
        ("x * floor(col / a)", "x * floor(col / a)"),
        ("x * floor(col * 0.123456789)", "x * floor(0.123456789 * col)"),
    ],
)
def test_parsing_and_printing(text, printed):
    (line,), (again,) = (parse_spec(spec_text(f"y = {own}")).variants[0].forward for own in (text, printed))
    assert line.expr == again.expr
    assert parse_spec(spec_text(f"y = {to_text(line.expr)}")).variants[0].forward[0].expr == line.expr
    assert ("//" in to_text(line.expr)) == ("//" in printed)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x // 0", "division by zero"),
        ("Mod(x, 0)", "division by zero"),
        ("polygamma(k, x)", "a whole number from 0 to 8"),
        ("x * digamma(-2)", "not a real number"),
        ("x * acosh(0.5)", "not a real number"),
        ("x * erfinv(2)", "not a real number"),
        ("lgamma(x)", "write `loggamma"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(SpecError, match=words):
        parse_spec(spec_text(f"y = {text}"))


def test_a_plot_breaks_at_each_jump():
    (plot,) = plots_of(derive(parse_spec(spec_text("y = round(x)")).variants[0]), {})
    assert [{y for _, y in piece} for piece in plot.function.pieces] == [{n} for n in range(-4, 5)]
    assert plot.function.at_kinks[3:6] == ((-0.5, 0), (0.5, 0), (1.5, 2))
