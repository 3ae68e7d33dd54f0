"""Shares a graph out among kernels: one for each run of reductions over the same axes."""

from collections import Counter
from dataclasses import dataclass, field

from sympy import Function, Pow

from opsmith.ir.expr import Axes, Group, axes_of
from opsmith.plan.graph import Graph, Node
from opsmith.plan.model import Number


@dataclass
class KernelWork:
    """A kernel's work: it `writes` results, `hands_on` values to later kernels and `takes` earlier ones'."""

    rows: Axes
    columns: Axes
    writes: list[str] = field(default_factory=list)
    hands_on: list[str] = field(default_factory=list)
    takes: set[str] = field(default_factory=set)


def final_reductions(graph: Graph) -> set[str]:
    """The reductions that no sweep waits for, such as the gradient of a weight."""
    swept: set[str] = set()
    reach = {name: stored.axes for name, stored in graph.results.items()}
    for node in reversed(graph.nodes.values()):
        for name in node.reads:
            reach[name] = reach.get(name, frozenset()) | reach[node.name]
            if node.over or node.name in swept:
                swept.add(name)
    return {
        n.name for n in graph.nodes.values() if n.over and n.name not in swept and reach[n.name] <= n.axes
    }


def partition(graph: Graph) -> list[KernelWork]:
    works: list[KernelWork] = []
    # For each node, the first kernel in which it can be known.
    ready: dict[str, int] = {}

    def place(node: Node) -> None:
        after = max((ready.get(name, -1) for name in node.reads), default=-1)
        if node.over:
            fits = (
                i
                for i in range(max(after, 0), len(works))
                if (works[i].rows, works[i].columns) == (node.axes, node.over)
            )
            after = next(fits, len(works))
            if after == len(works):
                works.append(KernelWork(node.axes, node.over))
        ready[node.name] = after

    # Final reductions come last, so that their sweep can write the other results as it goes.
    final = final_reductions(graph)
    for node in graph.needed_by(n.name for n in graph.nodes.values() if n.over and n.name not in final):
        place(node)
    for node in graph.nodes.values():
        if node.name not in ready:
            place(node)

    for name in graph.results:
        _writer(graph, works, max(ready[name], 0), name).writes.append(name)
    for position in reversed(range(len(works))):
        _connect(graph, works, ready, position)
    return works


def _writer(graph: Graph, works: list[KernelWork], first: int, result: str) -> KernelWork:
    """Elements go to the last kernel with their axes, so that no later one needs what they overwrite."""
    axes, later = graph.results[result].axes, works[first:]
    fits = [work for work in later if work.rows == axes]
    fits += [work for work in reversed(later) if work.rows | work.columns == axes]
    if not fits:
        rows = _pointwise_rows(graph, result)
        works.append(KernelWork(rows, axes - rows))
    return fits[0] if fits else works[-1]


def _pointwise_rows(graph: Graph, result: str) -> Axes:
    """A pointwise kernel is one long row, unless rows would spare it costly work for each element."""
    axes, spared = graph.results[result].axes, Counter[Axes]()
    for node in graph.needed_by([result]):
        for part in node.expr.atoms(Function, Pow):
            is_cheap = isinstance(part, Group) or (part.is_Pow and part.exp.is_Integer and part.exp > 0)
            if not is_cheap and frozenset() < (own := axes_of(part, graph.scope)) < axes:
                spared[own] += 1
    return max(sorted(spared, key=sorted), key=spared.__getitem__, default=frozenset())


def _connect(graph: Graph, works: list[KernelWork], ready: dict[str, int], position: int) -> None:
    """Elements are computed again where they are needed; an earlier kernel's row values are handed on."""
    work = works[position]
    pending, seen = [*work.writes, *work.hands_on], set()
    while pending:
        name = pending.pop()
        if name in seen or name not in graph.nodes:
            continue
        seen.add(name)
        node = graph.nodes[name]
        can_travel = node.over or graph.numbers[name] is Number.REAL
        if can_travel and 0 <= ready[name] < position and node.axes == works[ready[name]].rows:
            work.takes.add(name)
            if name not in works[ready[name]].hands_on:
                works[ready[name]].hands_on.append(name)
        else:
            pending.extend(node.reads)
