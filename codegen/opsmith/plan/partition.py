"""Shares a graph out among kernels: one for each run of reductions or scans over the same axes."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from sympy import Function, Pow

from opsmith.ir.algebra import reachable
from opsmith.ir.expr import Axes, Group, axes_of
from opsmith.plan.graph import Array, Graph, Node, Order, Scan, Table
from opsmith.plan.model import Number, Team


@dataclass(eq=False)
class KernelWork:
    """A kernel's work: it `writes` results, `hands_on` values to later kernels and `takes` earlier ones'."""

    rows: Axes
    columns: Axes
    scan: Scan | None = None
    team: Team | None = None
    family: Axes = frozenset()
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
            if not node.is_pointwise or node.name in swept:
                swept.add(name)
    return {
        n.name for n in graph.nodes.values() if n.over and n.name not in swept and reach[n.name] <= n.axes
    }


def partition(graph: Graph, last: Collection[str] = ()) -> list[KernelWork]:
    """The results named in `last` are written by kernels that follow all others."""
    placement = _Placement(graph)
    # Final reductions come last, so that their sweep can write the other results as it goes.
    final = final_reductions(graph)
    for node in graph.needed_by(n.name for n in graph.nodes.values() if n.over and n.name not in final):
        placement.place(node)
    for node in graph.nodes.values():
        if node.name not in placement.ready:
            placement.place(node)

    works = placement.works
    for name, stored in graph.results.items():
        if name not in last:
            placement.writer(max(placement.ready[name], 0), name, stored.axes).writes.append(name)
    end = len(works)
    for name in last:
        placement.writer(end, name, graph.results[name].axes).writes.append(name)
    for position in reversed(range(len(works))):
        placement.connect(position)
    return works


class _Placement:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.works: list[KernelWork] = []
        # For each node, the first kernel in which it can be known.
        self.ready: dict[str, int] = {}
        # The kernel that has to compute each reduction, scan and array.
        self._home: dict[str, int] = {}

    def place(self, node: Node) -> None:
        after = max((self.ready.get(name, -1) for name in node.reads), default=-1)
        if node.over:
            after = self._home[node.name] = self._sharing(after, KernelWork(node.axes, node.over))
        elif isinstance(node.kind, Scan):
            work = KernelWork(node.axes - node.kind.along, node.kind.along, node.kind)
            after = self._home[node.name] = self._sharing(after + 1, work)
        elif isinstance(node.kind, Array):
            work = self.writer(max(after, 0), node.name, node.axes, earliest=True)
            self._home[node.name] = self.works.index(work)
            after = self._hand_on(node.name)
        elif isinstance(node.kind, Table) and node.expr.name in self._home:
            after = self._hand_on(node.expr.name)
        self.ready[node.name] = after

    def _sharing(self, first: int, work: KernelWork) -> int:
        """The position of a kernel like this one, which is added if there is none from `first` on."""
        shape = work.rows, work.columns, work.scan
        alike = (i for i, w in enumerate(self.works) if i >= first and (w.rows, w.columns, w.scan) == shape)
        position = next(alike, len(self.works))
        if position == len(self.works):
            self.works.append(work)
        return position

    def _hand_on(self, name: str) -> int:
        """Returns the first kernel that can read it from the workspace."""
        position = self._home.get(name, self.ready.get(name, -1))
        if name not in self.works[position].hands_on:
            self.works[position].hands_on.append(name)
        return position + 1

    def writer(self, first: int, name: str, axes: Axes, earliest: bool = False) -> KernelWork:
        """Elements go to the last kernel with their axes, so that no later one needs what they overwrite."""
        later = self.works[first:]
        fits = [work for work in later if work.rows == axes and not work.scan]
        fits += [
            work for work in (later if earliest else reversed(later)) if work.rows | work.columns == axes
        ]
        if not fits:
            rows = _pointwise_rows(self._graph, name, axes)
            self.works.append(KernelWork(rows, axes - rows))
        return fits[0] if fits else self.works[-1]

    def connect(self, position: int) -> None:
        """Elements are computed again where they are needed; an earlier kernel's row values are handed on."""
        graph, work = self._graph, self.works[position]
        pending, seen = [*work.writes, *work.hands_on], set()
        while pending:
            name = pending.pop()
            if name in seen or name not in graph.nodes or isinstance(graph.kind_of(name), Table):
                continue
            seen.add(name)
            node, source = graph.nodes[name], self._home.get(name, self.ready[name])
            if isinstance(node.kind, Order):  # The sort has written it.
                work.takes.add(name)
            elif 0 <= source < position and (name in self._home or self._is_row_value(node, source)):
                work.takes.add(name)
                self._hand_on(name)
            else:
                pending.extend(node.reads)

    def _is_row_value(self, node: Node, position: int) -> bool:
        work = self.works[position]
        return self._graph.numbers[node.name] is Number.REAL and node.axes == work.rows and not work.scan


def _pointwise_rows(graph: Graph, name: str, axes: Axes) -> Axes:
    """A pointwise kernel is one long row, unless rows would spare it costly work for each element."""
    spared = Counter[Axes]()
    computed = {n.name: n.reads for n in graph.nodes.values() if not n.kind or n.name == name}
    for each in reachable([name], computed):
        for part in graph.nodes[each].expr.atoms(Function, Pow):
            is_cheap = isinstance(part, Group) or (part.is_Pow and part.exp.is_Integer and part.exp > 0)
            if not is_cheap and frozenset() < (own := axes_of(part, graph.scope)) < axes:
                spared[own] += 1
    return max(sorted(spared, key=sorted), key=spared.__getitem__, default=frozenset())
