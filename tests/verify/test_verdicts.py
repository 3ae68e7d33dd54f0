"""The four verdicts, on formulas that the catalogue does not have."""

from dataclasses import replace

import pytest
import sympy

from opsmith.derive import derive
from opsmith.spec import parse_spec
from opsmith.verify import checker, verify_spec, verify_variant
from opsmith.verify.program import Program
from opsmith.verify.symbolic import rules
from opsmith.verify.symbolic.prover import find_gap
from support.formulas import RIGHT, WRONG, WRONG_AT_A_KINK
from support.small_specs import variant_of

PATIENT = 600

NORM = """
op: norm
summary: A norm over some axes of an image whose channels are in groups.
axes:
  batch: x.shape[:1]
  channel: {{run: "x.shape[1:2]", split: [group = groups, member]}}
  height: x.shape[2:3]
  width: x.shape[3:]
inputs: {{x: [batch, channel, height, width], gamma: [channel], beta: [channel]}}
params: {{groups: {{type: int32}}, eps: {{type: float, assume: positive}}}}
outputs: {{y: [batch, channel, height, width]}}
forward: |
  mu = Mean(x, {axes})
  var = Mean((x - mu)**2, {axes})
  xhat = (x - mu) / sqrt(var + eps)
  y = gamma * xhat + beta
backward:
  documented:
    - source: the chain rule, step by step
      formula: |
        m = {count}
        g = dy * gamma
        gvar = Sum(g * (x - mu) * -0.5 * (var + eps)**-1.5, {axes})
        gmu = Sum(-g / sqrt(var + eps), {axes}) + gvar * Sum(-2 * (x - mu), {axes}) / m
        dx = g / sqrt(var + eps) + gvar * 2 * (x - mu) / m + gmu / m
        dgamma = Sum(Sum(dy * xhat, height, width), batch)
        dbeta = Sum(Sum(dy, batch, width), height)
"""


def gaps(variant):
    (formula,) = variant.documented
    program = Program.of(variant, derive(variant).backward, formula.statements)
    return [find_gap(program, gradient) for gradient in formula.gradients]


def findings(variant):
    return checker.check_formula(variant, variant.documented[0], PATIENT)


@pytest.mark.parametrize(("forward", "formula"), RIGHT)
def test_prover_proves_a_right_formula(forward, formula):
    variant = variant_of(forward, formula)
    assert not any(gaps(variant)) or not any(gaps(replace(variant, rewrite=False)))


@pytest.mark.slow
@pytest.mark.parametrize(("forward", "formula"), RIGHT)
def test_search_finds_nothing_against_a_right_formula_or_the_derivation(forward, formula):
    for finding in verify_variant(variant_of(forward, formula), time_limit=PATIENT):
        assert finding.verdict == ("agrees" if finding.is_derivation else "proved"), finding


@pytest.mark.parametrize("axes", ["batch, height, width", "member, height, width", "height, width"])
def test_batch_group_and_instance_norm(axes):
    count = " * ".join(f"Size({axis})" for axis in axes.split(", "))
    found = verify_spec(parse_spec(NORM.format(axes=axes, count=count)), time_limit=PATIENT)
    assert [finding.verdict for finding in found] == ["proved"] * 3 + ["agrees"] * 3


@pytest.mark.parametrize(("forward", "formula"), WRONG)
def test_wrong_formula_is_refuted(forward, formula):
    variant = variant_of(forward, formula)
    assert all(gaps(variant))
    (finding,) = findings(variant)
    assert finding.verdict == "wrong"
    assert finding.counterexample.expected is not None
    assert not finding.passes()


@pytest.mark.parametrize(("forward", "formula"), WRONG_AT_A_KINK)
def test_formula_that_differs_at_a_kink_agrees_with_a_warning(forward, formula):
    variant = variant_of(forward, formula)
    assert all(gaps(variant))
    (finding,) = findings(variant)
    assert finding.verdict == "agrees"
    assert "kink" in finding.warnings[0]
    assert finding.passes()
    assert not finding.passes(strict=True)


def test_identity_beyond_the_prover_only_agrees():
    (finding,) = findings(variant_of("y = x*Abs(z)", "dx = dy*Min(Abs(z), exp(Abs(z)))"))
    assert finding.verdict == "agrees"
    assert "not proved" in finding.reason


def test_function_without_a_rule_is_opaque_to_the_prover(monkeypatch):
    monkeypatch.delitem(rules.RULES, sympy.erf)
    slope = "dx = 4*dy*exp(-x**2)/sqrt(pi)*{}".format
    assert gaps(variant_of("y = erf(x)**2", slope("erf(2*x - x)"))) == [None]
    (finding,) = findings(variant_of("y = erf(x)**2", slope("erf(x + 1)")))
    assert finding.verdict == "wrong"
    assert finding.difference.has(sympy.erf(sympy.Symbol("x") + 1))


def test_forward_without_a_domain_is_undecided():
    found = verify_variant(variant_of("y = x*log(-1 - x**2)", "dx = dy"), time_limit=PATIENT)
    assert [finding.verdict for finding in found] == ["undecided", "undecided"]
    assert "forward has a value" in found[0].reason


def test_counterexample_overrules_a_false_proof(monkeypatch):
    monkeypatch.setattr(checker, "find_gap", lambda *_, **__: None)
    (finding,) = findings(variant_of("y = x**2", "dx = 2*x*dy*(Abs(x - 7.5) > 1e-6)"))
    assert finding.verdict == "wrong"
    assert finding.counterexample.inputs["x"] == [[7.5]]
