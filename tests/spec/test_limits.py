"""Past a limit a spec is refused; up to it, it is read."""

import math

import pytest
import sympy

from opsmith.compile import check_limits
from opsmith.ir.printing import to_text
from opsmith.spec import limits, parse_spec
from opsmith.spec.interop import to_sympy
from support.oversized_specs import OVERSIZED
from support.processes import OPSMITH, run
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


def product_of(count):
    names = [f"x{i}" for i in range(count)]
    inputs = ", ".join(f"{name}: [e]" for name in names)
    head = 'op: wide\nsummary: A product.\naxes: {e: "x0.shape[:]"}\noutputs: {y: [e]}\n'
    return f"{head}inputs: {{{inputs}}}\nforward: y = {' * '.join(names)}\n"


def test_verify_and_generate_meet_one_limit_on_arrays(tmp_path):
    (tmp_path / "wide.yaml").write_text(product_of(14))
    for command in (["verify"], ["generate", "--out", "out"]):
        refused = run(*OPSMITH, *command, "wide.yaml", status=None, cwd=tmp_path)
        assert "would touch 29 arrays; the limit is 28" in refused.stderr
        assert refused.stdout == ""
    widest = parse_spec(product_of(13))
    check_limits(widest, widest.variants[0])
