"""Guarded terms summed along axes, or read at other indices."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from sympy import Expr, Mul, S, Symbol

from opsmith.derive.factor import combined
from opsmith.derive.graph import Graph
from opsmith.derive.terms import (
    Guard,
    Term,
    collected,
    condition_of,
    guard,
    is_everywhere,
    opposite,
    restricted,
    scaled,
    shared_guards,
)
from opsmith.ir.algebra import quotient, size_of, ungroup, with_operands
from opsmith.ir.expr import Axes, Either, Equal, Size, group, operands_of
from opsmith.ir.forms import At, Partner, SumOver, flipped, is_flip


def split_factors(value: Expr, goes_outside: Callable[[Expr], bool]) -> tuple[Expr, Expr]:
    factors = Mul.make_args(value)
    outside = [factor for factor in factors if goes_outside(factor)]
    return Mul(*outside), Mul(*(factor for factor in factors if factor not in outside))


def split_invariant(value: Expr, axes: Axes, graph: Graph) -> tuple[Expr, Expr]:
    """The factors that do not vary along the axes, and those that do."""
    return split_factors(value, lambda factor: not graph.axes(factor) & axes)


def sum_over(body: Expr, axes: Axes, graph: Graph) -> Expr:
    """`Sum(body, axes)`, where an axis along which the body is constant becomes a factor."""
    if body == 0:
        return S.Zero
    varying = axes & graph.axes(body)
    if not varying:
        return size_of(axes) * group(body)
    if isinstance(body, SumOver):
        return size_of(axes - varying) * SumOver.of(body.body, varying.union(body.axes))
    return size_of(axes - varying) * SumOver.of(ungroup(body), varying)


def summed(terms: Iterable[Term], axes: Axes, graph: Graph) -> list[Term]:
    """The terms summed along the axes, with what is invariant outside the sums.

    Terms that carry a gradient share a sum where they can. The others keep their own, which may vanish.
    """
    if not axes:
        return collected(terms)
    bodies: dict[tuple[Term, Term | None], list[Term]] = {}
    for term in collected(terms):
        inner_guards = tuple(own for own in term.guards if graph.axes(own[0]) & axes)
        if inner_guards:
            # A factor may be inf in just the rows where no element meets the guards.
            outside, inside = split_factors(term.value, _is_finite_constant)
        else:
            outside, inside = split_invariant(term.value, axes, graph)
        coefficient, outside = outside.as_coeff_Mul()
        alone = None if graph.carries_gradient(inside) else Term(inside, inner_guards)
        key = Term(outside, term.without(inner_guards).guards), alone
        bodies.setdefault(key, []).append(Term(coefficient * inside, inner_guards))
    sums = []
    for (outer, _), body in bodies.items():
        coefficient = body[0].value.as_coeff_Mul()[0]
        total = combined([Term(term.value / coefficient, term.guards) for term in body], graph)
        sums.append(Term(coefficient * outer.value * sum_over(total, axes, graph), outer.guards))
    return collected(sums)


def _is_finite_constant(factor: Expr) -> bool:
    if factor.is_Pow:
        return all(map(_is_finite_constant, operands_of(factor)))
    return isinstance(factor, Size) or bool(factor.is_number and factor.is_finite)


def zero_if_empty(term: Term, kept: Axes, graph: Graph) -> Term:
    """Moves back into a sum the factors that are NaN if there is nothing to sum, such as a mean.

    The result has the axes `kept`, and so no elements at all if one of those is empty.
    """
    total = next((factor for factor in Mul.make_args(term.value) if isinstance(factor, SumOver)), None)
    if total is None:
        return term
    axes = frozenset(total.axes) - kept
    outside, inside = split_factors(
        quotient(term.value, total),
        lambda factor: not graph.statistic_axes(factor) & axes or bool(graph.axes(factor) & set(total.axes)),
    )
    if inside == 1 or inside.has(SumOver):
        return term
    (body,) = scaled([Term.of(total.body)], inside)
    return Term(outside * with_operands(total, [body.expr]), term.guards)


def within(terms: list[Term], axes: Axes, form: Callable[[Expr], Expr], graph: Graph) -> list[Term]:
    """A linear form along the axes, of the terms' sum. Only numbers and invariant guards stay outside."""
    if not (terms := collected(terms)):
        return []
    outside = tuple(own for own in shared_guards(terms) if not graph.axes(own[0]) & axes)
    number, body = combined([term.without(outside) for term in terms], graph).as_coeff_Mul()
    if not number.is_finite:
        number, body = S.One, number * body
    return [Term(number * group(form(ungroup(body))), outside)]


def read_at(
    terms: list[Term], index: Expr, axes: Sequence[str], owner: Expr | None, graph: Graph
) -> list[Term]:
    """The terms at another index. Their guards move too, if their `owner` has slopes to mask."""

    def read(body: Expr) -> Expr:
        moved = At(body, ungroup(index), *map(Symbol, axes))
        return flipped(body, axes) if is_flip(moved) and graph.axes(body).issuperset(axes) else moved

    found = within(terms, frozenset(axes), read, graph)
    inner = [term.without(found[0].guards) for term in terms] if found else []
    if owner is None or not inner or is_everywhere(inner) or graph.is_copy(owner):
        return found
    flows = reduce(Either, dict.fromkeys(condition_of(term.guards) for term in inner))
    return restricted(found, (Equal(read(flows), 0), False))


def pair_guard(condition: Expr, holds: bool, graph: Graph) -> Guard:
    """A guard in which `side == 1` is spelt as not `side == 0`, so that the two merge."""
    condition, holds = guard(condition, holds)
    for side in map(Symbol, graph.variant.pair_loops):
        if isinstance(condition, Equal) and set(condition.args) in ({side, S.Zero}, {side, S.One}):
            return Equal(side, 0), holds == (S.Zero in condition.args)
    return condition, holds


def partnered(terms: Iterable[Term], axis: str, graph: Graph) -> list[Term]:
    """The terms as seen from the other index of a pair."""
    side = Symbol(axis)

    def across(value: Expr) -> Expr:
        outside, inside = split_invariant(value, frozenset([axis]), graph)
        if isinstance(inside, Partner) and inside.axes == (axis,):
            return outside * group(inside.operands[0])
        return outside if inside == 1 else outside * Partner(ungroup(inside), side)

    def guard_across(own: Guard) -> Guard:
        return opposite(own) if own[0] == Equal(side, 0) else (across(own[0]), own[1])

    return [Term(across(term.value), tuple(map(guard_across, term.guards))) for term in terms]
