"""Reaches a verdict from the prover's and the search's results.

The search runs on every formula, so no fault of the prover can yield `proved` against a counterexample.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from sympy import S

from opsmith.derive import derive
from opsmith.ir.functions import Cast
from opsmith.ir.printing import to_text
from opsmith.spec.interop import to_sympy
from opsmith.spec.model import Documented, Variant, gradient_name
from opsmith.verify.budget import OutOfTime, limited
from opsmith.verify.counterexample import counterexample, outcome, place
from opsmith.verify.diagnosis import params_that_hold, rounded_constants, short_difference
from opsmith.verify.findings import DERIVATION, Finding
from opsmith.verify.floats.failures import Failure, formula_failures
from opsmith.verify.floats.tape import quantises
from opsmith.verify.numeric.comparison import Comparison, Mismatch, MismatchKind
from opsmith.verify.numeric.points import Space
from opsmith.verify.numeric.search import Search
from opsmith.verify.numeric.shrink import shrink
from opsmith.verify.program import DERIVED, Program
from opsmith.verify.symbolic.prover import TOO_LARGE, Gap, find_gap

MIN_POINTS = 8
_NO_POINTS = "too few inputs were found at which the forward has a value"
_CASTS = "the proof takes each cast to a float type as the identity"
_MISMATCH_WARNINGS = {
    MismatchKind.AT_KINK: "differs only at a kink",
    MismatchKind.SINGULAR: "right as algebra, but gives NaN",
}


def check_derivation(variant: Variant, time_limit: float) -> list[Finding]:
    """Compare each derived gradient with numeric differentiation of the forward."""
    comparison = Comparison(Space(Program.of(variant, derive(variant).backward)), DERIVED)
    search = Search(comparison, [gradient_name(name) for name in variant.wrt])
    findings, shortfall = [], ""
    with limited(seconds=time_limit):
        try:
            search.at_random()
            search.on_boundaries()
        except OutOfTime:
            shortfall = _timed_out(time_limit)
        shortfall = shortfall or (_NO_POINTS if search.tried < MIN_POINTS else "")
        for gradient, found in search.found.items():
            finding = replace(_undecided(variant, gradient, DERIVATION, shortfall), is_derivation=True)
            if mismatch := search.refutation(gradient) or found.get(MismatchKind.AT_KINK):
                finding = _refuted(finding, comparison, shrink(comparison, mismatch))
            elif not shortfall:
                finding = replace(finding, verdict="agrees", warnings=tuple(_warnings(search, gradient)))
            findings.append(finding)
    return findings


def check_formula(variant: Variant, formula: Documented, time_limit: float) -> list[Finding]:
    """The verdicts take the derivation for right; `check_derivation` is what tests that."""
    program = Program.of(variant, derive(variant).backward, formula.statements)
    search = Search(Comparison(Space(program)), formula.gradients)
    undecided = (
        _undecided(variant, name, formula.source, _timed_out(time_limit)) for name in formula.gradients
    )
    findings = {finding.gradient: replace(finding, location=formula.location) for finding in undecided}
    with limited(seconds=time_limit):
        with suppress(OutOfTime):
            gaps = _investigate(search)
            failures = formula_failures(search.comparison.space, formula, list(gaps)) if gaps else []
            for gradient, gap in gaps.items():
                findings[gradient] = _unrefuted(findings[gradient], search, gap, failures, formula)
        for gradient in formula.gradients:
            if mismatch := search.refutation(gradient):
                smallest = shrink(search.comparison, mismatch)
                findings[gradient] = _diagnosed(findings[gradient], search, smallest, formula)
    # One wrong gradient is enough to bear out `expect: wrong`.
    expected = {name for name, finding in findings.items() if finding.verdict == "wrong"} or set(findings)
    return [
        replace(f, expected_wrong=formula.expect_wrong and f.gradient in expected) for f in findings.values()
    ]


def _investigate(search: Search) -> dict[str, Gap | None]:
    """The gradients that were not refuted, each with the gap in its proof."""
    search.at_random()
    gaps = {gradient: find_gap(search.comparison.program, gradient) for gradient in search.unrefuted}
    search.on_boundaries()
    if any(gaps[gradient] for gradient in search.unrefuted):
        search.at_random(is_thorough=True)
        search.on_boundaries(is_thorough=True)
    return {gradient: gaps[gradient] for gradient in search.unrefuted}


def _unrefuted(
    finding: Finding, search: Search, gap: Gap | None, failures: Sequence[Failure], formula: Documented
) -> Finding:
    if search.tried < MIN_POINTS:
        return replace(finding, reason=_NO_POINTS)
    gradient, program = finding.gradient, search.comparison.program
    warnings = _warnings(search, gradient) + _float_warnings(search, gradient, failures)
    is_at_kink = MismatchKind.AT_KINK in search.found[gradient]
    if gap is None and not is_at_kink:
        if program.admitted != S.One and find_gap(program, gradient, with_any_labels=True):
            warnings.append(f"proved for labels that are valid: {to_text(program.admitted)}")
        reason = _CASTS if _has_float_cast(program, formula) else ""
        return replace(finding, verdict="proved", reason=reason, warnings=tuple(warnings))
    reason = f"equal at {search.tried} points, but not proved: {gap.reason}" if gap else ""
    if gap and gap is not TOO_LARGE and find_gap(program, gradient, with_kinks=False) is None:
        reason = "proved except on the boundaries between branches"
        if not is_at_kink:
            warnings.append(f"may differ at a kink or another boundary{_where(gap)}")
    return replace(finding, verdict="agrees", reason=reason, warnings=tuple(warnings))


def _has_float_cast(program: Program, formula: Documented) -> bool:
    """A store to an 8-bit float counts as one."""
    lines = (*program.variant.forward, *formula.statements)
    return any(line.expr.has(Cast) or (line.is_float and quantises(line.dtype)) for line in lines)


def _diagnosed(finding: Finding, search: Search, mismatch: Mismatch, formula: Documented) -> Finding:
    finding = _refuted(finding, search.comparison, mismatch)
    with suppress(OutOfTime):
        if gap := short_difference(search.comparison.program, mismatch.gradient):
            reason = f"formula - gradient = {to_text(gap.difference)}{_where(gap)}"
            finding = replace(finding, difference=to_sympy(gap.difference), reason=reason)
        if constants := rounded_constants(search, mismatch, formula):
            warning = f"wrong only by a rounded constant: write {' and '.join(constants)} exactly"
            finding = replace(finding, warnings=(warning,))
        if conditions := params_that_hold(search, mismatch):
            warning = f"wrong only for some params: it holds if {', or if '.join(conditions)}"
            finding = replace(finding, holds_for=tuple(conditions), warnings=(*finding.warnings, warning))
    return finding


def _refuted(finding: Finding, comparison: Comparison, mismatch: Mismatch) -> Finding:
    example = counterexample(comparison.space, mismatch)
    return replace(finding, verdict="wrong", counterexample=example, reason="")


def _warnings(search: Search, gradient: str) -> list[str]:
    found = search.found[gradient]
    return [
        _warning(title, search.comparison.space, shrink(search.comparison, found[kind]))
        for kind, title in _MISMATCH_WARNINGS.items()
        if kind in found
    ]


def _float_warnings(search: Search, gradient: str, failures: Sequence[Failure]) -> list[str]:
    is_singular = MismatchKind.SINGULAR in search.found[gradient]
    return [
        f"right as algebra, but {failure.text}"
        for failure in failures
        if failure.name == gradient and (failure.is_number or not is_singular)
    ]


def _warning(title: str, space: Space, mismatch: Mismatch) -> str:
    return f"{title}: at {place(space, mismatch.point)}, {outcome(space, mismatch)}"


def _where(gap: Gap) -> str:
    return f", where {' and '.join(map(to_text, gap.where))}" if gap.where else ""


def _undecided(variant: Variant, gradient: str, source: str, reason: str) -> Finding:
    subject = variant.op, dict(variant.choices), variant.label, gradient, source
    return Finding(*subject, "undecided", reason=reason, location=variant.location)


def _timed_out(time_limit: float) -> str:
    return f"the time limit of {time_limit:g} s ran out"
