"""The functions that jump, in terms of `floor`: an integer with floor(u) <= u < floor(u) + 1."""

from opsmith.ir.signs import NONNEGATIVE, NONPOSITIVE, NONZERO, POSITIVE, ZERO
from opsmith.verify.symbolic.case import Case
from opsmith.verify.symbolic.compare import has_sign
from opsmith.verify.symbolic.functions import power
from opsmith.verify.symbolic.poly import HALF, NOTHING, ONE, Kind, Poly
from opsmith.verify.symbolic.zero import canonical


def floor(case: Case, x: Poly) -> Poly:
    whole = _whole_terms(x)
    rest = x - whole
    if case.signs(rest) <= NONNEGATIVE and case.signs(ONE - rest) == POSITIVE:
        return whole
    earlier = [atom.argument for atom in case.atoms.of_kind(Kind.FLOOR)]
    rest = canonical(case, rest, earlier)
    if rest not in earlier and -rest - _whole_terms(-rest) in earlier:
        return whole - floor(case, -rest) - (NOTHING if is_whole(case, -rest) else ONE)
    atom = Poly.atom(case.atoms.make(Kind.FLOOR, rest))
    value = case.rewrite(atom) if atom.atoms[0] in case.solved else atom
    case.bounds.record(rest - value, NONNEGATIVE)
    case.bounds.record(value + ONE - rest, POSITIVE)
    return whole if case.signs(value) == ZERO else whole + value


def ceiling(case: Case, x: Poly) -> Poly:
    return -floor(case, -x)


def trunc(case: Case, x: Poly) -> Poly:
    return floor(case, x) if x.is_integer or has_sign(case, x, NONNEGATIVE) else ceiling(case, x)


def nearest(case: Case, x: Poly) -> Poly:
    if x and x.primitive()[0] < 0:
        return -nearest(case, -x)
    raised = x + Poly.number(HALF)
    up = floor(case, raised)
    return floor(case, up.scaled(HALF)).scaled(2) if is_whole(case, raised) else up


def floor_divide(case: Case, a: Poly, b: Poly) -> Poly:
    whole = floor(case, a * power(case, b, -1))
    # The bounds of the floor, multiplied through by the divisor.
    if len(side := case.signs(b)) == 1 and side <= NONZERO:
        case.bounds.record(a - b * whole, side | ZERO)
        case.bounds.record(b + b * whole - a, side)
    return whole


def remainder(case: Case, a: Poly, b: Poly) -> Poly:
    return a - b * floor_divide(case, a, b)


def is_whole(case: Case, x: Poly) -> bool:
    return case.holds(x - floor(case, x), NONPOSITIVE)


def _whole_terms(x: Poly) -> Poly:
    return Poly(
        {monomial: factor // 1 for monomial, factor in x.terms.items() if Poly({monomial: 1}).is_integer}
    )
