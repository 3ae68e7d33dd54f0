"""Settles a comparison, after undoing the monotone functions round it.

That is what makes a branch on an output the same case as the forward's branch on its input.
"""

from fractions import Fraction
from math import lcm

from opsmith.ir import signs
from opsmith.verify.symbolic.bounds import is_constant
from opsmith.verify.symbolic.case import Case
from opsmith.verify.symbolic.functions import exp, log
from opsmith.verify.symbolic.poly import ODD_AND_INCREASING, ONE, Kind, Poly, Rational

MAX_ROOT = 6


def has_sign(case: Case, poly: Poly, wanted: signs.Signs) -> bool:
    possible = case.signs(poly)
    if possible <= wanted or not possible & wanted:
        return possible <= wanted
    number, powers = _simplest_factors(case, poly)
    found = [signs.of_power(case.signs(base), power) for base, power in powers]
    possible &= signs.of_product([number, *found])
    if possible <= wanted or not possible & wanted:
        return possible <= wanted
    case.split(max((base for base, _ in powers), key=lambda base: _openness(case.signs(base))))


def _openness(possible: signs.Signs) -> tuple[bool, int]:
    return possible >= signs.NONZERO, len(possible)


def _simplest_factors(
    case: Case, poly: Poly, depth: int = 4
) -> tuple[signs.Signs, list[tuple[Poly, Rational]]]:
    """A sign, and powers whose product times that sign has the polynomial's sign."""
    factors = case.atoms.factors(poly)
    number, powers = signs.of_number(factors.number), []
    for base, power in factors.powers:
        is_plain = depth == 0 or power.denominator != 1 or len(case.signs(base)) == 1
        simpler = None if is_plain else _undone(case, base)
        if simpler is None:
            powers.append((base, power))
            continue
        inner_number, inner = _simplest_factors(case, simpler, depth - 1)
        number = signs.of_product([number, signs.of_power(inner_number, power)])
        powers += [(inner_base, inner_power * power) for inner_base, inner_power in inner]
    return number, powers


def _undone(case: Case, poly: Poly) -> Poly | None:
    """A polynomial of the same sign with one monotone function fewer."""
    if len(poly.terms) == 1:
        return poly.atoms[0].same_sign_as
    if len(poly.atoms) == 2 and poly.atoms[0].kind is poly.atoms[1].kind in ODD_AND_INCREASING:
        older, younger = poly.atoms
        for sign in (1, -1):
            if poly == Poly.atom(younger) + Poly.atom(older).scaled(sign):
                return younger.argument + older.argument.scaled(sign)
    varying = [monomial for monomial in poly.terms if not is_constant(Poly({monomial: 1}))]
    logs = [m for m in varying if len(m) == 1 and m[0][0].kind is Kind.LOG and m[0][1] == 1]
    if logs and (logs == varying or any(len(monomial[0][0].argument.terms) > 1 for monomial in logs)):
        return exp(case, poly.scaled(1 / abs(Fraction(poly.terms[logs[0]])))) - ONE
    high = Poly({monomial: factor for monomial, factor in poly.terms.items() if factor > 0})
    if len(varying) == 1:
        term = Poly({varying[0]: poly.terms[varying[0]]})
        high = term if poly.terms[varying[0]] > 0 else poly - term
    low = high - poly
    if not high or not low:
        return None
    sides = case.signs(high) | case.signs(low)
    atoms = [(atom, power) for monomial in varying for atom, power in monomial]
    exponentials = [atom for atom, _ in atoms if atom.kind is Kind.EXP]
    if exponentials and sides == signs.POSITIVE:
        for first, second in ((high, low), (low, high)):
            if len(first.terms) == 1 and (len(second.terms) == 1 or is_constant(second)):
                return log(case, high) - log(case, low)
    root = lcm(*(power.denominator for atom, power in atoms if atom.kind is not Kind.EXP))
    if len(poly.terms) == 2 and 1 < root <= MAX_ROOT and sides <= signs.NONNEGATIVE:
        return high**root - low**root
    return None
