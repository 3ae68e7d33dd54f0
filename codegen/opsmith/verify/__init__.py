"""Checks documented gradients against the derivation, and the derivation against the forward.

`symbolic` proves, `numeric` refutes, and `checker` weighs the two.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from opsmith.derive import backward_from, derive
from opsmith.errors import SpecError
from opsmith.spec.model import Documented, Spec, Statement, Variant
from opsmith.verify.findings import Finding

__all__ = ["TIME_LIMIT", "Finding", "kernel_backward", "verify_spec", "verify_variant"]

TIME_LIMIT = 20.0


def verify_spec(spec: Spec, *, time_limit: float = TIME_LIMIT) -> list[Finding]:
    return [
        finding for variant in spec.variants for finding in verify_variant(variant, time_limit=time_limit)
    ]


def verify_variant(
    variant: Variant, formulas: Sequence[Documented] | None = None, *, time_limit: float = TIME_LIMIT
) -> list[Finding]:
    """The findings on the formulas, by default the documented ones, and then those on the derivation."""
    # The planner imports this package, and seldom needs the checker.
    from opsmith.verify.checker import check_derivation, check_formula

    derivation = check_derivation(variant, time_limit)
    unconfirmed = {finding.gradient for finding in derivation if not finding.passes()}
    findings = []
    for formula in variant.documented if formulas is None else formulas:
        for finding in check_formula(variant, formula, time_limit):
            if finding.gradient in unconfirmed and finding.verdict in ("proved", "agrees"):
                reason = "it equals the derived gradient, which was not confirmed"
                finding = replace(finding, verdict="undecided", reason=reason)
            findings.append(finding)
    return findings + derivation


def kernel_backward(variant: Variant) -> tuple[Statement, ...]:
    """The derived backward, or the formula marked `use: true`, which must be proved."""
    chosen = next((formula for formula in variant.documented if formula.use), None)
    if chosen is None:
        return derive(variant).backward
    if finding := _unproved(variant, chosen):
        cause = f"`use: true` needs a proved formula, but {finding.gradient} is `{finding.verdict}`"
        raise SpecError(cause, chosen.location, "; ".join(finding.details()))
    return backward_from(variant, chosen)


@lru_cache(maxsize=64)
def _unproved(variant: Variant, formula: Documented) -> Finding | None:
    findings = verify_variant(variant, [formula])
    return next((f for f in findings if not f.is_derivation and f.verdict != "proved"), None)
