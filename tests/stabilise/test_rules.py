"""Each rewrite equals what it replaces, by our own prover."""

import re

import pytest
from sympy import Rational, Symbol

from opsmith.derive import derive, stabilised
from opsmith.ir.printing import to_text
from opsmith.spec import parse_spec
from opsmith.stabilise.rules import RULES
from opsmith.verify.program import Program
from opsmith.verify.symbolic.prover import find_gap

# A rule whose condition narrows its variables is proved for each kind of value that it admits.
WHOLE, FRACTIONAL = ["-1", "-2", "-3"], ["1/3", "-1/3", "n"]
NARROWED = {
    "is_reciprocal": [{"n": n} for n in WHOLE],
    "is_fractional": [{"n": n} for n in FRACTIONAL],
    "is_of_a_small_sum": [{"u": "Abs(u)"}],
    "multiplies_its_logarithm": [{"n": n, "v": v} for n in "12" for v in ("u", "u / v")],
    "multiplies_its_log1p": [{"n": n, "u": "1 + v"} for n in "12"],
    "is_a_power_of_a_ratio": [{"n": "2"}, {"n": "3"}],
    "divides_each_element": [{"n": n} for n in "234"],
    "has_a_stable_logarithm": [{"v": "exp(v) + 1", "n": n} for n in ("1", "-2", "n")]
    + [{"n": "-1/2"}, {"v": "Abs(v)", "n": "-1"}],
    "is_an_even_power": [{"n": "2"}, {"n": "-2"}],
    "are_squares": [{"n": "1/2"}, {"n": "-1/2"}],
}
SPEC = """
op: rule
axes: {{i: "x.shape[:]"}}
inputs: {{x: [i], u: [i], v: [i], w: [i]}}
params: {{n: float, m: float}}
outputs: {{y: [i]}}
rewrite: false
forward: y = x * ({})
backward: {{wrt: [x], documented: [{{source: the table, formula: "dx = dy * ({})"}}]}}
"""


def gap_of(variant):
    """The slope of `x * before` is `before`, so None says that both are equal wherever that has a value."""
    return find_gap(Program.of(variant, derive(variant).backward, variant.documented[0].statements), "dx")


def gap_between(before, after, values):
    def text(side):
        return re.sub(r"\b[uvwn]\b", lambda name: f"({values.get(name[0], name[0])})", to_text(side))

    return gap_of(parse_spec(SPEC.format(text(before), text(after))).variants[0])


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: to_text(rule.before))
def test_a_rule_is_proved(rule):
    for values in NARROWED.get(rule.when.__name__, [{}]):
        assert gap_between(rule.before, rule.after, values) is None, values


@pytest.mark.parametrize("rule", RULES[::7], ids=lambda rule: to_text(rule.before))
def test_a_rule_that_is_slightly_off_is_not_proved(rule):
    values = NARROWED.get(rule.when.__name__, [{}])[0]
    assert gap_between(rule.before, rule.after + Rational(1, 1000), values) is not None


SHIFTED = [
    "exp(u) / Sum(exp(u), i)",
    "log(Sum(exp(u), i))",
    "u - log(Mean(exp(u), i))",
    "Sum(v * exp(u), i) / Sum(exp(u), i)",
    "exp(u) / (1 + Sum(exp(u), i))",
    "log(exp(u) + exp(v) + exp(w))",
    "exp(u) / (exp(u) + exp(v) + 2)",
    "log(Sum(sigmoid(w) * exp(u), i))",
    "(w > 0) * exp(u) / Sum((w > 0) * exp(u), i)",
    "exp(u) / exp(v)",
]


@pytest.mark.parametrize("before", SHIFTED)
def test_a_shift_is_proved(before):
    written = parse_spec(SPEC.format(before, "0").replace("rewrite: false", "")).variants[0]
    *shifts, line = stabilised(written).forward
    assert line.rewrites
    # Each shift is a free param here, which also shows that it needs no gradient.
    formula = [f"{own.name} = {param}" for own, param in zip(shifts[1::2], "nm", strict=False)]
    formula.append(f"dx = {to_text(line.expr.subs(Symbol('x'), Symbol('dy')))}")
    text = SPEC.format(before, "0").replace('"dx = dy * (0)"', str(formula))
    assert gap_of(parse_spec(text).variants[0]) is None
