"""The adjoints of the forms that move values along an axis: `At`, `Scatter` and the scans."""

from collections.abc import Sequence

from sympy import Expr, Symbol

from opsmith.derive.axis_rules import read_at, summed, within
from opsmith.derive.factor import combined
from opsmith.derive.graph import Graph
from opsmith.derive.indices import is_integer, is_within
from opsmith.derive.inversion import inverted
from opsmith.derive.terms import Guard, Term, collected, restricted, shared_guards
from opsmith.ir.algebra import size_of, ungroup
from opsmith.ir.expr import Axes, Both, Equal, Select, flat_index, group
from opsmith.ir.forms import At, Recurrence, Scan, Scatter, flipped


def through_read(read: At, terms: list[Term], windows: Axes, graph: Graph) -> tuple[list[Term], Axes]:
    """The body's adjoint and its windows: axes that the body lacks, along which it is yet to be summed.

    The terms may have the `windows` of an enclosing read, so that a window in two dimensions takes one sum.
    """
    if (found := inverted(read, terms, graph)) is not None:
        return found[0], found[1] | windows
    sources = graph.axes(read) - (graph.axes(read.body) - set(read.axes))
    idle = sources - graph.axes(read.index)
    return _scattered(
        summed(terms, idle | windows, graph), read.index, sources - idle, read.axes, graph
    ), frozenset()


def _scattered(
    terms: list[Term], index: Expr, sources: Axes, targets: Sequence[str], graph: Graph
) -> list[Term]:
    if not terms:
        return []
    for own in shared_guards(terms):
        # A pick from what is gathered: one element is added for each source, and not a whole masked row.
        if picked := _picked_axis(own, index, sources, targets, graph):
            axis, place = picked
            terms = [Term(group(combined([term.without([own]) for term in terms], graph)))]
            if axis in graph.axes(terms[0].value):
                terms = read_at(terms, place, [axis], None, graph)
            is_there = Both(
                is_within(index, size_of(targets), graph), is_within(place, size_of([axis]), graph)
            )
            index = Select(is_there, group(index) * size_of([axis]) + group(place), -1)
            return _scattered(terms, index, sources, (*targets, axis), graph)
    moved = sources.union(targets)
    return within(terms, moved, lambda body: Scatter.of(body, index, sources, targets), graph)


def _picked_axis(
    guard: Guard, index: Expr, sources: Axes, targets: Sequence[str], graph: Graph
) -> tuple[str, Expr] | None:
    """The axis and the place, if the guard is `axis == place` and the place differs among the sources."""
    test, holds = guard
    if not (holds and isinstance(test, Equal) and test.args[0].is_Symbol):
        return None
    axis, place = test.args[0].name, test.args[1]
    is_other = axis in graph.variant.loops and axis not in sources.union(targets, graph.axes(index))
    along = graph.axes(place)
    is_apart = along & sources and along.isdisjoint([axis, *(set(targets) - sources)])
    return (axis, place) if is_other and is_apart and is_integer(index + place, graph) else None


def through_scatter(scatter: Scatter, terms: list[Term], graph: Graph) -> list[Term]:
    """What is dropped takes no gradient, whatever its slope."""
    moved = read_at(terms, scatter.index, scatter.targets, scatter.body, graph)
    if graph.is_copy(scatter.body):
        return moved
    return restricted(moved, (is_within(scatter.index, size_of(scatter.targets), graph), True))


def through_scan(scan: Scan, terms: list[Term], graph: Graph) -> list[Term]:
    """The body's adjoint, g[i] = upstream[i] + factor[i + 1] * g[i + 1]: the same scan, run backwards."""
    axes = [*map(Symbol, scan.axes)]

    def varies(expr: Expr) -> bool:
        return not graph.axes(expr).isdisjoint(scan.axes)

    def backwards(upstream: Expr) -> Expr:
        operands = [flipped(upstream, scan.axes) if varies(upstream) else upstream]
        if isinstance(scan, Recurrence):
            following = At(scan.factor, flat_index(scan.axes) + 1, *axes)
            operands.append(flipped(following, scan.axes) if varies(scan.factor) else scan.factor)
        return flipped(scan.func(*operands, *axes), scan.axes)

    return within(terms, frozenset(scan.axes), backwards, graph)


def previous(state: Expr, scan: Scan) -> Expr:
    """A recurrence's slope in its factor."""
    return At(state, flat_index(scan.axes) - 1, *map(Symbol, scan.axes))


def with_scatters_merged(terms: list[Term], graph: Graph) -> list[Term]:
    """Scatters by one index become one, since each has to sort it."""
    alike: dict[object, list[Term]] = {}
    for term in terms:
        moved = term.value.as_coeff_Mul()[1]
        alike.setdefault((moved.args[1:], term.guards) if isinstance(moved, Scatter) else term, []).append(
            term
        )
    merged = []
    for first, *others in alike.values():
        if others and isinstance(moved := first.value.as_coeff_Mul()[1], Scatter):
            pairs = (term.value.as_coeff_Mul() for term in (first, *others))
            parts = [Term(number * group(own.body)) for number, own in pairs]
            merged.append(Term(Scatter(ungroup(combined(parts, graph)), *moved.args[1:]), first.guards))
        else:
            merged += [first, *others]
    return collected(merged)
