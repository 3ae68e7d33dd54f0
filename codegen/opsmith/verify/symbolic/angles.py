"""Sines and cosines, written out by the addition theorems in terms of the smallest angles that occur."""

from fractions import Fraction

import sympy

from opsmith.verify.symbolic.case import Case
from opsmith.verify.symbolic.poly import NOTHING, ONE, Kind, Monomial, Poly, Rational, common_divisor

Rotation = tuple[Poly, Poly]  # A cosine and a sine.
MAX_MULTIPLE = 12


def cos_and_sin(case: Case, angle: Poly) -> Rotation:
    result = (ONE, NOTHING)
    for monomial, factor in angle.terms.items():
        (cos, sin), count = _unit(case, monomial, factor if factor > 0 else -factor)
        for _ in range(count):
            result = _composed(result, (cos, sin if factor > 0 else -sin))
    return result


def _unit(case: Case, monomial: Monomial, factor: Rational) -> tuple[Rotation, int]:
    """A rotation, and how many times it goes into `factor * monomial`."""
    is_pi = len(monomial) == 1 and monomial[0][0].label is sympy.pi and monomial[0][1] == 1
    if is_pi and (2 * factor).denominator == 1:
        return (NOTHING, ONE), int(2 * factor) % 4
    unit = Fraction(factor)
    for atom in case.atoms.of_kind(Kind.COS):
        if monomial in atom.argument.terms:
            earlier = atom.argument.terms[monomial]
            shared = common_divisor([unit, earlier])
            if max(factor, earlier) / shared <= MAX_MULTIPLE:
                unit = shared
    angle = Poly({monomial: unit})
    cos, sin = (Poly.atom(case.atoms.make(kind, angle)) for kind in (Kind.COS, Kind.SIN))
    return (cos, sin), int(factor / unit)


def _composed(first: Rotation, second: Rotation) -> Rotation:
    return first[0] * second[0] - first[1] * second[1], first[1] * second[0] + first[0] * second[1]
