"""Says more about a wrong formula: by how much it is off, and for which params it is right."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from sympy import Expr, Rational, Symbol, count_ops

from opsmith.ir.expr import Equal, Less, LessEqual, Negation
from opsmith.ir.printing import to_text
from opsmith.verify.numeric.boundaries import Coordinate
from opsmith.verify.numeric.judge import Mismatch
from opsmith.verify.numeric.search import Search
from opsmith.verify.program import Program
from opsmith.verify.symbolic.prover import Gap, find_gap
from opsmith.verify.wording import number_text

DIAGNOSIS_STEPS = 20_000
MAX_DIFFERENCE_LENGTH = 110
MAX_CUTS = 5


def short_difference(program: Program, gradient: str) -> Gap | None:
    """In terms of the inputs, or of the forward's results if that is shorter."""
    expanded = find_gap(program, gradient, steps=DIAGNOSIS_STEPS)
    results = {tensor.name for tensor in (*program.variant.outputs, *program.variant.saved)}
    kept = {name: expr for name, expr in program.definitions.items() if name not in results}
    gaps = [expanded, find_gap(replace(program, definitions=kept), gradient, steps=DIAGNOSIS_STEPS)]
    # With the results as unknowns there may be cases that cannot occur, so only one without cases counts.
    usable = [
        gap for gap in gaps if gap and gap.difference is not None and (gap is expanded or not gap.where)
    ]
    short = [gap for gap in usable if len(to_text(gap.difference)) <= MAX_DIFFERENCE_LENGTH]
    return min(short, key=lambda gap: count_ops(gap.difference), default=None)


def params_that_hold(search: Search, mismatch: Mismatch) -> list[str]:
    """For each param, the widest condition on it alone under which the formula is proved, kinks apart."""
    program, found = search.judge.program, []
    for name in search.judge.space.params:
        for text, condition in _plausible_conditions(search, mismatch, name):
            gap = find_gap(
                program, mismatch.gradient, given=condition, with_kinks=False, steps=DIAGNOSIS_STEPS
            )
            if gap is None:
                found.append(text)
                break
    return found


def _plausible_conditions(search: Search, mismatch: Mismatch, name: str) -> Iterator[tuple[str, Expr]]:
    """Conditions under which the counterexample is gone, wherever in them the param is put."""
    default = search.judge.program.params[name].default
    roots = search.boundaries.roots(mismatch.point, Coordinate(name))
    round_roots = [root for root in roots if root.denominator < 10**12]
    cuts = list(dict.fromkeys([Fraction(0), Fraction(1), Fraction(str(float(default or 0))), *round_roots]))
    cuts = cuts[:MAX_CUTS]
    steps = (-2, -1, Fraction(-1, 7), 0, Fraction(1, 7), 1, 2)
    is_right = {}
    for value in {mismatch.point.values[name][0], *(cut + step for cut in cuts for step in steps)}:
        point = search.judge.space.changed(mismatch.point, name, (value,))
        found = search.judge.mismatches(point, [mismatch.gradient]) if point else None
        if found is not None:
            is_right[value] = not any(other.refutes for other in found)
    candidates = []
    for cut in cuts:
        param, bound = Symbol(name), Rational(cut)
        for operator, sides, condition in (
            ("==", {0}, Equal(param, bound)),
            (">=", {0, 1}, LessEqual(bound, param)),
            ("<=", {0, -1}, LessEqual(param, bound)),
            (">", {1}, Less(bound, param)),
            ("<", {-1}, Less(param, bound)),
            ("!=", {1, -1}, Negation(Equal(param, bound))),
        ):
            inside = [right for value, right in is_right.items() if (value > cut) - (value < cut) in sides]
            if inside and all(inside):
                candidates.append((len(inside), f"{name} {operator} {number_text(cut)}", condition))
    return (candidate[1:] for candidate in sorted(candidates, key=lambda candidate: -candidate[0]))
