"""A plan in words, for `opsmith explain`."""

from opsmith.ir.expr import Axes
from opsmith.plan.model import Kernel, Operand, PassPlan, Role, VariantPlan
from opsmith.spec.model import Variant


def describe(variant: VariantPlan) -> list[str]:
    lines = []
    for direction, plan in variant.passes.items():
        if plan.steps:
            lines += _describe_pass(direction, plan, variant.variant)
    return lines


def _describe_pass(direction: str, plan: PassPlan, variant: Variant) -> list[str]:
    lines = []
    if plan.fused:
        lines.append(f"{direction}, where the layout allows: one fused kernel")
        lines += _describe_kernel(plan.fused, sweeps_memory=False)
    count = len(plan.steps)
    lines.append(
        f"{direction}{', in any other layout' if plan.fused else ''}: "
        f"{'one kernel' if count == 1 else f'{count} kernels'}"
    )
    if plan.steps[0].is_wide:
        lines.append("  in float64 arithmetic and one element at a time, whatever the type of the call")
    for number, step in enumerate(plan.steps):
        lines += _describe_kernel(step, sweeps_memory=True) + _describe_excess(step, variant)
        for sort in plan.sorts:
            if sort.step == number:
                along = ", ".join(loop for loop in variant.loops if loop in sort.along)
                keys = plan.temporaries[sort.keys].name
                lines.append(f"  then a stable sort of {keys} along {along}, in launches of its own")
    return lines


def _describe_excess(kernel: Kernel, variant: Variant) -> list[str]:
    """Says so if a kernel visits more elements than any tensor of the op has."""
    visited = kernel.rows | kernel.columns
    if any(visited <= set(tensor.loops) for tensor in variant.tensors.values()):
        return []
    product = " * ".join(f"Size({loop})" for loop in kernel.loops if loop in visited)
    return [
        f"    takes time in proportion to {product}, though no tensor has all these axes;",
        "    that is quadratic if two of them grow with the same length",
    ]


def _listed(kernel: Kernel, axes: Axes) -> str:
    return ", ".join(loop for loop in kernel.loops if loop in axes)


def describe_loops(kernel: Kernel) -> str:
    each = f"for each {_listed(kernel, kernel.rows)}, " if kernel.rows else ""
    return f"{each}along {_listed(kernel, kernel.columns) or 'one element'}"


def _describe_kernel(kernel: Kernel, sweeps_memory: bool) -> list[str]:
    def names(operands: tuple[Operand, ...]) -> str:
        return ", ".join(operand.name for operand in operands)

    lines = [f"  {describe_loops(kernel)}:"]
    for number, stage in enumerate(kernel.stages, 1):
        only = f", only where {kernel.first_sweep_if}" if number == 1 and kernel.first_sweep_if else ""
        across = f", across {_listed(kernel, kernel.family)}" if stage.across_rows else ""
        lines.append(f"    stage {number} takes {', '.join(t.name for t in stage.terms)}{only}{across}")
    if team := kernel.team:
        lines.append(
            f"    shares a sweep among all of {team.place}, if that has up to {team.most_places} indices"
        )
    if kernel.scans:
        way = "backwards" if kernel.scans.backwards else "forwards"
        lines.append(f"    scans {', '.join(step.name for step in kernel.scans.steps)} {way}")
    if kernel.tables:
        lines.append(f"    reads {', '.join(name for name, _ in kernel.tables)} by index")
    if written := kernel.having(Role.RESULTS, Role.SIDE_RESULTS, Role.ROW_RESULTS):
        lines.append(f"    writes {names(written)}")
    if sums := kernel.having(Role.SUMS):
        lines.append(f"    keeps partial sums of {names(sums)}, which a small second kernel adds up")

    read, wrote = len(kernel.having(Role.FULL)), len(kernel.having(Role.RESULTS, Role.SIDE_RESULTS))
    sweeps = len(kernel.sweeps())
    least, most = read + wrote, read * (max(sweeps, 1) if sweeps_memory else 1) + wrote
    moved = f"    moves {2 * least} bytes an element in 16-bit types and {4 * least} in fp32"
    moved += ", besides what it reads by index" if kernel.tables else ""
    moved += f"; {2 * most} and {4 * most} if rows outgrow the caches" if most > least else ""
    return [*lines, moved] if least or not kernel.tables else lines
