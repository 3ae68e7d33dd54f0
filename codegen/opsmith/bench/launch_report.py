"""Says in words which kernels a call would run, how often they read each tensor, and why."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from opsmith.bench.launches import DEVICES, Offer, offers_of
from opsmith.bench.workload import Workload
from opsmith.compile import plan_variant
from opsmith.explain.document import Block, Document, Listing
from opsmith.ir.algebra import reachable
from opsmith.ir.expr import names_in
from opsmith.ir.forms import SUM
from opsmith.plan.description import describe_loops
from opsmith.plan.model import Kernel
from opsmith.run import Op
from opsmith.signature import Direction


def explain_calls(op: Op[Any, Any], workloads: Sequence[Workload], device: str) -> Document:
    chapters = {}
    for workload in workloads:
        passes = plan_variant(workload.spec, workload.variant).passes
        sections: dict[str, list[Block]] = {}
        for direction in workload.directions:
            offers = offers_of(op, workload, direction, passes[direction], DEVICES[device])
            sections[direction.capitalize()] = [Listing(tuple(_describe_pass(offers, workload, direction)))]
        chapters[f"{workload.label}, {workload.case.dtype}, on {device}"] = sections
    return Document(workloads[0].spec.name, workloads[0].spec.summary, chapters)


def _describe_pass(offers: Sequence[Offer], workload: Workload, direction: Direction) -> Iterator[str]:
    has_run = False
    for kernel, group in groupby(offers, lambda offer: offer.kernel):
        own = list(group)
        if kernel is None:
            work = "adds up partial sums" if has_run else "fills a result with zeros"
            yield f"fold: {work}; {_describe_grids(own)}"
            continue
        if own[-1].refusal:
            yield "one kernel cannot do the whole pass in this call:"
        else:
            has_run = True
            yield f"{own[-1].schedule}: {describe_loops(kernel)}; {_describe_grids(own)}"
            yield from (f"  {line}" for line in _describe_kernel(kernel, own, workload.case.dtype))
            reads_again = direction == "backward" and any(count > 1 for count in own[-1].reads.values())
            if reads_again and (sums := _sums_worth_saving(kernel, workload)):
                yield "  would take one sweep less if the spec listed these sums under `saved`:"
                yield from (f"    {formula}" for formula in sums)
        for refusal in dict.fromkeys(offer.refusal for offer in own if offer.refusal):
            yield f"  not {', '.join(offer.schedule for offer in own if offer.refusal == refusal)}: {refusal}"
    if sum(bool(offer.reads) for offer in offers) > 1:
        yield f"In all, the pass reads {_describe_reads(sum((offer.reads for offer in offers), Counter()))}."


def _describe_kernel(kernel: Kernel, offers: Sequence[Offer], dtype: str) -> Iterator[str]:
    taken = offers[-1]
    if taken.specialisations:
        yield "is compiled for these shapes when it is called from Python"
    if taken.reads:
        if len(kernel.sweeps()) < 2:
            reason = "one sweep does all the work"
        elif taken.holds_rows:
            reason = "a row stays on chip between its sweeps"
        else:
            reason = "a row does not stay on chip between its sweeps"
        yield f"reads {_describe_reads(taken.reads)}: {reason}"
        if kernel.first_sweep_if and not taken.holds_rows:
            yield f"takes one more sweep in rows where {kernel.first_sweep_if}"
    if taken.schedule == "scalar":
        if kernel.is_wide or dtype == "float64":
            reason = "no other schedule computes in float64"
        elif len(offers) > 1:
            reason = "no other schedule takes the call"
        else:
            reason = "it has too many tensors for a tile" if taken.reads else "it has only small arrays"
        yield f"moves one element at a time: {reason}"


def _sums_worth_saving(kernel: Kernel, workload: Workload) -> list[str]:
    """Those of a backward's first sweep, if it takes nothing that the forward does not know."""
    stages = kernel.stages[: 2 if kernel.shortcut and kernel.shortcut.stage == 0 else 1]
    terms = [term for stage in stages for term in stage.terms]
    if kernel.first_sweep_if or any(term.monoid is not SUM for term in terms):
        return []
    lines = [*kernel.start_lines, *(line for s in stages for line in (*s.element_lines, *s.row_lines))]
    reads = {operand.name: set[str]() for operand in kernel.operands}
    reads |= {line.name: set(names_in(line.expr)) for line in lines}
    used = reachable((name for term in terms for name in names_in(term.body)), reads)
    sources = [operand.source for operand in kernel.operands if operand.name in used]
    tensors = {workload.spec.slots[source.which] for source in sources if source.kind == "tensor"}
    is_known = tensors <= {*workload.variant.reads} and all(source.kind != "temporary" for source in sources)
    return [term.formula for term in terms] if is_known else []


def _describe_reads(reads: Counter[str]) -> str:
    times = {1: "once", 2: "twice"}
    return ", ".join(f"{name} {times.get(count, f'{count} times')}" for name, count in reads.items())


def _describe_grids(offers: Sequence[Offer]) -> str:
    grids = [grid for offer in offers for grid in offer.grids]
    grid = max(grids, key=lambda grid: grid.blocks * grid.threads)
    launches = f"{len(grids)} launches of up to " if len(grids) > 1 else ""
    sizes = {"clusters": grid.cluster, "teams": grid.team}
    groups = "".join(f", in {name} of {size}" for name, size in sizes.items() if size > 1)
    return f"{launches}{grid.blocks:,} block{'s' * (grid.blocks > 1)} of {grid.threads} threads{groups}"
