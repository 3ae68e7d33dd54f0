"""Plans a pass from the axis structure of its statements alone."""

from collections.abc import Sequence

from opsmith.errors import SpecError
from opsmith.plan.fusion import fuse
from opsmith.plan.graph import Graph
from opsmith.plan.kernels import build_kernel, folded_name
from opsmith.plan.model import Kernel, PassPlan, Role, Source, Temporary
from opsmith.plan.partition import KernelWork, partition

# kMaxTemporaries of runtime/host/launch/launch.cpp.
MAX_TEMPORARIES = 64


def plan_pass(graph: Graph) -> PassPlan:
    if not graph.results:
        return PassPlan(None, (), (), ())
    works = partition(graph)
    temporaries = _temporaries(graph, works)
    sources = {temporary.name: Source("temporary", i) for i, temporary in enumerate(temporaries)}
    kernels = [build_kernel(graph, work, sources) for work in works]
    return PassPlan(fuse(graph, kernels), tuple(kernels), temporaries, _in_place(graph, kernels))


def _temporaries(graph: Graph, works: Sequence[KernelWork]) -> tuple[Temporary, ...]:
    handed_on = [Temporary(name, work.rows, None) for work in works for name in sorted(work.hands_on)]
    broadcast = {s.source.which: s.tensor for s in graph.results.values() if s.tensor.broadcast}
    unfolded = [Temporary(folded_name(t), frozenset(t.loops), slot) for slot, t in broadcast.items()]
    if len(handed_on) + len(unfolded) > MAX_TEMPORARIES:
        raise SpecError(
            f"the kernels of {graph.variant.label} would hand on more than {MAX_TEMPORARIES} arrays",
            graph.variant.location,
            "split it into two ops",
        )
    return (*handed_on, *unfolded)


def _in_place(graph: Graph, kernels: Sequence[Kernel]) -> tuple[tuple[int, int], ...]:
    """An element is read and written by one thread, so it may be overwritten if no later kernel reads it."""
    first_write: dict[int, int] = {}
    last_read: dict[int, int] = {}
    for position, kernel in enumerate(kernels):
        for operand in kernel.operands:
            if operand.source.kind != "tensor":
                continue
            if operand.role < Role.RESULTS:
                last_read[operand.source.which] = position
            elif operand.role in (Role.RESULTS, Role.SIDE_RESULTS):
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
