"""Finds the reads whose index moves evenly with a loop. Neighbouring elements then read the same chunks."""

from functools import reduce

from sympy import Expr, S, Symbol, expand_mul

from opsmith.ir.algebra import rebuilt, ungroup
from opsmith.ir.expr import Axes, Both, Negation, Select, names_in
from opsmith.plan.graph import Graph, Table
from opsmith.plan.tables import Load, Shifted, Within


def with_shifts(graph: Graph, rows: Axes, expr: Expr) -> Expr:
    """Such an index becomes `Shifted`, which tests its own range. `rows` are those of the kernel."""
    if not isinstance(expr, Load):
        return rebuilt(expr, lambda operand: with_shifts(graph, rows, operand)) if expr.has(Load) else expr
    table, tests, indices = graph.kind_of(expr.table.name), _tests_in(expr.is_there), [*expr.indices]
    assert isinstance(table, Table)
    choice: tuple[int, Expr, Expr] | None = None
    for position, (loops, index) in enumerate(zip(table.groups, expr.indices, strict=True)):
        size, value = graph.size(loops), _definition(graph, index)
        branches = value.args[1:] if isinstance(value, Select) and not choice else (index,)
        parts = [own for branch in branches if (own := _parts(graph, rows, branch))]
        if len(parts) < len(branches):
            continue
        tests = [test for test in tests if test != Within(index, size)]
        indices[position] = Shifted(size, *parts[0], *(value.args[:1] if parts[1:] else ()))
        if parts[1:]:  # A choice between two indices becomes one between two reads.
            choice = position, value.args[0], Shifted(size, *parts[1], Negation(value.args[0]))
    head = *expr.args[:2], reduce(Both, tests) if tests else S.One
    if not choice:
        return Load(*head, *indices)
    position, condition, otherwise = choice
    others = *indices[:position], otherwise, *indices[position + 1 :]
    return Select(condition, Load(*head, *indices), Load(*head, *others))


def _definition(graph: Graph, index: Expr) -> Expr:
    node = graph.nodes.get(index.name) if index.is_Symbol else None
    return ungroup(node.expr) if node and node.is_pointwise else index


def _opened(graph: Graph, index: Expr) -> Expr:
    """A polynomial, with the names in it replaced that are polynomials too."""
    value = ungroup(_definition(graph, ungroup(index)))
    if value.is_Add or value.is_Mul:
        return value.func(*(_opened(graph, part) for part in value.args))
    return value if value.is_Atom else index


def _tests_in(test: Expr) -> list[Expr]:
    if isinstance(test, Both):
        return [part for side in test.args for part in _tests_in(side)]
    return [] if test == 1 else [test]


def _parts(graph: Graph, rows: Axes, index: Expr) -> tuple[Expr, Expr, Expr] | None:
    """The place, the stride and the shift. Of a window's two loops, the place is that of the results."""
    index = _opened(graph, index)
    loops = names_in(index) & {*graph.variant.loops}
    places = loops if len(loops) == 1 else loops & rows
    if len(places) != 1 or not _is_regular(graph, index):
        return None
    place = Symbol(*places)
    shift, moving = expand_mul(index).as_independent(place, as_Add=True)
    stride = expand_mul(moving / place)
    return None if stride == 0 or stride.has(place) else (place, stride, shift)


def _is_regular(graph: Graph, expr: Expr) -> bool:
    """Whether it is made of loops, and of what is constant in a specialised kernel."""

    def is_fixed(name: str) -> bool:
        if node := graph.nodes.get(name):
            return node.is_pointwise and not node.axes and all(map(is_fixed, node.reads))
        return name in graph.scalars and graph.scalars[name].kind in ("size", "fixed_param")

    return all(map(is_fixed, names_in(expr).difference(graph.variant.loops)))
