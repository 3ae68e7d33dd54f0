"""Past a limit a spec is refused; up to it, it is read."""

import pytest

from opsmith.spec import limits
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


def test_lines_that_would_double_if_inlined_are_kept_apart():
    chain = "".join(f"t{n + 1} = t{n} * t{n} + t{n}\n" for n in range(200))
    assert to_text(variant_with(f"t0 = x\n{chain}y = t200").forward[-2].expr) == "t199 + t199**2"
