"""Sums, maxima and products along axes.

A sum is linear: it becomes one atom for each monomial of its body, less all that does not vary along it.
Inside it, a branch that depends on the index becomes an indicator.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from opsmith.ir.expr import Axes
from opsmith.ir.signs import ANY, NONNEGATIVE, NONZERO, POSITIVE, ZERO, Signs
from opsmith.verify.symbolic.bounds import Impossible
from opsmith.verify.symbolic.case import Case, Split, branches
from opsmith.verify.symbolic.compare import has_sign
from opsmith.verify.symbolic.poly import HALF, NOTHING, ONE, Atom, Kind, Monomial, Poly, monomial_of
from opsmith.verify.symbolic.zero import canonical

# It gives None in a case in which its value does not matter.
Body = Callable[[Case], Poly | None]


def sum_over(case: Case, axes: Axes, body: Body) -> Poly:
    """`case` must assume nothing that varies along the axes."""
    return _summed(case, _in_every_case(case, axes, body) or NOTHING, axes)


def max_over(case: Case, axes: Axes, body: Body) -> Poly:
    whole = _in_every_case(case, axes, body) or NOTHING
    varying = Poly({m: factor for m, factor in whole.terms.items() if any(a.axes & axes for a, _ in m)})
    if not varying:
        return whole
    scale, axes = abs(varying.primitive()[0]), axes & varying.axes
    earlier = (atom.argument for atom in case.atoms.of_kind(Kind.MAX) if atom.bound == axes)
    largest = case.atoms.make(Kind.MAX, canonical(case, varying.scaled(1 / scale), earlier), axes)
    return whole - varying + Poly.atom(largest).scaled(scale)


def product_over(case: Case, axes: Axes, body: Body) -> Poly:
    """One atom for each factor of the body. A divisor or a root may have a value only in the whole."""
    whole = _in_every_case(case, axes, body) or NOTHING
    if not axes:
        return whole
    if not whole or _count_of_zeros(case, axes, whole) == POSITIVE:
        return NOTHING
    for test in whole.atoms:
        is_equality = test.kind is Kind.INDICATOR and test.accepted in (ZERO, NONZERO)
        if is_equality and _count_of_zeros(case, axes, test.argument) == ZERO:
            parts = whole.by_power(test)
            whole = parts.get(0, NOTHING) + parts.get(1, NOTHING).scaled(test.accepted == NONZERO)
    factors = case.atoms.factors(whole)
    is_plain = all(count > 0 and count.denominator == 1 for _, count in factors.powers)
    powers = [(Poly.number(factors.number), 1), *factors.powers] if is_plain else [(whole, 1)]
    earlier = [atom.argument for atom in case.atoms.of_kind(Kind.PRODUCT) if atom.bound == axes]
    return Poly.product(
        Poly.atom(case.atoms.make(Kind.PRODUCT, canonical(case, part, earlier), axes), count)
        for part, count in powers
        if part != ONE
    )


def sequence_over(case: Case, axes: Axes, body: Body) -> Poly:
    whole = _in_every_case(case, axes, body) or NOTHING
    earlier = [atom.argument for atom in case.atoms.of_kind(Kind.SEQUENCE) if atom.bound == axes]
    return Poly.atom(case.atoms.make(Kind.SEQUENCE, canonical(case, whole, earlier), axes))


def _count_of_zeros(case: Case, axes: Axes, value: Poly) -> Signs:
    """Its signs. They are known only where a formula branches on that count."""

    def is_zero(inner: Case) -> Poly:
        return ONE if has_sign(inner, inner.rewrite(value), ZERO) else NOTHING

    return case.signs(case.rewrite(sum_over(case, axes, is_zero)))


def _larger(case: Case, a: Poly, b: Poly) -> Poly:
    return b if has_sign(case, b - a, POSITIVE) else a


class Reduction(NamedTuple):
    over: Callable[[Case, Axes, Body], Poly]
    of_two: Callable[[Case, Poly, Poly], Poly]


REDUCTIONS: dict[object, Reduction] = {
    Kind.SUM.value: Reduction(sum_over, lambda _, a, b: a + b),
    Kind.MAX.value: Reduction(max_over, _larger),
    Kind.PRODUCT.value: Reduction(product_over, lambda _, a, b: a * b),
}


def selected_term(case: Case, atom: Atom) -> Poly | None:
    """The one term of a sum with a one-hot factor, where the case puts the present index on that term.

    Likewise 0 for a product whose present factor is 0.
    """
    if atom.kind is Kind.PRODUCT and not atom.argument.contains(Kind.INDICATOR):
        return None if case.rewrite(atom.argument) else NOTHING
    if atom.kind is not Kind.SUM:
        return None
    (monomial,) = atom.argument.terms
    for factor, _ in monomial:
        if _selected_index(case, factor, atom.bound) is not None and not case.rewrite(factor.argument):
            return case.rewrite(atom.argument)
    return None


def _in_every_case(case: Case, axes: Axes, body: Body) -> Poly | None:
    try:
        return body(case)
    except Impossible:
        return None
    except Split as split:
        if not split.poly.axes & axes:
            raise
        needed = split.poly
    found = {sign: _in_every_case(child, axes, body) for sign, child in branches(case, needed)}
    values = {sign: value for sign, value in found.items() if value is not None}
    if not values:
        return None
    signs_of_terms: dict[tuple[Monomial, object], set[int]] = {}
    for sign, value in values.items():
        for term in value.terms.items():
            signs_of_terms.setdefault(term, set()).add(sign)
    results = []
    for sign, value in values.items():
        for monomial, factor in value.terms.items():
            accepted = frozenset(signs_of_terms[monomial, factor])
            if sign != min(accepted):
                continue
            result = Poly({monomial: factor})
            if len(accepted) < len(values):
                result *= Poly.atom(case.atoms.make(Kind.INDICATOR, needed, accepted=accepted))
            results.append(result)
    return Poly.total(results)


def _summed(case: Case, body: Poly, axes: Axes) -> Poly:
    return Poly.total(_sum_of_term(case, m, axes).scaled(factor) for m, factor in body.terms.items())


def _sum_of_term(case: Case, monomial: Monomial, axes: Axes) -> Poly:
    results = [Poly({tuple(item for item in monomial if not item[0].axes & axes): 1})]
    for linked in _linked_axes(monomial, axes):
        inside = tuple(item for item in monomial if item[0].axes & linked)
        if inside:
            results.append(_sum_of_linked(case, inside, linked))
        else:
            results += map(case.size, sorted(linked))
    return Poly.product(results)


def _linked_axes(monomial: Monomial, axes: Axes) -> list[Axes]:
    """The axes in groups that share no factor, so that the sum is the product of the groups' sums."""
    groups = [frozenset([axis]) for axis in sorted(axes)]
    for atom, _ in monomial:
        if touched := [group for group in groups if group & atom.axes]:
            groups = [group for group in groups if group not in touched] + [frozenset().union(*touched)]
    return groups


def _sum_of_linked(case: Case, monomial: Monomial, axes: Axes) -> Poly:
    body = Poly({monomial: 1})
    # A sum of a sum over other axes is one sum over both, whichever came first.
    nested = [
        atom
        for atom, power in monomial
        if atom.kind is Kind.SUM and power >= 1 and not atom.bound & (axes | body.axes)
    ]
    if nested:
        opened = max(nested, key=lambda atom: (atom.is_upstream, -atom.serial))
        rest = Poly({monomial_of([*monomial, (opened, -1)]): 1})
        return _summed(case, rest * opened.argument, axes | opened.bound)
    if (count := _count_in_interval(case, monomial, axes)) is not None:
        return count
    if len(monomial) == 1 and monomial[0][0].kind is Kind.INDICATOR and -1 in monomial[0][0].accepted:
        # A count gets one form, whichever way round it was asked for.
        atom = monomial[0][0]
        opposite = case.atoms.make(Kind.INDICATOR, atom.argument, accepted=ANY - atom.accepted)
        return _summed(case, ONE - Poly.atom(opposite), axes)
    return Poly.atom(case.atoms.make(Kind.SUM, body, axes))


def _count_in_interval(case: Case, monomial: Monomial, axes: Axes) -> Poly | None:
    """The sum of indicators that each compare the index along the one axis with an integer."""
    intervals = [_interval(case, atom, axes) for atom, _ in monomial]
    if None in intervals:
        return None
    (axis,) = axes
    first, last = NOTHING, case.size(axis) - ONE
    for low, high in filter(None, intervals):
        first = low if low is not None and case.holds(low - first, NONNEGATIVE) else first
        last = high if high is not None and case.holds(last - high, NONNEGATIVE) else last
    return last - first + ONE if case.holds(last - first, NONNEGATIVE) else NOTHING


def _interval(case: Case, atom: Atom, axes: Axes) -> tuple[Poly | None, Poly | None] | None:
    """The least and the largest index at which an indicator holds, where there is one."""
    if atom.kind is not Kind.INDICATOR or len(axes) != 1 or atom.accepted >= NONZERO:
        return None
    index = case.atoms.index(*axes)
    if not (slope := atom.argument.terms.get(((index, 1),))):
        return None
    border = Poly.atom(index) - atom.argument.scaled(1 / Fraction(slope))
    half = Poly.number(HALF)
    if border.axes & axes or not (border.is_integer or (border + half).is_integer):
        return None
    step = Poly.number(int(0 not in atom.accepted)) if border.is_integer else half
    sides = {sign if slope > 0 else -sign for sign in atom.accepted}
    return None if -1 in sides else border + step, None if 1 in sides else border - step


def _selected_index(case: Case, atom: Atom, axes: Axes) -> Poly | None:
    """For an indicator of `index == t`, where t is an integer that does not vary along the one axis: t."""
    if atom.kind is not Kind.INDICATOR or atom.accepted != ZERO or len(axes) != 1:
        return None
    (axis,) = axes
    index = Poly.atom(case.atoms.index(axis))
    for selected in (index - atom.argument, index + atom.argument):
        if selected.is_integer and axis not in selected.axes:
            return selected
    return None
