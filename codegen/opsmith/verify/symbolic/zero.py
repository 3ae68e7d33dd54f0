"""Shows that a polynomial is zero. A `False` means only that it could not be shown."""

from collections.abc import Iterable
from functools import partial

from opsmith.ir.expr import Axes
from opsmith.ir.signs import ZERO
from opsmith.verify.symbolic.case import Case, Undefined, explore
from opsmith.verify.symbolic.factors import clear_denominators
from opsmith.verify.symbolic.poly import Atom, Kind, Monomial, Poly, monomial_of

MAX_COMPARED = 24


def is_zero(case: Case, poly: Poly, *, where_claimed: bool = False) -> bool:
    """With `where_claimed`, terms of a sum that the case excludes may be anything."""
    numerator, _ = clear_denominators(poly)
    if not numerator or (where_claimed and case.signs(numerator) == ZERO):
        return True
    sums = [atom for atom in numerator.atoms if atom.kind is Kind.SUM]
    candidates = [atom for atom in sums if where_claimed or has_many_forms(atom.argument)]
    choices = dict.fromkeys(atom.bound for atom in sorted(candidates, key=lambda a: -len(a.bound)))
    return any(_sums_cancel(case, numerator, axes, where_claimed) for axes in choices)


def has_many_forms(poly: Poly) -> bool:
    """Whether an equal polynomial could have other terms."""
    return any(
        atom.kind is Kind.INDICATOR or (atom.kind is Kind.BASE and not atom.argument.is_number)
        for atom in poly.deep_atoms
    )


def canonical(case: Case, poly: Poly, earlier: Iterable[Poly]) -> Poly:
    """An earlier polynomial that equals this one, so that a function of both is one atom; else itself."""
    others = list(earlier)
    if poly in others:
        return poly
    others = [other for other in others if other.deep_atoms.isdisjoint(case.solved)]
    is_open = has_many_forms(poly)
    for other in others[-MAX_COMPARED:]:
        is_candidate = other.axes == poly.axes and (is_open or has_many_forms(other))
        if is_candidate and _variables(other) == _variables(poly) and is_zero(case, poly - other):
            return other
    return poly


def _variables(poly: Poly) -> set[Atom]:
    return {atom for atom in poly.deep_atoms if atom.kind is Kind.VARIABLE and not atom.is_integer}


def _sums_cancel(case: Case, poly: Poly, axes: Axes, where_claimed: bool) -> bool:
    """Write the polynomial as means over the axes, and show that each of their terms is zero."""
    bodies: dict[Monomial, list[Poly]] = {}
    for monomial, factor in poly.terms.items():
        # What varies along the axes outside of a sum belongs to one index, and cannot move inside.
        outside = tuple(item for item in monomial if item[0].axes & axes)
        movable = tuple(item for item in monomial if not item[0].axes & axes)
        bodies.setdefault(outside, []).append(_as_body(case, movable, axes).scaled(factor))

    if not any(_openable(monomial, axes) for monomial in poly.terms):
        return False
    return all(
        result
        for terms in bodies.values()
        for _, result in explore(case.without(axes), partial(_vanishes, Poly.total(terms), where_claimed))
    )


def _vanishes(body: Poly, where_claimed: bool, case: Case) -> bool:
    try:
        body = case.rewrite(body)
        if is_zero(case, body, where_claimed=where_claimed):
            return True
        # Rewriting misses a pole whose equation, such as w * x = 1, was not solved.
        divisors = (atom for monomial in body.terms for atom, power in monomial if power < 0)
        if any(case.signs(Poly.atom(atom)) == ZERO for atom in divisors):
            raise Undefined
    except Undefined:
        if case.is_null_set:
            return True
    return where_claimed and case.excludes(case)


def _openable(monomial: Monomial, axes: Axes) -> list[Atom]:
    return [
        atom
        for atom, power in monomial
        if atom.kind is Kind.SUM and atom.bound <= axes and not atom.axes & axes and power >= 1
    ]


def _as_body(case: Case, monomial: Monomial, axes: Axes) -> Poly:
    """A body whose mean over the axes is the monomial."""
    sums = _openable(monomial, axes)
    if not sums:
        return Poly({monomial: 1})
    opened = max(sums, key=lambda atom: (atom.is_upstream, has_many_forms(atom.argument), atom.serial))
    rest = Poly({monomial_of([*monomial, (opened, -1)]): 1})
    return Poly.product([rest, opened.argument, *(case.atoms.sizes[a] for a in sorted(opened.bound))])
