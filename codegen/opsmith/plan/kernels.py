"""Builds one kernel: its lines, and its operands sorted by how they vary along the row."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.errors import SpecError
from opsmith.ir.expr import Axes
from opsmith.plan.graph import Graph, Stored, Table
from opsmith.plan.model import Kernel, Number, Operand, Role, Scalar, Source
from opsmith.plan.partition import KernelWork
from opsmith.plan.shortcut import find_shortcut, first_sweep_condition
from opsmith.plan.stages import Stages
from opsmith.spec.model import Tensor

# kMaxOperands and kMaxScalars of runtime/device/arguments.h.
MAX_OPERANDS = 28
MAX_SCALARS = 32


def build_kernel(
    graph: Graph, work: KernelWork, temporaries: Mapping[str, Source], sums: Collection[str] = ()
) -> Kernel:
    """`temporaries` has the workspace arrays: for values that are handed on, and for broadcast gradients."""
    handed_on = sorted(work.hands_on)
    stages = Stages(graph, work.rows, [*work.writes, *handed_on], work.takes)
    reads = sorted(stages.reads | work.takes | ({work.team.place} if work.team else set()))
    tables = [name for name in reads if isinstance(graph.kind_of(name), Table)]
    scalars = [graph.scalars[name] for name in reads if name in graph.scalars]
    scalars += [scalar for name in tables for scalar in _table_scalars(graph, stages, name, temporaries)]
    arrays = [name for name in reads if name not in graph.scalars and name not in tables]
    operands = [_input(graph, work, name, temporaries) for name in arrays]
    if work.scan:
        position = Source("flat_index", graph.mask(work.columns))
        operands.append(Operand("scan.position", Role.INDICES, position, work.columns))
    operands += [_result(graph, work, name, temporaries, name in sums) for name in work.writes]
    for name in handed_on:
        role = Role.ROW_RESULTS if graph.scope[name] == work.rows else Role.SIDE_RESULTS
        operands.append(Operand(name, role, temporaries[name], graph.scope[name]))
    _check_limit(graph, "touch {} arrays", len(operands), MAX_OPERANDS)
    _check_limit(graph, "take {} params, sizes and strides", len(scalars), MAX_SCALARS)
    integers = {name for name in (*handed_on, *work.takes) if graph.numbers[name] is Number.INTEGER}
    integers |= {name for name in work.writes if not graph.results[name].tensor.is_float}
    ordered = _in_order(graph, [replace(each, holds_integers=each.name in integers) for each in operands])
    elements = [operand.name for operand in ordered if operand.role in (Role.RESULTS, Role.SIDE_RESULTS)]
    written = {graph.spec.slots[graph.results[name].source.which] for name in work.writes}
    ordered_stages = stages.stages()
    is_early = bool(elements or sums) and not work.family and stages.known_in_last_sweep([*elements, *sums])
    # A sweep that writes cannot be spared, and a family is always held on chip.
    spare = () if work.family else ordered_stages[:-1] if is_early else ordered_stages
    start_lines, shortcut = stages.row_lines(after=0), find_shortcut(spare)
    return Kernel(
        graph.variant.loops,
        work.rows,
        work.columns,
        ordered,
        tuple(scalars),
        start_lines,
        ordered_stages,
        stages.element_lines([*elements, *sums]),
        shortcut,
        early_results=is_early,
        early_sums=bool(sums and ordered_stages) and stages.known_in_first_sweep(sums),
        blends=not written.isdisjoint(graph.spec.blend),
        updates_state=any(graph.results[name].tensor.updates for name in work.writes),
        repeatable=graph.repeatable,
        is_wide=graph.is_wide,
        first_sweep_if=first_sweep_condition(spare[0], start_lines) if spare and not shortcut else None,
        scans=stages.scans(work.scan.backwards) if work.scan else None,
        tables=tuple((name, graph.numbers[name]) for name in tables),
        team=work.team,
        family=work.family,
        byte_floats=_byte_floats(graph, [*arrays, *work.writes, *(graph.nodes[t].expr.name for t in tables)]),
    )


def _check_limit(graph: Graph, need: str, count: int, limit: int) -> None:
    if count > limit:
        cause = f"one kernel of {graph.variant.label} would {need.format(count)}; the limit is {limit}"
        raise SpecError(cause, graph.variant.location, "split it into two ops")


def _byte_floats(graph: Graph, names: Collection[str]) -> tuple[str, ...]:
    dtypes = {stored.tensor.dtype for name, stored in (graph.inputs | graph.results).items() if name in names}
    return tuple(
        name for name, row in ELEMENT_TYPES.items() if name in dtypes and row.is_float and row.bytes == 1
    )


def _table_of(graph: Graph, name: str, temporaries: Mapping[str, Source]) -> tuple[Table, Source]:
    node = graph.nodes[name]
    assert isinstance(node.kind, Table)
    array = node.expr.name
    return node.kind, graph.inputs[array].source if array in graph.inputs else temporaries[array]


def _table_scalars(
    graph: Graph, stages: Stages, name: str, temporaries: Mapping[str, Source]
) -> list[Scalar]:
    table, array = _table_of(graph, name, temporaries)
    scalars = [Scalar(name, "table", graph.mask(table.indexed), array)]
    for position, loops in enumerate(table.groups):
        places = stages.places_in(name, position)
        place = graph.variant.loops.index(min(places)) if len(places) == 1 else None
        scalars.append(Scalar(f"{name} along {', '.join(loops)}", "stride", graph.mask(loops), array, place))
    return scalars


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
        if name in graph.offsets:
            table, array = _table_of(graph, graph.offsets[name], temporaries)
            source = replace(array, indexed=graph.mask(table.indexed))
        else:
            source = Source("index", graph.variant.loops.index(name))
        return Operand(name, Role.ROW_INTEGERS if per_row else Role.INDICES, source, axes)
    stored = graph.inputs[name]
    if not stored.tensor.is_float:
        role = Role.ROW_INTEGERS if per_row else Role.INTEGERS
    elif per_row:
        role = Role.ROW_REALS
    else:
        lacking = (work.rows | work.columns) - axes - {work.team and work.team.place}
        role = Role.FULL if _has_call_type(stored) and not lacking else Role.SIDES
    return Operand(name, role, stored.source, axes)


def _result(
    graph: Graph, work: KernelWork, name: str, temporaries: Mapping[str, Source], is_sum: bool
) -> Operand:
    stored = graph.results[name]
    if is_sum:
        return Operand(name, Role.SUMS, stored.source, stored.axes)
    if stored.axes <= work.rows:
        role = Role.ROW_RESULTS
    else:
        role = Role.RESULTS if _has_call_type(stored) else Role.SIDE_RESULTS
    array = temporaries.get(folded_name(stored.tensor), stored.source)
    dtype = stored.tensor.dtype
    has_bytes = array.kind == "tensor" and dtype is not None and ELEMENT_TYPES[dtype].bytes == 1
    source = replace(array, second_sides=stored.source.second_sides)
    return Operand(name, role, source, stored.axes, has_bytes=has_bytes)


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
