"""Plans a pass as one kernel where its rows have two loops: the columns, and a few *places*.

The places are the ranks of a top-k, the sources of a scatter, or the taps of a filter. A team of threads
sweeps the columns together, and each of them has one place. runtime/schedules/direct/teams.h runs it.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from sympy import Expr, Integer, S, Symbol

from opsmith.errors import SpecError
from opsmith.ir import forms
from opsmith.ir.algebra import ungroup
from opsmith.ir.expr import Axes, Equal, Select, axes_of, group, names_in
from opsmith.ir.functions import Saturate, TypeName
from opsmith.plan.forms import Forms
from opsmith.plan.graph import AcrossPlaces, Graph, Node, Table
from opsmith.plan.kernels import build_kernel
from opsmith.plan.lowering import lower
from opsmith.plan.model import Kernel, PassPlan, Team
from opsmith.plan.numbers import is_whole
from opsmith.plan.partition import KernelWork
from opsmith.plan.places import RANKED, Share, ShareIndex, SumWhere, Total
from opsmith.plan.planner import in_place_pairs
from opsmith.plan.reads import Reader
from opsmith.plan.schedules import schedules_of
from opsmith.plan.tables import Load, Within
from opsmith.spec.model import Variant

# kMostPlaces and kLongestRanking of runtime/schedules/direct/mapping.h.
_MOST_PLACES, _LONGEST_RANKING = 32, 1024
# Each tap is written out, and one window over another multiplies them.
_MOST_TAPS, _MOST_NODES = 4, 400


def with_team(plan: PassPlan, graph: Graph, program: Variant) -> PassPlan:
    """`plan` has been made of `graph`, and that of `program`."""
    if plan.fused or len(plan.steps) < 2 or any(s.tensor.updates for s in graph.results.values()):
        return plan
    for team, lowering, targets in _candidates(graph, program):
        try:
            own = lower(graph.spec, graph.variant, program, partial(lowering, place=team.place))
            kernel = _kernel(own, team, targets)
        except SpecError:  # It is over a limit that the steps keep.
            continue
        if kernel and schedules_of(kernel):
            safe = in_place_pairs(own, [kernel])
            return replace(plan, fused=kernel, in_place=tuple(pair for pair in plan.in_place if pair in safe))
    return plan


def _candidates(graph: Graph, program: Variant) -> Iterator[tuple[Team, type["_TeamForms"], set[Axes]]]:
    """Each with the targets of the scatters, which have to be the columns."""
    found = [form for line in program.forward for form in line.expr.atoms(forms.ArgTop, forms.Scatter)]
    scatters = [form for form in found if isinstance(form, forms.Scatter)]
    shared = {str(form.rank) for form in found if isinstance(form, forms.ArgTop)}
    shared |= {form.sources[0] for form in scatters if len(form.sources) == 1}
    loads = [load for node in graph.nodes.values() for load in node.expr.atoms(Load)]
    in_indices = {name for load in loads for index in load.indices for name in names_in(index)}
    for loop in graph.variant.loops:
        is_summed = any(node.over == {loop} for node in graph.nodes.values())
        if loop in shared:
            yield Team(loop, _MOST_PLACES), _SharedForms, {frozenset(form.targets) for form in scatters}
        elif is_summed and loop in in_indices and any(loop in s.axes for s in graph.results.values()):
            yield Team(loop, _MOST_TAPS), _WrittenOutForms, set()


def _kernel(graph: Graph, team: Team, targets: set[Axes]) -> Kernel | None:
    nodes, results = graph.nodes.values(), graph.results.values()
    swept = targets | {node.over for node in nodes if node.over}
    if len(swept) != 1 or len(nodes) > _MOST_NODES:
        return None
    (columns,) = swept
    rows = frozenset([team.place]).union(*(stored.axes for stored in results)) - columns
    shared_rows = rows - {team.place}

    def fits(node: Node) -> bool:
        if node.over:
            return node.axes == (rows if node.monoid is RANKED else shared_rows)
        if isinstance(node.kind, AcrossPlaces):
            return node.axes <= shared_rows
        return node.expr.name in graph.inputs if isinstance(node.kind, Table) else not node.kind

    # An embedding's gradient is such a scatter too, but its rows would run across memory.
    has_dense_rows = all(s.loops[-1] in columns for s in results if s.axes == shared_rows | columns)
    writes = all(
        s.axes in (rows, shared_rows, shared_rows | columns) and not s.tensor.broadcast for s in results
    )
    if team.place in columns or not (has_dense_rows and writes and all(map(fits, nodes))):
        return None
    return build_kernel(graph, KernelWork(rows, columns, writes=list(graph.results), team=team), {})


class _TeamForms(Forms):
    """What these have no rule for is lowered as usual, and then does not fit the kernel."""

    def __init__(self, graph: Graph, place: str) -> None:
        super().__init__(graph)
        self._place = place


class _SharedForms(_TeamForms):
    """Each thread computes its own place, and shows the others what they need of it."""

    _slots = 0

    def add(self, name: str, form: forms.Form, formula: str) -> None:
        graph, place = self._graph, self._place
        graph.scope.setdefault(name, frozenset())
        if is_whole(form.body, numbers=graph.numbers):
            return super().add(name, form, formula)
        has_place = place in axes_of(form.body, graph.scope)
        match form:
            case forms.Reduce() if form.axes == (place,):
                expr = Total(TypeName(form.monoid.cpp), self._shared(Share, f"{name}_terms", form.body))
            # The kernel counts its columns in the order of memory, which several axes need not have.
            case forms.ArgTop() if form.rank == Symbol(place) and len(form.axes) == 1 and not has_place:
                expr = self._ranked(name, form, formula)
            case forms.Scatter() if form.sources == (place,):
                indices = self._shared(ShareIndex, f"{name}_indices", self._target_of(name, form))
                values = self._shared(Share, f"{name}_values", form.body)
                expr = SumWhere(values, indices, self._flat_index(form.targets))
            case _:
                return super().add(name, form, formula)
        graph.add(name, expr, formula)
        return None

    def _shared(self, share: type[Share], stem: str, value: Expr) -> Expr:
        axes = axes_of(value, self._graph.scope) - {self._place}
        self._slots += 1
        return self._graph.name(stem, share(self._slots - 1, ungroup(value)), AcrossPlaces(), axes)

    def _ranked(self, name: str, form: forms.ArgTop, formula: str) -> Expr:
        graph, over = self._graph, frozenset(form.axes)
        axes = axes_of(form.body, graph.scope) - over | {self._place}
        ranking = Node(
            graph.fresh(f"{name}_column"), ungroup(form.body), axes, (), formula, over, RANKED, AcrossPlaces()
        )
        column = Saturate(Symbol(graph.put(ranking).name), 0, _LONGEST_RANKING)
        return Select(Within(form.rank, graph.size(form.axes)), column, S.NegativeOne)


class _WrittenOutForms(_TeamForms):
    """Each thread computes every place, so an element's whole window is in its own registers."""

    def __init__(self, graph: Graph, place: str) -> None:
        super().__init__(graph, place)
        self._reader = Reader(graph, by_index=True)  # So that the compiler sees what neighbours share.

    def add(self, name: str, form: forms.Form, formula: str) -> None:
        graph, reader, place = self._graph, self._reader, self._place
        graph.scope.setdefault(name, frozenset())
        taps = [Integer(tap) for tap in range(_MOST_TAPS)]
        if isinstance(form, forms.SumOver) and form.axes == (place,):
            terms = (reader.read(form.body, form.axes, tap) for tap in taps)
            graph.add(name, ungroup(reduce(lambda a, b: group(forms.SUM.combine(a, b)), terms)), formula)
        elif isinstance(form, forms.Reduce) and place in axes_of(form.body, graph.scope) - {*form.axes}:
            totals = []
            for tap in taps:
                body, own = reader.moved(form.body, {place: tap}), graph.fresh(f"{name}_{tap}")
                totals.append(Symbol(graph.add(own, body, formula, frozenset(form.axes), form.monoid).name))
            chosen = totals.pop()
            for tap, total in reversed(list(enumerate(totals))):
                chosen = Select(Equal(Symbol(place), tap), total, chosen)
            graph.add(name, chosen, formula)
        else:
            super().add(name, form, formula)
