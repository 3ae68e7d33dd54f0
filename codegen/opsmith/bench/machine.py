"""What a benchmark needs from the machine, and the way to get it with NumPy alone."""

import operator
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np

from opsmith.bench.workload import Workload
from opsmith.check import check_shapes
from opsmith.check.shapes import Sizing
from opsmith.check.values import find_domain
from opsmith.run import LaunchChoice, Library, Op
from opsmith.run.memory import Allocation, memory_of
from opsmith.run.operand import numpy_type
from opsmith.signature import Direction

Work = Callable[[], object]
Tensors = Mapping[str, Any]

REPEATS = 20
WARM_UPS = 3
COPY_BYTES = 2**30
# The NumPy reference takes microseconds an element.
_CHECKED_ELEMENTS = 2**17
_EMULATED_ELEMENTS = 2**18


class Machine(Protocol):
    device: str
    method: str

    def fit(self, workload: Workload) -> Workload: ...

    def tensors(self, workload: Workload, names: list[str]) -> dict[str, Any]:
        """Random inputs, or gradients of outputs."""

    def complaints(
        self, op: Op[Any, Any], workload: Workload, tensors: Tensors, choice: LaunchChoice | None
    ) -> list[str]:
        """What is wrong with the op's results, given its inputs and its outputs' gradients."""

    def peers(self, workload: Workload, tensors: Tensors) -> Iterator[tuple[str, Direction, Work]]: ...

    def copy(self) -> tuple[Work, int]:
        """A large copy, and the bytes that it reads and writes."""

    def microseconds(self, work: Work) -> float: ...


def check_small(op: Op[Any, Any], workload: Workload, choice: LaunchChoice | None) -> list[str]:
    small = workload.shrunk(_CHECKED_ELEMENTS)
    if op.library.specialiser:
        op = op.on(op.builder.specialising_all(op.library.target))
    return check_shapes(
        op, small.spec, small.variant, small.input_shapes, small.params, small.case.dtype, choice
    ).failures


def _laid_out(workload: Workload, name: str, values: Any) -> Any:
    shape, strides = workload.shapes[name], workload.strides_of(name)
    buffer = np.empty(1 + sum(map(operator.mul, shape, strides)), numpy_type(workload.dtype_of(name)))
    array = np.ndarray(shape, buffer.dtype, buffer, strides=[step * buffer.itemsize for step in strides])
    array[...] = values
    return array


class NumPyMachine:
    """The emulator, or a GPU where there is no PyTorch for it. It has no peers."""

    method = f"wall time of {REPEATS} queued calls"

    def __init__(self, library: Library) -> None:
        self._memory = None if library.target == "emulator" else memory_of(library)
        self._flag = self._memory and Allocation(self._memory, 1)
        self.device = (
            f"an {library.target} GPU" if self._memory else "the emulator, whose times say nothing of a GPU"
        )

    def fit(self, workload: Workload) -> Workload:
        return workload if self._memory else workload.shrunk(_EMULATED_ELEMENTS)

    def tensors(self, workload: Workload, names: list[str]) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        sizing = Sizing(workload.input_shapes, {})
        drawn = find_domain(workload.variant).inputs(
            sizing, workload.params, "plain", workload.case.dtype, rng
        )
        return {
            name: _laid_out(workload, name, drawn.get(name, rng.standard_normal(workload.shapes[name])))
            for name in names
        }

    def complaints(
        self, op: Op[Any, Any], workload: Workload, tensors: Tensors, choice: LaunchChoice | None
    ) -> list[str]:
        return check_small(op, workload, choice)

    def peers(self, workload: Workload, tensors: Tensors) -> Iterator[tuple[str, Direction, Work]]:
        return iter(())

    def copy(self) -> tuple[Work, int]:
        if not (memory := self._memory):
            array = np.ones(4 * _EMULATED_ELEMENTS, np.uint8)
            return partial(np.copyto, np.empty_like(array), array), 2 * array.nbytes
        source, destination = Allocation(memory, COPY_BYTES), Allocation(memory, COPY_BYTES)
        return lambda: memory.copy(destination.address, source.address, COPY_BYTES), 2 * COPY_BYTES

    def microseconds(self, work: Work) -> float:
        self._repeat(work, WARM_UPS)
        start = time.perf_counter()
        self._repeat(work, REPEATS)
        return (time.perf_counter() - start) * 1e6 / REPEATS

    def _repeat(self, work: Work, times: int) -> None:
        for _ in range(times):
            work()
        if self._memory and self._flag:
            # A copy to the host waits for all that was queued.
            landing = np.empty(1, np.uint8)
            self._memory.copy(landing.ctypes.data, self._flag.address, 1)


def machine_for(library: Library) -> Machine:
    if library.target != "emulator":
        try:
            import torch
        except ImportError:
            return NumPyMachine(library)
        if torch.cuda.is_available():
            from opsmith.bench.torch_machine import TorchMachine

            return TorchMachine()
    return NumPyMachine(library)
