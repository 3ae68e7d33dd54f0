"""Checks documented gradients against the derivation, and the derivation against the forward.

`symbolic` proves, `numeric` refutes, and `checker` weighs the two. `floats` finds where rounding spoils
what is right in real numbers.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from opsmith.derive import derive, vjp
from opsmith.errors import Location, SpecError, warn
from opsmith.spec.model import Documented, Spec, Statement, Variant, wording_of
from opsmith.verify.findings import FORWARD, Finding

__all__ = [
    "TIME_LIMIT",
    "Finding",
    "kernel_backward",
    "proved_formula",
    "show_warnings",
    "verify_forward",
    "verify_spec",
    "verify_variant",
    "warnings_on",
]

TIME_LIMIT = 20.0


def verify_spec(spec: Spec, *, time_limit: float = TIME_LIMIT) -> list[Finding]:
    return [
        finding for variant in spec.variants for finding in verify_variant(variant, time_limit=time_limit)
    ]


def verify_variant(
    variant: Variant, formulas: Sequence[Documented] | None = None, *, time_limit: float = TIME_LIMIT
) -> list[Finding]:
    """The findings on the formulas, by default the documented ones, and then those on the derivation."""
    formulas = variant.documented if formulas is None else formulas
    findings = _against_derivation(variant, formulas, time_limit)
    if not any(map(_may_be_proved, findings)) or not (written := _as_written(variant)):
        return findings
    # A stable form may be harder on the prover than the author's, whose derivation is as much the gradient.
    second = _against_derivation(written, formulas, time_limit)
    unconfirmed = {own.gradient for own in findings if own.is_derivation and not own.passes()}
    for index, (own, other) in enumerate(zip(findings, second, strict=True)):
        if _may_be_proved(own) and other.verdict == "proved" and own.gradient not in unconfirmed:
            example = [", ".join(own.counterexample.describe())] if own.counterexample else []
            warnings = [f"right as algebra, but gives NaN: {text}" for text in example] or own.warnings
            findings[index] = replace(other, warnings=tuple(dict.fromkeys((*warnings, *other.warnings))))
    return findings


def _may_be_proved(finding: Finding) -> bool:
    """A NaN counts against no formula where the chain rule gives one too, as it does for a norm of 0."""
    if finding.verdict == "wrong":
        example = finding.counterexample
        return not finding.is_derivation and example is not None and example.found is None
    return not finding.is_derivation and finding.verdict != "proved"


def _as_written(variant: Variant) -> Variant | None:
    """The variant without rewriting, if that has another backward."""
    written = replace(variant, rewrite=False)
    with suppress(SpecError):
        if derive(written).backward != derive(variant).backward:
            return written
    return None


def _against_derivation(variant: Variant, formulas: Sequence[Documented], time_limit: float) -> list[Finding]:
    # The planner imports this package, and seldom needs the checker.
    from opsmith.verify.checker import check_derivation, check_formula

    derivation = check_derivation(variant, time_limit)
    unconfirmed = {finding.gradient for finding in derivation if not finding.passes()}
    findings = []
    for formula in formulas:
        for finding in check_formula(variant, formula, time_limit):
            if finding.gradient in unconfirmed and finding.verdict in ("proved", "agrees"):
                reason = "it equals the derived gradient, which was not confirmed"
                finding = replace(finding, verdict="undecided", reason=reason)
            findings.append(finding)
    return findings + derivation


def verify_forward(variant: Variant) -> list[Finding]:
    """A finding if the generated arithmetic of the forward or of the backward has float warnings."""
    from opsmith.verify.floats.failures import kernel_failures

    failures = kernel_failures(variant)
    if not failures:
        return []
    names = ", ".join(dict.fromkeys(failure.name for failure in failures))
    subject = variant.op, dict(variant.choices), variant.label, names, FORWARD
    warnings = tuple(f"{failure.describe()}, at {failure.location}" for failure in failures)
    return [Finding(*subject, "agrees", warnings=warnings, is_forward=True, location=failures[0].location)]


def warnings_on(spec: Spec) -> list[tuple[Location, str]]:
    """What whoever generates the op is told: about a formula marked `use: true`, and about floats."""
    from opsmith.verify.floats.failures import kernel_failures

    found = []
    for variant in spec.variants:
        warned = [finding for finding in _used_formula_findings(variant) if finding.warnings]
        for finding in warned:
            subject = f"{finding.label} {finding.gradient} has `use: true`"
            found += [(finding.location or variant.location, f"{subject}; {w}") for w in finding.warnings]
        found += [
            (failure.location, f"{variant.label} {failure.describe()}")
            for failure in kernel_failures(variant)
            if all(failure.name != finding.gradient for finding in warned)
        ]
    return found


def show_warnings(specs: Sequence[Spec]) -> None:
    for spec in specs:
        for location, text in warnings_on(spec):
            warn(location, text)


def proved_formula(variant: Variant) -> Documented | None:
    """The formula marked `use: true`, if there is one. It is an error if that is not proved."""
    _used_formula_findings(variant)
    return variant.used_formula


def kernel_backward(variant: Variant) -> tuple[Statement, ...]:
    return vjp(variant, proved_formula(variant)).forward


def _used_formula_findings(variant: Variant) -> list[Finding]:
    if not (chosen := variant.used_formula):
        return []
    return _require_proof(variant, chosen, wording_of(variant.forward + chosen.statements))


@lru_cache(maxsize=64)
def _require_proof(variant: Variant, formula: Documented, _texts: object) -> list[Finding]:
    """The texts belong to the cache's key, for formulas that SymPy folds alike compare equal."""
    findings = verify_variant(variant, [formula])[: len(formula.gradients)]
    for finding in findings:
        if finding.verdict != "proved":
            cause = f"`use: true` needs a proved formula, but {finding.gradient} is `{finding.verdict}`"
            raise SpecError(cause, formula.location, "; ".join(finding.details()))
    return findings
