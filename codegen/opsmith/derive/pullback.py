"""The adjoint rule of each kind of node: how one statement hands its adjoint to the names that it reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sympy import Expr, Mul, S, Symbol, log

from opsmith.derive.axis_rules import pair_guard, partnered, summed
from opsmith.derive.factor import combined
from opsmith.derive.graph import Graph
from opsmith.derive.guards import NAMES_LOOKED_THROUGH, Corrections
from opsmith.derive.indices import is_within
from opsmith.derive.moves import previous, through_read, through_scan, through_scatter
from opsmith.derive.signs import is_nonzero, signs_of
from opsmith.derive.terms import Term, restricted, scaled
from opsmith.ir.algebra import product, quotient, size_of, ungroup
from opsmith.ir.expr import Axes, Both, Condition, Equal, Group, Less, LessEqual, Select, group, operands_of
from opsmith.ir.forms import UPSTREAM, At, Form, Partner, Recurrence, Scan, Scatter, SumOver, reduces
from opsmith.ir.functions import FUNCTIONS, Magnitude
from opsmith.ir.signs import NONNEGATIVE, POSITIVE
from opsmith.spec.model import Statement


@dataclass(frozen=True)
class Contribution:
    """What a name's adjoint gains, once the terms are summed along the axes `over`."""

    name: str
    terms: list[Term]
    over: Axes


def pull_back(
    statement: Statement,
    adjoint: list[Term],
    graph: Graph,
    corrections: Corrections,
    keep_small: Callable[[list[Term]], list[Term]] = list,
    keep_once: Callable[[list[Term]], list[Term]] = list,
) -> Iterator[Contribution]:
    """`keep_small` may shorten the adjoint of each inner node, such as by naming it, and `keep_once` may name
    one that takes a scan.
    """

    def visit(
        expr: Expr, terms: list[Term], axes: Axes, windows: Axes = frozenset()
    ) -> Iterator[Contribution]:
        """The terms count once for each index of `axes`. `windows` are those that an enclosing read left."""
        if not terms or not graph.is_active(expr):
            return
        if expr.is_Symbol:
            yield Contribution(expr.name, terms, axes - graph.scope[expr.name])
            return
        terms = keep_small(terms)
        if isinstance(expr, At) and not graph.is_pick(expr):
            yield from visit_read(expr, terms, axes, windows)
            return
        if reduces(expr):
            terms = summed(terms, axes - graph.axes(expr), graph)
            axes, windows = graph.axes(expr).union(expr.axes), frozenset()
        if isinstance(expr, Scatter):
            axes = graph.axes(expr).difference(expr.targets).union(expr.sources)
            yield from visit(expr.body, through_scatter(expr, terms, graph), axes)
            return
        if isinstance(expr, Scan):
            terms = keep_once(through_scan(expr, terms, graph))
            yield from visit(expr.body, terms, axes)
            if isinstance(expr, Recurrence):
                state = Symbol(statement.name) if expr is statement.expr and statement.axes == axes else expr
                yield from visit(expr.factor, scaled(terms, previous(state, expr)), axes)
            return
        is_intermediate = expr is statement.expr and statement.name not in graph.variant.tensors
        value = Symbol(statement.name) if is_intermediate else expr
        for operand, share in _shares(expr, value, terms, graph):
            yield from visit(operand, share, axes, windows)
        for boundary, slope in corrections.get(expr, ()):
            yield from visit(boundary.margin, _across(terms, boundary.test, Term.of(slope)), axes)

    def visit_read(read: At, terms: list[Term], axes: Axes, windows: Axes) -> Iterator[Contribution]:
        own = graph.axes(read.body)
        if own.isdisjoint(read.axes):
            is_there = is_within(read.index, size_of(read.axes), graph)
            return visit(read.body, restricted(terms, (is_there, True)), axes, windows)
        windows -= graph.axes(read).union(read.axes)
        terms = summed(terms, axes - graph.axes(read) - windows, graph)
        terms, windows = through_read(read, terms, windows, graph)
        return visit(read.body, terms, own.union(read.axes, windows), windows)

    return visit(statement.expr, adjoint, statement.axes)


def _across(terms: list[Term], boundary: Expr, slope: Term) -> list[Term]:
    """A guard often keeps a pole out, as that of log(t) at t = 0, so only what is finite passes."""
    for own in ((boundary, True), *slope.guards):
        terms = restricted(terms, own)
    return [
        Term(term.value, (*term.guards, (Less(Magnitude(ungroup(term.value)), S.Infinity), True)))
        for term in scaled(terms, slope.value)
    ]


def _shares(expr: Expr, value: Expr, terms: list[Term], graph: Graph) -> list[tuple[Expr, list[Term]]]:
    """Each operand with its adjoint. `value` is the node, or the name that holds it."""
    operands = operands_of(expr)
    if isinstance(expr, Form):
        return [(expr.body, _through(expr.adjoint(), terms, graph))]
    if expr.is_Add or isinstance(expr, Group):
        return [(operand, terms) for operand in operands]
    if expr.is_Mul:
        if (mask := next((f for f in operands if isinstance(f, Condition)), None)) is not None:
            return [(quotient(expr, mask), _times(terms, Select(mask, 1, 0), graph))]
        return [
            (factor, scaled(terms, Mul(*operands[:index], *operands[index + 1 :])))
            for index, factor in enumerate(operands)
            if graph.is_active(factor)
        ]
    if expr.is_Pow:
        return _power_shares(expr, value, terms, graph)
    if isinstance(expr, Select):
        slopes = [S.Zero, Select(operands[0], 1, 0), Select(operands[0], 0, 1)]
    else:
        slopes = list(FUNCTIONS[expr.func].slopes(*operands, value))
    return [(operand, _times(terms, slope, graph)) for operand, slope in zip(operands, slopes, strict=True)]


def _times(terms: list[Term], slope: Expr, graph: Graph) -> list[Term]:
    """The terms times a slope, in which a choice of 0 becomes a guard."""
    if slope.is_Number:
        return [] if slope == 0 else terms if slope == 1 else scaled(terms, slope)
    if not _may_choose_zero(slope):
        return scaled(terms, slope)
    condition, *sides = slope.args
    return [
        term
        for holds, side in zip((True, False), sides, strict=True)
        for term in _times(restricted(terms, pair_guard(condition, holds, graph)), side, graph)
    ]


def _may_choose_zero(slope: Expr) -> bool:
    return any(map(_may_choose_zero, slope.args[1:])) if isinstance(slope, Select) else bool(slope == 0)


def _through(adjoint: Expr, terms: list[Term], graph: Graph) -> list[Term]:
    """A form's adjoint, with the terms in the place of `UPSTREAM`."""
    slope, moved = adjoint.as_independent(UPSTREAM, as_Add=False)
    if isinstance(moved, Partner):
        terms = partnered(terms, moved.axes[0], graph)
    elif moved != UPSTREAM:
        terms = [Term(moved.xreplace({UPSTREAM: combined(terms, graph)}))]
    return _times(terms, slope, graph)


def _power_shares(power: Expr, value: Expr, terms: list[Term], graph: Graph) -> list[tuple[Expr, list[Term]]]:
    """As in PyTorch, the slope of `x**0` is 0 at x = 0 too, and so are those of `0**a` in a and of a norm."""
    base, exponent = power.args
    if graph.variant.rewrite and _is_root(exponent, graph) and _has_sum_of_magnitudes(base, graph):
        terms = restricted(terms, (Equal(value, 0), False))
    in_base = product(exponent, base ** group(exponent - 1))
    if not is_nonzero(exponent, graph):
        in_base = Select(Equal(ungroup(exponent), 0), 0, in_base)
    if not graph.is_active(exponent):
        return [(base, scaled(terms, in_base))]
    in_exponent = power * log(ungroup(base))
    if not is_nonzero(base, graph):
        is_flat = Both(Equal(ungroup(base), 0), LessEqual(0, ungroup(exponent)))
        in_exponent = Select(is_flat, 0, in_exponent)
    return [(base, scaled(terms, in_base)), (exponent, scaled(terms, in_exponent))]


def _is_root(exponent: Expr, graph: Graph) -> bool:
    if exponent.is_Rational:
        return bool(0 < exponent < 1)
    return bool(exponent.is_Pow and exponent.exp == -1) and signs_of(exponent, graph) == POSITIVE


def _has_sum_of_magnitudes(expr: Expr, graph: Graph, depth: int = NAMES_LOOKED_THROUGH) -> bool:
    """Whether a factor of it is a sum that can be 0, but not negative."""
    expr = ungroup(expr)
    if expr.is_Add or isinstance(expr, SumOver):
        return signs_of(expr, graph) == NONNEGATIVE
    definition = graph.definition(expr)
    parts = expr.args if expr.is_Mul else [] if definition is None else [definition]
    return bool(depth) and any(_has_sum_of_magnitudes(part, graph, depth - 1) for part in parts)
