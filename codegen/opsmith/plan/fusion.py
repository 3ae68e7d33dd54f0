"""Looks for one kernel that does a whole pass, by keeping partial sums for the gradients of weights.

Where the rows' totals are reduced again, as over an image's channels, it keeps such a family of rows on chip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product

from sympy import Add, Expr, Mul, Symbol

from opsmith.ir.expr import Axes, Group, group
from opsmith.ir.forms import SUM
from opsmith.plan.graph import Graph, Node, Table
from opsmith.plan.kernels import build_kernel
from opsmith.plan.model import Kernel, Role
from opsmith.plan.partition import KernelWork, final_reductions
from opsmith.plan.schedules import schedules_of

# A thread has a register for each element of each.
_MOST_SUMS = 8


def fuse(graph: Graph, steps: Sequence[Kernel]) -> Kernel | None:
    """None also where the steps already go over the full tensors once, and leave no array of their size."""
    if any(_needs_kernels_before(graph, node) for node in graph.nodes.values()):
        return None
    every = frozenset().union(*(step.rows | step.columns for step in steps))
    large = [step for step in steps if step.rows | step.columns == every]
    if len(large) < 2 and not any(s.tensor.broadcast and s.axes == every for s in graph.results.values()):
        return None
    candidates = list(dict.fromkeys(_row_candidates(graph)))
    shapes = [KernelWork(rows, every - rows) for rows in candidates]
    if not any(node.kind for node in graph.nodes.values()):
        shapes += [
            KernelWork(rows, every - rows, family=rows - outer)
            for rows, outer in product(candidates, repeat=2)
            if outer and outer < rows < every
        ]
    return next(filter(None, (_attempt(graph, shape) for shape in shapes)), None)


def _needs_kernels_before(graph: Graph, node: Node) -> bool:
    return node.expr.name not in graph.inputs if isinstance(node.kind, Table) else node.kind is not None


def _row_candidates(graph: Graph) -> Iterator[Axes]:
    """Without rows first: a kernel is then free to walk along whichever dimension suits the layout."""
    final = final_reductions(graph)
    reductions = [node for node in graph.nodes.values() if node.over]
    yield frozenset()
    yield from (node.axes for node in sorted(reductions, key=lambda node: node.name in final))


def _attempt(graph: Graph, shape: KernelWork) -> Kernel | None:
    rows, columns, family = shape.rows, shape.columns, shape.family
    graph = graph.copy()
    sums = _as_sums(graph, rows, columns)
    others = [stored for name, stored in graph.results.items() if name not in sums]
    if any(s.axes not in (rows, rows - family, rows | columns) or s.tensor.broadcast for s in others):
        return None
    if family:
        _reduce_rows_first(graph, shape)
    reductions = {(node.axes, node.over) for node in graph.needed_by(graph.results) if node.over}
    along, across = (rows, columns), (rows - family, family)
    fits = reductions == {along, across} if family else reductions <= {along}
    if not fits:
        return None
    kernel = build_kernel(graph, replace(shape, writes=list(graph.results)), {}, sums)
    return kernel if len(kernel.having(Role.SUMS)) <= _MOST_SUMS and schedules_of(kernel) else None


def _reduce_rows_first(graph: Graph, shape: KernelWork) -> None:
    """Splits each reduction over all of a family's elements into one along its rows and one across them."""
    nodes, graph.nodes = graph.nodes, {}
    for node in nodes.values():
        if node.over == shape.columns | shape.family:
            graph.add_by_rows(node, shape.columns)
        else:
            graph.nodes[node.name] = node


def _as_sums(graph: Graph, rows: Axes, columns: Axes) -> list[str]:
    """Replaces each result that is a sum over other axes by what one element adds to it, and names them."""

    @cache
    def addend_of(expr: Expr, over: Axes) -> Expr | None:
        """The body, if `expr` can be written as one sum over these axes."""
        if not over:
            return expr
        if isinstance(expr, Group):
            return addend_of(expr.args[0], over)
        if expr.is_Symbol and (node := graph.nodes.get(expr.name)):
            is_summed = not node.over or (node.over <= over and node.monoid is SUM)
            return addend_of(node.expr, over - node.over) if is_summed else None
        addends = [addend_of(operand, over) for operand in expr.args]
        if expr.is_Add and None not in addends:
            return Add(*map(group, addends))
        summed = next((i for i, addend in enumerate(addends) if addend is not None), None)
        if expr.is_Mul and summed is not None:
            return Mul(*expr.args[:summed], group(addends[summed]), *expr.args[summed + 1 :])
        return None

    read_by_others = {name for node in graph.nodes.values() for name in node.reads}
    names = []
    for name, stored in graph.results.items():
        is_plain = stored.axes in (rows | columns, rows or None) and not stored.tensor.broadcast
        # The halves of a broadcast gradient may be the same elements, and must then be added before rounding.
        may_coincide = stored.tensor.broadcast and len(stored.axes) < len(stored.tensor.loops)
        if is_plain or may_coincide or name in read_by_others or not stored.tensor.is_float:
            continue
        over = (rows | columns) - stored.axes
        if (addend := addend_of(Symbol(name), over) if over else graph.nodes[name].expr) is not None:
            graph.add(name, addend, graph.nodes.pop(name).formula)
            names.append(name)
    return names
