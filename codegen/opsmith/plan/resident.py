"""Looks for one kernel that does a whole pass while each row stays on chip."""

from collections.abc import Iterator

from sympy import Add, Expr, Mul, Symbol

from opsmith.ir.expr import Axes, Group, group
from opsmith.ir.forms import SUM
from opsmith.plan.graph import Graph
from opsmith.plan.kernels import build_kernel
from opsmith.plan.model import Kernel, Role, Walk
from opsmith.plan.partition import Share, final_reductions

# A thread keeps at least eight elements of each in its registers.
_MOST_ARRAYS = 10


def plan_resident(graph: Graph) -> Kernel | None:
    kernels = (_attempt(graph, rows, columns) for rows, columns in dict.fromkeys(_candidates(graph)))
    return next(filter(None, kernels), None)


def resident_walks(kernel: Kernel) -> tuple[Walk, ...]:
    """Walking the rows only pays where a thread has weights or sums to keep from one to the next."""
    if not kernel.rounds:
        return ("resident",)
    direct: tuple[Walk, ...] = () if kernel.having(Role.COLUMN_SUMS) else ("direct",)
    walking: tuple[Walk, ...] = ("resident",) if kernel.having(Role.SIDES, Role.COLUMN_SUMS) else ()
    return ("staged", "thin", *direct, *walking)


def _candidates(graph: Graph) -> Iterator[tuple[Axes, Axes]]:
    final = final_reductions(graph)
    reductions = [node for node in graph.nodes.values() if node.over]
    if awaited := [node for node in reductions if node.name not in final]:
        yield awaited[0].axes, awaited[0].over
        return
    widest = max((*graph.inputs.values(), *graph.results.values()), key=lambda stored: len(stored.axes))
    loops = widest.loops
    for cut in range(1, len(loops)):
        yield frozenset(loops[:cut]), frozenset(loops[cut:])
    for node in reductions:
        yield node.axes, node.over


def _attempt(graph: Graph, rows: Axes, columns: Axes) -> Kernel | None:
    graph = graph.copy()
    sums = _as_column_sums(graph, rows, columns)
    others = [stored for name, stored in graph.results.items() if name not in sums]
    if any(stored.axes not in (rows, rows | columns) or stored.tensor.broadcast for stored in others):
        return None
    if any(
        node.over and (node.axes, node.over) != (rows, columns) for node in graph.needed_by(graph.results)
    ):
        return None
    kernel = build_kernel(graph, Share(rows, columns, list(graph.results)), {}, sums)
    serves = (
        kernel.having(Role.FULL)
        and len(kernel.having(Role.FULL, Role.SIDES, Role.COLUMN_SUMS)) <= _MOST_ARRAYS
        and not kernel.is_wide
        and (len(kernel.rounds) > bool(kernel.first_sweep_if) or kernel.having(Role.SIDES, Role.COLUMN_SUMS))
        and not kernel.having(Role.INTEGERS, Role.SIDE_RESULTS)
        and not any(operand.leads_pair for operand in kernel.operands)
        and all(side.axes <= columns for side in kernel.having(Role.SIDES))
    )
    return kernel if serves else None


def _as_column_sums(graph: Graph, rows: Axes, columns: Axes) -> list[str]:
    """Replaces each result that is a sum over the rows by what one element adds to it, and names them."""
    read_by_others = {name for node in graph.nodes.values() for name in node.reads}
    names = []
    for name, stored in graph.results.items():
        # The halves of a broadcast gradient may be the same elements, and must then be added before rounding.
        may_coincide = stored.tensor.broadcast and len(stored.axes) < len(stored.tensor.loops)
        if not rows or not stored.axes <= columns or name in read_by_others or may_coincide:
            continue
        addend = _addend(graph, Symbol(name), (rows | columns) - stored.axes)
        if addend is not None:
            formula = graph.nodes.pop(name).formula
            graph.add(name, addend, formula)
            names.append(name)
    return names


def _addend(graph: Graph, expr: Expr, over: Axes) -> Expr | None:
    """The body, if `expr` can be written as one sum over these axes."""
    if isinstance(expr, Group):
        return _addend(graph, expr.args[0], over)
    if expr.is_Symbol and (node := graph.nodes.get(expr.name)):
        if node.over:
            return node.expr if node.over == over and node.monoid is SUM else None
        is_alias = node.name in graph.results or node.expr.is_Symbol
        return _addend(graph, node.expr, over) if is_alias else None
    addends = [_addend(graph, operand, over) for operand in expr.args]
    if expr.is_Add and None not in addends:
        return Add(*map(group, addends))
    if expr.is_Mul and len(addends) - addends.count(None) == 1:
        return Mul(
            *(
                factor if addend is None else group(addend)
                for factor, addend in zip(expr.args, addends, strict=True)
            )
        )
    return None
