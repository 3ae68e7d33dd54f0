"""Decides whether inequalities can hold together, treating each monomial as an unknown of its own."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from opsmith.ir.signs import Signs
from opsmith.verify.budget import spend
from opsmith.verify.symbolic.poly import ONE, Poly, common_divisor, rank

Fact = tuple[Poly, Signs]
Inequality = tuple[Poly, bool]  # The polynomial is >= 0, or > 0 if the flag is set.

MAX_INEQUALITIES = 200


def may_hold(facts: Iterable[Fact]) -> bool:
    """False only if the facts contradict each other. This is Fourier-Motzkin elimination."""
    system = dict.fromkeys(inequality for fact in facts for inequality in _inequalities(*fact))
    while len(system) <= MAX_INEQUALITIES:
        spend(len(system))
        for poly, is_strict in system:
            if poly.is_number and (poly.constant < 0 or (is_strict and not poly)):
                return False
        sides = Counter((m, factor > 0) for poly, _ in system for m, factor in poly.terms.items() if m)
        if not sides:
            break
        # What is bounded on one side only can always be met.
        if free := {monomial for monomial, side in sides if (monomial, not side) not in sides}:
            system = {item: None for item in system if free.isdisjoint(item[0].terms)}
            continue
        unknown = min((m for m, _ in sides), key=lambda m: (sides[m, True] * sides[m, False], rank(m)))
        below = [item for item in system if item[0].terms.get(unknown, 0) > 0]
        above = [item for item in system if item[0].terms.get(unknown, 0) < 0]
        system = {item: None for item in system if unknown not in item[0].terms}
        for low, low_is_strict in below:
            for high, high_is_strict in above:
                combined = low.scaled(-high.terms[unknown]) + high.scaled(low.terms[unknown])
                system[_reduced(combined), low_is_strict or high_is_strict] = None
    return True


@lru_cache(maxsize=1 << 12)
def _inequalities(poly: Poly, signs: Signs) -> list[Inequality]:
    poly = _reduced(poly)
    sides = [side for side, excluded in ((poly, -1), (-poly, 1)) if excluded not in signs]
    if 0 not in signs and poly.is_integer:
        return [(side - ONE, False) for side in sides]
    return [(side, 0 not in signs) for side in sides]


def _reduced(poly: Poly) -> Poly:
    divisor = common_divisor(poly.terms.values())
    return poly if divisor in (0, 1) else poly.scaled(1 / divisor)
