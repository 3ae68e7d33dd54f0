"""Past a limit a spec is refused; up to it, it is read."""

import math

import pytest
import sympy

from opsmith.spec import limits
from opsmith.spec.interop import to_sympy
from opsmith.spec.printing import to_text
from support.oversized_specs import OVERSIZED
from support.spec_text import expression, refusal, variant_with


@pytest.mark.parametrize("name", OVERSIZED)
def test_past_a_limit(name):
    text, words = OVERSIZED[name]
    error = refusal(text)
    assert words in error.cause
    assert len(str(error)) < 1_500


def test_the_deepest_expression_is_read_and_printed():
    levels = limits.EXPRESSION_NESTING - 1
    text = "tanh(" * levels + "x" + ")" * levels
    assert to_text(expression(text)) == text


def test_a_deep_line_is_cut_into_parts_with_the_same_value():
    text, expected = "x", 0.5
    for level in range(20):
        text, expected = f"tanh({text}) * (x - {level})", math.tanh(expected) * (0.5 - level)
    forward = variant_with(f"y_2 = 1\ny = {text}").forward
    values = {sympy.Symbol("x"): sympy.Float(0.5)}
    for statement in forward:
        assert len(statement.text) < 50
        values[sympy.Symbol(statement.name)] = to_sympy(statement.expr).xreplace(values)
    assert len(values) == 1 + len(forward)
    assert float(values[sympy.Symbol("y")]) == pytest.approx(expected)


def test_lines_that_would_double_if_inlined_are_kept_apart():
    chain = "".join(f"t{n + 1} = t{n} * t{n} + t{n}\n" for n in range(200))
    assert to_text(variant_with(f"t0 = x\n{chain}y = t200").forward[-2].expr) == "t199 + t199**2"
