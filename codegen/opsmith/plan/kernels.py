"""Builds one kernel: its lines, and its operands sorted by how they vary along the row."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from opsmith.errors import SpecError
from opsmith.ir.expr import Axes
from opsmith.plan.graph import Graph, Stored
from opsmith.plan.model import Kernel, Number, Operand, Role, Source
from opsmith.plan.partition import KernelWork
from opsmith.plan.shortcut import find_shortcut, first_sweep_condition
from opsmith.plan.stages import Stages
from opsmith.spec.model import Tensor

# kMaxOperands of runtime/device/arguments.h.
MAX_OPERANDS = 28


def build_kernel(
    graph: Graph, work: KernelWork, temporaries: Mapping[str, Source], sums: Collection[str] = ()
) -> Kernel:
    """`temporaries` has the workspace arrays: for values that are handed on, and for broadcast gradients."""
    handed_on = sorted(work.hands_on)
    stages = Stages(graph, work.rows, [*work.writes, *handed_on], work.takes)
    reads = sorted(stages.reads | work.takes)
    operands = [_input(graph, work, name, temporaries) for name in reads if name not in graph.scalars]
    operands += [_result(graph, work, name, temporaries, name in sums) for name in work.writes]
    operands += [Operand(name, Role.ROW_RESULTS, temporaries[name], work.rows) for name in handed_on]
    if len(operands) > MAX_OPERANDS:
        raise SpecError(
            f"one kernel of {graph.variant.label} would touch {len(operands)} arrays; "
            f"the limit is {MAX_OPERANDS}",
            graph.variant.location,
            "split it into two ops",
        )
    integers = {name for name in (*handed_on, *work.takes) if graph.numbers[name] is Number.INTEGER}
    integers |= {name for name in work.writes if not graph.results[name].tensor.is_float}
    ordered = _in_order(graph, [replace(each, holds_integers=each.name in integers) for each in operands])
    elements = [operand.name for operand in ordered if operand.role in (Role.RESULTS, Role.SIDE_RESULTS)]
    written = {graph.spec.slots[graph.results[name].source.which] for name in work.writes}
    ordered_stages = stages.stages()
    is_early = bool(elements or sums) and stages.known_in_last_sweep([*elements, *sums])
    # A sweep that writes cannot be spared.
    spare = ordered_stages[:-1] if is_early else ordered_stages
    start_lines, shortcut = stages.row_lines(after=0), find_shortcut(spare)
    return Kernel(
        graph.variant.loops,
        work.rows,
        work.columns,
        ordered,
        tuple(graph.scalars[name] for name in reads if name in graph.scalars),
        start_lines,
        ordered_stages,
        stages.element_lines([*elements, *sums]),
        shortcut,
        early_results=is_early,
        early_sums=bool(sums and ordered_stages) and stages.known_in_first_sweep(sums),
        blends=not written.isdisjoint(graph.spec.blend),
        repeatable=graph.repeatable,
        is_wide=graph.is_wide,
        first_sweep_if=first_sweep_condition(spare[0], start_lines) if spare and not shortcut else None,
    )


def folded_name(tensor: Tensor) -> str:
    """The temporary that a broadcast gradient is written to, before it is added up."""
    return f"{tensor.name} unfolded"


def _has_call_type(stored: Stored) -> bool:
    return stored.tensor.dtype is None and not stored.tensor.broadcast


def _input(graph: Graph, work: KernelWork, name: str, temporaries: Mapping[str, Source]) -> Operand:
    axes: Axes = graph.scope[name]
    per_row = axes <= work.rows
    if name in work.takes:
        return Operand(name, Role.ROW_REALS if per_row else Role.SIDES, temporaries[name], axes)
    if name not in graph.inputs:
        source = Source("index", graph.variant.loops.index(name))
        return Operand(name, Role.ROW_INTEGERS if per_row else Role.INDICES, source, axes)
    stored = graph.inputs[name]
    if not stored.tensor.is_float:
        role = Role.ROW_INTEGERS if per_row else Role.INTEGERS
    elif per_row:
        role = Role.ROW_REALS
    else:
        role = Role.FULL if _has_call_type(stored) and axes == work.rows | work.columns else Role.SIDES
    return Operand(name, role, stored.source, axes)


def _result(
    graph: Graph, work: KernelWork, name: str, temporaries: Mapping[str, Source], is_sum: bool
) -> Operand:
    stored = graph.results[name]
    if is_sum:
        return Operand(name, Role.SUMS, stored.source, stored.axes)
    if stored.axes == work.rows:
        role = Role.ROW_RESULTS
    else:
        role = Role.RESULTS if _has_call_type(stored) else Role.SIDE_RESULTS
    array = temporaries.get(folded_name(stored.tensor), stored.source)
    return Operand(name, role, replace(array, second_sides=stored.source.second_sides), stored.axes)


def _in_order(graph: Graph, operands: list[Operand]) -> tuple[Operand, ...]:
    """Sorts by role, and puts side by side the halves that alternate in memory."""
    stored = graph.inputs | graph.results

    def pair_of(operand: Operand) -> tuple[Role, Source]:
        travels_in_chunks = operand.role in (Role.FULL, Role.SIDES, Role.RESULTS)
        bit = stored[operand.name].pair_bit if travels_in_chunks and operand.source.kind == "tensor" else 0
        return operand.role, replace(operand.source, second_sides=operand.source.second_sides & ~bit)

    ordered = sorted(operands, key=lambda operand: (pair_of(operand), operand.source))
    following = [*map(pair_of, ordered[1:]), None]
    return tuple(
        replace(operand, leads_pair=pair_of(operand) == after)
        for operand, after in zip(ordered, following, strict=True)
    )
