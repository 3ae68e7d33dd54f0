"""Gradients that shift, scan, gather and rank: the right ones are proved, and the wrong ones refuted."""

import pytest

from opsmith.verify import verify_variant
from support.indexed_specs import SAMPLES

every_sample = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("pooling" in name)) for name in SAMPLES]
)


def verdicts(name, formulas):
    findings = verify_variant(SAMPLES[name].variant(*formulas), time_limit=600)
    assert all(finding.passes() for finding in findings if finding.is_derivation)
    return [finding.verdict for finding in findings if not finding.is_derivation]


@every_sample
def test_right_formulas_are_proved(name):
    assert set(verdicts(name, SAMPLES[name].right)) == {"proved"}


@every_sample
def test_wrong_formulas_are_refuted(name):
    for formula in SAMPLES[name].wrong:
        assert "wrong" in verdicts(name, [formula]), formula
