"""Plans a pass from the axis structure of its statements alone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from sympy import Symbol

from opsmith.errors import SpecError
from opsmith.plan.fusion import fuse
from opsmith.plan.graph import Graph, Keys, Node, Order
from opsmith.plan.kernels import build_kernel, folded_name
from opsmith.plan.model import Kernel, Number, Operand, PassPlan, Role, Sort, Source, Temporary
from opsmith.plan.partition import KernelWork, partition

# kMaxTemporaries of runtime/host/launch/launch.cpp.
MAX_TEMPORARIES = 64


def plan_pass(graph: Graph, staged: Collection[str] = ()) -> PassPlan:
    """`staged` names the results that reach their tensors through the workspace, after every read."""
    if not graph.results:
        return PassPlan(None, (), (), ())
    works = partition(graph, staged)
    temporaries = _temporaries(graph, works)
    sources = {temporary.name: Source("temporary", i) for i, temporary in enumerate(temporaries)}
    kernels = [build_kernel(graph, work, sources) for work in works]
    fused, in_place = fuse(graph, kernels), in_place_pairs(graph, kernels)
    if fused:
        in_place = tuple(pair for pair in in_place if pair in in_place_pairs(graph, [fused]))
    updates = {
        name: (stored.source.which, graph.spec.slots.index(stored.tensor.updates))
        for name, stored in graph.results.items()
        if stored.tensor.updates
    }
    read = {stored.source.which for stored in graph.inputs.values()}
    if early := [
        n for n, pair in updates.items() if pair not in in_place and pair[1] in read and n not in staged
    ]:
        return plan_pass(_with_staging(graph, early), [*staged, *early])
    in_place = tuple(sorted({*in_place, *updates.values()}))
    return PassPlan(fused, tuple(kernels), temporaries, in_place, tuple(_sorts(graph, works, sources)))


def _with_staging(graph: Graph, results: Collection[str]) -> Graph:
    """Each of these results becomes a copy of an array, which stands for it in all other lines too."""
    staged = graph.copy()
    staged.nodes = {}
    names = {Symbol(name): Symbol(graph.fresh(f"{name}.staged")) for name in results}
    for node in graph.nodes.values():
        own = names.get(Symbol(node.name))
        staged.put(replace(node, name=str(own or node.name), expr=node.expr.xreplace(names)))
        if own:
            if node.is_pointwise:
                staged.store(own.name)
            staged.add(node.name, own, "")
    return staged


def _sorts(graph: Graph, works: Sequence[KernelWork], sources: Mapping[str, Source]) -> Iterator[Sort]:
    for order in _orders(graph):
        name = order.expr.name
        keys, step = graph.kind_of(name), next(i for i, work in enumerate(works) if name in work.hands_on)
        assert isinstance(keys, Keys)
        are_integers = graph.numbers[name] is Number.INTEGER
        below = keys.below or frozenset()
        yield Sort(step, sources[name].which, sources[order.name].which, keys.along, are_integers, below)


def _orders(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes.values() if isinstance(node.kind, Order)]


def _temporaries(graph: Graph, works: Sequence[KernelWork]) -> tuple[Temporary, ...]:
    names = [name for work in works for name in sorted(work.hands_on)] + [
        node.name for node in _orders(graph)
    ]
    handed_on = [Temporary(name, graph.scope[name], None) for name in names]
    broadcast = {s.source.which: s.tensor for s in graph.results.values() if s.tensor.broadcast}
    unfolded = [Temporary(folded_name(t), frozenset(t.loops), slot) for slot, t in broadcast.items()]
    if len(handed_on) + len(unfolded) > MAX_TEMPORARIES:
        raise SpecError(
            f"the kernels of {graph.variant.label} would hand on more than {MAX_TEMPORARIES} arrays",
            graph.variant.location,
            "split it into two ops",
        )
    return (*handed_on, *unfolded)


def _is_row_state(graph: Graph, kernel: Kernel, result: Operand) -> bool:
    """Whether it updates an input that matters only to the thread which writes the row's results."""
    old = graph.results[result.name].tensor.updates
    if result.role is not Role.ROW_RESULTS or old not in graph.inputs:
        return False
    swept = [node.name for node in graph.nodes.values() if not node.is_pointwise]
    swept += [operand.name for operand in kernel.having(Role.RESULTS, Role.SIDE_RESULTS, Role.SUMS)]
    return not any(old in node.reads for node in graph.needed_by(swept))


def in_place_pairs(graph: Graph, kernels: Sequence[Kernel]) -> tuple[tuple[int, int], ...]:
    """An element is read and written by one thread, so it may be overwritten if no later kernel reads it."""
    first_write: dict[int, int] = {}
    last_read: dict[int, int] = {}
    for position, kernel in enumerate(kernels):
        # A table is read by other threads than write its elements.
        last_read |= {array.which: position + 1 for array in kernel.table_arrays if array.kind == "tensor"}
        for operand in kernel.operands:
            if operand.source.kind != "tensor":
                continue
            if operand.role < Role.RESULTS:
                last_read[operand.source.which] = max(last_read.get(operand.source.which, 0), position)
            elif operand.role in (Role.RESULTS, Role.SIDE_RESULTS) or _is_row_state(graph, kernel, operand):
                first_write.setdefault(operand.source.which, position)
    inputs = {stored.source.which: stored.tensor for stored in graph.inputs.values()}
    results = {stored.source.which: stored.tensor for stored in graph.results.values()}
    return tuple(
        (result, slot)
        for result, position in sorted(first_write.items())
        for slot, tensor in sorted(inputs.items())
        if tensor.loops == results[result].loops
        and not tensor.broadcast
        and last_read.get(slot, position) <= position
    )
