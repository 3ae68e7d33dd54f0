"""A fault planted in the derivation is found, and no formula is proved on the strength of it."""

from dataclasses import replace

import pytest

from opsmith.derive import derive
from opsmith.spec import parse_spec
from opsmith.verify import checker, verify_spec, verify_variant
from support.formulas import RELU, SOFTMAX
from support.small_specs import spec_text, variant_of


@pytest.mark.parametrize(
    ("forward", "faulty"),
    [
        ("y = x**2", "dx = 2.0000000001*x*dy"),
        (RELU, "dx = dy*(x >= 0)"),
        ("y = Piecewise((0, Abs(x - 5) < 1e-7), (x, True))", "dx = dy"),
        (SOFTMAX, "dx = y*(dy - Mean(dy*y, col))"),
        ("y = Abs(x)", "dx = dy*sqrt(x)/sqrt(y)"),
    ],
)
def test_planted_fault(monkeypatch, forward, faulty):
    variant = variant_of(forward, faulty)
    broken = replace(derive(variant), backward=variant.documented[0].statements)
    monkeypatch.setattr(checker, "derive", lambda _: broken)
    formula, derivation = verify_variant(variant)
    assert derivation.is_derivation
    assert derivation.verdict == "wrong"
    assert formula.verdict in ("undecided", "wrong")


@pytest.mark.parametrize("forward", ["y = x*sigmoid(w*x)", "y = log(x - 12)", "r = MaxOver(Abs(x), col)"])
def test_spec_without_a_formula_is_checked(forward):
    findings = verify_spec(parse_spec(spec_text(forward)))
    assert findings
    assert all(f.is_derivation and f.verdict == "agrees" and f.passes(strict=True) for f in findings)


def test_root_of_zero_is_a_warning_unless_it_is_rewritten():
    text = spec_text("r = sqrt(Mean((x - Mean(x, col))**2, col))")
    assert [(own.verdict, own.warnings) for own in verify_spec(parse_spec(text))] == [("agrees", ())]
    (finding,) = verify_spec(parse_spec(text + "rewrite: false"))
    assert finding.verdict == "agrees"
    assert "NaN" in finding.warnings[0]
