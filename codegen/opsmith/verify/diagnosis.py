"""Says more about a wrong formula: by how much it is off, and whether params or rounding are to blame."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate, chain, islice
from math import gcd

from mpmath.libmp import mpf_abs
from sympy import Expr, Rational, Symbol, count_ops

from opsmith.ir.expr import Equal, Less, LessEqual, Negation, unevaluated
from opsmith.ir.printing import to_text
from opsmith.spec.model import Documented
from opsmith.verify.counterexample import number_text
from opsmith.verify.numeric.arithmetic import Arithmetic, is_finite, is_larger, to_float
from opsmith.verify.numeric.boundaries import Coordinate
from opsmith.verify.numeric.comparison import Comparison, Mismatch
from opsmith.verify.numeric.points import Space
from opsmith.verify.numeric.search import Search
from opsmith.verify.program import Program
from opsmith.verify.symbolic.prover import Gap, find_gap

DIAGNOSIS_STEPS = 20_000
MAX_DIFFERENCE_LENGTH = 110
MAX_CUTS = 5
ROUNDING_POINTS = 12
_DECIMAL = re.compile(r"(?<![\w.])(?:\d*\.\d+(?:[eE][-+]?\d+)?|\d+[eE]-\d+)")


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


def rounded_constants(search: Search, mismatch: Mismatch, formula: Documented) -> list[str]:
    """The fewest decimals that, changed in their last digit, move the formula by more than it is ever off."""
    comparison, math = search.comparison, Arithmetic(search.comparison.bits)
    written = _DECIMAL.findall(
        " ".join(line.text for line in (*comparison.program.variant.forward, *formula.statements))
    )
    digits = {text: len(Decimal(text).normalize().as_tuple().digits) for text in written}
    longest_first = sorted((text for text in digits if digits[text] > 2), key=lambda text: -digits[text])
    changed = [
        Comparison(Space(_with_last_digit_changed(comparison.program, text))) for text in longest_first
    ]
    if not changed:
        return []
    drawn = islice(comparison.space.random_points(seed=3), ROUNDING_POINTS)
    needed = 0
    for point in chain(
        [mismatch.point], drawn, search.boundaries.points(mismatch.point, starts=1, is_thorough=False)
    ):
        if not any(found.refutes for found in comparison.mismatches(point, [mismatch.gradient]) or ()):
            continue
        error, *others = (
            own.residual(own.evaluation(point), mismatch.gradient) for own in (comparison, *changed)
        )
        reaches = accumulate((mpf_abs(math.subtract(other, error)) for other in others), math.add)
        enough = [
            count for count, reach in enumerate(reaches, 1) if is_finite(reach) and is_larger(reach, error)
        ]
        if not enough:
            return []
        needed = max(needed, enough[0])
    return longest_first[:needed]


def _with_last_digit_changed(program: Program, text: str) -> Program:
    """Also in the numbers that it was multiplied into. The digits of a printed float count as its type's."""
    _, digits, _ = Decimal(text).normalize().as_tuple()
    whole = int("".join(map(str, digits)))
    is_float32 = len(digits) <= 9 or to_float(Arithmetic(24).number(Fraction(text))) == float(text)
    change = 1 + max(Rational(1, whole), Rational(1, 2**24 if is_float32 else 2**52))
    core = whole // gcd(whole, 10**100)
    numbers = {number for expr in program.definitions.values() for number in expr.atoms(Rational)}
    values = {n: n * change ** ((n.p % core == 0) - (n.q % core == 0)) for n in numbers if core > 10}
    return replace(
        program, definitions={name: unevaluated(e, values) for name, e in program.definitions.items()}
    )


def params_that_hold(search: Search, mismatch: Mismatch) -> list[str]:
    """For each param, the widest condition on it alone under which the formula is proved, kinks apart."""
    program, found = search.comparison.program, []
    for name in search.comparison.space.params:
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
    default = search.comparison.program.params[name].default
    roots = search.boundaries.roots(mismatch.point, Coordinate(name))
    round_roots = [root for root in roots if root.denominator < 10**12]
    cuts = list(dict.fromkeys([Fraction(0), Fraction(1), Fraction(str(float(default or 0))), *round_roots]))
    cuts = cuts[:MAX_CUTS]
    steps = (-2, -1, Fraction(-1, 7), 0, Fraction(1, 7), 1, 2)
    is_right = {}
    for value in {mismatch.point.values[name][0], *(cut + step for cut in cuts for step in steps)}:
        point = search.comparison.space.changed(mismatch.point, name, (value,))
        found = search.comparison.mismatches(point, [mismatch.gradient]) if point else None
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
