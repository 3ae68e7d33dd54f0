"""Asks the launcher which kernels a call would run. Nothing is run, and no tensor is made."""

import ctypes
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from opsmith.bench.workload import Workload
from opsmith.build.on_demand import Specialisation
from opsmith.plan.model import Kernel, Operand, PassPlan, Role
from opsmith.run import Op, abi
from opsmith.run.arguments import shape_params, sort_arguments
from opsmith.run.frame import Frame
from opsmith.run.operand import View
from opsmith.run.specialiser import fewest_elements
from opsmith.signature import Direction

DEVICES = {
    "h100": abi.Device(0, 132, 2048, 32, 227 << 10, 16, True, True),
    "mi300x": abi.Device(0, 304, 2048, 64, 64 << 10, 1, False, False),
}
# Between the made-up addresses of two tensors.
_SPACING = 1 << 48


@dataclass
class Offer:
    """A kernel, or a fold if that is None, and what one schedule made of it.

    `tensors` names the full-size inputs among the kernel's operands.
    """

    kernel: Kernel | None
    schedule: str
    tensors: dict[Operand, str]
    refusal: str | None = None
    grids: list[abi.Grid] = field(default_factory=list)
    holds_rows: bool = False
    specialisations: list[Specialisation] = field(default_factory=list)

    @property
    def reads(self) -> Counter[str]:
        """How often it reads each full-size input from memory. The halves of a pair make one read."""
        if not (self.kernel and self.grids):
            return Counter()
        sweeps = [] if self.holds_rows else self.kernel.sweeps(Role.SIDES, Role.INTEGERS)
        reads = Counter[str]()
        for operand, tensor in self.tensors.items():
            reads[tensor] = max(reads[tensor], sum(operand.name in sweep for sweep in sweeps), 1)
        return reads


def offers_of(
    op: Op[Any, Any],
    workload: Workload,
    direction: Direction,
    plan: PassPlan,
    device: abi.Device | None,
    specialises: bool = True,
) -> list[Offer]:
    """In the launcher's order. Without a `device` it plans for that of the op's library.

    A call from Python `specialises` its large kernels, and one from C does not.
    """
    offers: list[Offer] = []
    kernels = {abi.FOLD: None, abi.FUSED: plan.fused, **dict(enumerate(plan.steps))}
    full_size = workload.full_size(direction)

    def offered(step: int, schedule: bytes) -> None:
        kernel = kernels[step]
        inputs = [o for o in kernel.operands if o.role < Role.RESULTS] if kernel else []
        names = {o: workload.spec.slots[o.source.which] for o in inputs if o.source.kind == "tensor"}
        offers.append(Offer(kernel, schedule.decode(), {o: n for o, n in names.items() if n in full_size}))

    def refused(reason: bytes) -> None:
        offers[-1].refusal = reason.decode()

    def launched(grid: Any, holds_rows: bool) -> None:
        offers[-1].grids.append(abi.Grid.from_buffer_copy(grid.contents))
        offers[-1].holds_rows = holds_rows

    def find(kernel: bytes, threads: int, words: Any, count: int) -> int:
        wanted = Specialisation(workload.spec.name, kernel.decode(), threads, tuple(words[:count]))
        offers[-1].specialisations.append(wanted)
        return _SPACING  # A traced call only tells it from null.

    trace = abi.Trace(
        device and ctypes.pointer(device), abi.Offered(offered), abi.Refused(refused), abi.Launched(launched)
    )
    position, params, _ = sort_arguments(op.signature, "forward", workload.input_shapes | workload.options)
    views = {
        name: View(workload.shapes[name], workload.strides_of(name), workload.dtype_of(name))
        for name in (*workload.input_shapes, *op.signature.variants[position].operands[direction])
    }
    frame = Frame(
        op.library, op.signature, direction, position, shape_params(op.signature, params), views, ()
    )
    count = len(frame.read + frame.written)
    call = frame.fill([_SPACING * (2 + i) for i in range(count)], params)
    call.trace, handle = ctypes.pointer(trace), op.library.handle(0)
    if specialises and (fewest := fewest_elements("amd" if device else op.library.target)) is not None:
        call.specialiser = ctypes.pointer(abi.Specialiser(fewest, abi.Find(find)))
    call.workspace, call.workspace_bytes = _SPACING, frame.workspace_bytes(handle, call)
    handle.run(frame.op, call, 0)
    return offers
