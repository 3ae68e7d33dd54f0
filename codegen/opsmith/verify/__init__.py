"""Checks documented gradients against the derivation, and the derivation against the forward.

`symbolic` proves, `numeric` refutes, and `checker` weighs the two.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from opsmith.derive import vjp
from opsmith.errors import SpecError, SpecWarning
from opsmith.spec.model import Documented, Spec, Statement, Variant
from opsmith.verify.findings import Finding

__all__ = ["TIME_LIMIT", "Finding", "kernel_backward", "proved_formula", "verify_spec", "verify_variant"]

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


def proved_formula(variant: Variant) -> Documented | None:
    """The formula marked `use: true`, if there is one. It is an error if that is not proved."""
    chosen = variant.used_formula
    if chosen:
        texts = tuple((line.text, line.location) for line in (*variant.forward, *chosen.statements))
        _require_proof(variant, chosen, texts)
    return chosen


def kernel_backward(variant: Variant) -> tuple[Statement, ...]:
    return vjp(variant, proved_formula(variant)).forward


@lru_cache(maxsize=64)
def _require_proof(variant: Variant, formula: Documented, _texts: object) -> None:
    """The texts belong to the cache's key, for formulas that SymPy folds alike compare equal."""
    for finding in verify_variant(variant, [formula])[: len(formula.gradients)]:
        if finding.verdict != "proved":
            cause = f"`use: true` needs a proved formula, but {finding.gradient} is `{finding.verdict}`"
            raise SpecError(cause, formula.location, "; ".join(finding.details()))
        for warning in finding.warnings:
            subject = f"{finding.label} {finding.gradient} has `use: true`"
            warnings.warn(f"{formula.location}: warning: {subject}; {warning}", SpecWarning, stacklevel=1)
