"""Lowers each form across axes to nodes of the graph: reductions, loads, scans and sorts."""

from sympy import Expr, S, Symbol, expand_mul

from opsmith.ir import forms
from opsmith.ir.algebra import ungroup
from opsmith.ir.expr import Axes, Either, Equal, Less, Negation, Select, axes_of, group
from opsmith.plan.graph import Array, Graph, Keys, Node, Order, Scan
from opsmith.plan.numbers import is_whole
from opsmith.plan.reads import Reader
from opsmith.plan.tables import CountAbove, SegmentSum, Step, Within


class Forms:
    """The forms within a form's operands have names already."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._reader = Reader(graph)
        self._orders: dict[tuple[Expr, Keys], tuple[Symbol, Symbol]] = {}

    def add(self, name: str, form: forms.Form, formula: str) -> None:
        graph = self._graph
        graph.scope.setdefault(name, frozenset())
        match form:
            case forms.Reduce():
                graph.add(name, form.body, formula, frozenset(form.axes), form.monoid)
            case forms.Scan():
                self._scan(name, Step(form.factor, form.body), Scan(frozenset(form.axes)), formula)
            case forms.At():
                self._at(name, form, formula)
            case forms.ArgTop():
                graph.add(name, (self._argmax if form.rank == 0 else self._argtop)(name, form), formula)
            case forms.Scatter():
                graph.add(name, self._scatter(name, form), formula)
            case _:
                raise NotImplementedError(f"the planner has no rule for {form.spelling}")

    def _scan(self, name: str, step: Expr, scan: Scan, formula: str) -> None:
        axes = axes_of(step, self._graph.scope) | scan.along
        self._graph.put(Node(name, step, axes, (), formula, kind=scan))

    def _at(self, name: str, read: forms.At, formula: str) -> None:
        graph, reader, body = self._graph, self._reader, ungroup(read.body)
        scan = graph.kind_of(body.name) if body.is_Symbol else None
        flip = expand_mul(graph.size(read.axes) - 1 - self._flat_index(read.axes))
        if isinstance(scan, Scan) and scan.along == {*read.axes} and reader.whole(read.index, name) == flip:
            flips = {loop: graph.size([loop]) - 1 - Symbol(loop) for loop in read.axes}
            step = reader.moved(graph.nodes[body.name].expr, flips)
            self._scan(name, step, Scan(scan.along, not scan.backwards), graph.nodes[body.name].formula)
        else:
            graph.add(name, reader.read(body, read.axes, read.index), formula)

    def _argmax(self, name: str, form: forms.ArgTop) -> Expr:
        """Two reductions: the largest value, and the longest way from one that has it to the end."""
        graph, axes, size = self._graph, frozenset(form.axes), self._graph.count(form.axes)
        value = form.body if form.body.is_Symbol else graph.name(f"{name}_key", ungroup(form.body))
        top = Symbol(graph.add(graph.fresh(f"{name}_top"), value, "", axes, forms.MAXIMUM).name)
        is_top = Equal(value, top)
        if not is_whole(value, numbers=graph.numbers):
            is_top = Either(is_top, Negation(Equal(value, value)))
        to_end = Select(is_top, size - group(self._flat_index(form.axes)), S.Zero)
        longest = Symbol(graph.add(graph.fresh(f"{name}_to_end"), to_end, "", axes, forms.MAXIMUM).name)
        graph.counted.add(longest.name)
        return Select(Less(S.Zero, longest), size - longest, S.NegativeOne)

    def _argtop(self, name: str, form: forms.ArgTop) -> Expr:
        _, order = self._sorted(name, form.body, Keys(frozenset(form.axes)))
        rank = self._reader.whole(form.rank, name)
        found = self._reader.load(order.name, {form.axes: rank})
        return Select(Within(rank, self._graph.size(form.axes)), found, S.NegativeOne)

    def _scatter(self, name: str, form: forms.Scatter) -> Expr:
        """The indices are sorted, and each target finds its run of them and adds up their values in order."""
        graph, reader = self._graph, self._reader
        sources = tuple(loop for loop in graph.variant.loops if loop in form.sources)
        key = self._target_of(name, form)
        keys, order = self._sorted(name, key, Keys(frozenset(sources), below=frozenset(form.targets)))
        search, target = (
            (*reader.table(keys.name, (sources,)), graph.size(sources)),
            self._flat_index(form.targets),
        )
        first = graph.name(f"{name}_first", CountAbove(*search, target))
        last = graph.name(f"{name}_last", CountAbove(*search, target - 1))
        values = ungroup(form.body)
        # A search that serves many elements, as for a row of an embedding, is done once.
        if axes_of(values, graph.scope) - {*sources} - graph.scope[first.name]:
            graph.counted |= {graph.store(first.name).name, graph.store(last.name).name}
        if str(values) not in graph.inputs:
            values = graph.name(f"{name}_values", values, Array(), axes_of(values, graph.scope))
        return SegmentSum(
            *reader.table(values.name, (sources,)), *reader.table(order.name, (sources,)), first, last
        )

    def _target_of(self, name: str, form: forms.Scatter) -> Expr:
        """Its index, or -1 where that names no target."""
        index = self._reader.whole(form.index, name)
        target = Select(Within(index, self._graph.size(form.targets)), index, S.NegativeOne)
        if is_whole(form.index, numbers=self._graph.numbers):
            return target
        return Select(Equal(index, form.index), target, S.NegativeOne)

    def _sorted(self, name: str, key: Expr, kind: Keys) -> tuple[Symbol, Symbol]:
        if (key, kind) not in self._orders:
            axes = axes_of(key, self._graph.scope) | kind.along
            keys = self._graph.name(f"{name}_keys", ungroup(key), kind, axes)
            self._orders[key, kind] = keys, self._graph.name(f"{name}_order", keys, Order(), axes)
        return self._orders[key, kind]

    def _flat_index(self, loops: tuple[str, ...]) -> Expr:
        return sum((Symbol(loop) * self._graph.size(loops[i + 1 :]) for i, loop in enumerate(loops)), S.Zero)


def store_repeated_scatters(graph: Graph) -> None:
    """A segment's sum takes time in proportion to its length, so its readers must not each take it."""
    reach: dict[str, Axes] = {name: stored.axes for name, stored in graph.results.items()}
    for node in reversed([*graph.nodes.values()]):
        if isinstance(node.expr, SegmentSum) and node.is_pointwise and reach[node.name] != node.axes:
            node = graph.store(node.name)
        loops = reach[node.name] if node.is_pointwise else node.axes | node.over
        for name in node.reads:
            reach[name] = reach.get(name, frozenset()) | loops
