"""Where a call runs: on which device and stream, and with whose arrays as results."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith.run.dlpack import DeviceArray
from opsmith.run.library import Library
from opsmith.run.memory import Allocation, memory_of, on_device
from opsmith.run.operand import HOST, Device, Operand, View, byte_view, empty_array, extent, numpy_operand
from opsmith.run.staging import DeviceMirror


class Place:
    """The emulator with NumPy results, from which the other places differ in part."""

    ordinal = 0
    stream = 0

    def __init__(self, library: Library) -> None:
        self.library = library

    def current(self) -> AbstractContextManager[object]:
        """Makes the device the current one."""
        return nullcontext()

    def empty(self, view: View) -> Operand:
        """A new array, which is the operand's owner."""
        array = empty_array(view)
        return Operand(array.ctypes.data, view, HOST, array)

    def scalar(self, value: NDArray[Any]) -> Operand:
        return numpy_operand("a scalar", value, written=False)

    def scratch(self, size: int) -> Operand:
        """Memory that only kernels see."""
        return self.empty(byte_view(size))

    def locate(
        self, read: Sequence[Operand], written: Sequence[Operand], fresh: Sequence[Operand]
    ) -> Callable[[Operand], int]:
        """Make the operands reachable. The function gives the address at which kernels find each."""
        return lambda operand: operand.address

    def finish(self, written: Sequence[Operand]) -> None:
        """Make the results ready for the caller."""


class _OwnMemoryPlace(Place):
    """A GPU's null stream, with memory that we allocate."""

    def __init__(self, library: Library, ordinal: int | None = None) -> None:
        super().__init__(library)
        self.memory = memory_of(library)
        self.ordinal = self.memory.current_device() if ordinal is None else ordinal
        self.device = Device(library.target, self.ordinal)

    def current(self) -> AbstractContextManager[object]:
        return on_device(self.memory, self.ordinal)

    def scratch(self, size: int) -> Operand:
        allocation = Allocation(self.memory, size)
        return Operand(allocation.address, byte_view(size), self.device, allocation)


class StagedPlace(_OwnMemoryPlace):
    """Host arrays, copied to the current GPU and back."""

    def locate(
        self, read: Sequence[Operand], written: Sequence[Operand], fresh: Sequence[Operand]
    ) -> Callable[[Operand], int]:
        self._mirror = DeviceMirror(self.memory, read, written, fresh)
        return self._mirror.address

    def finish(self, written: Sequence[Operand]) -> None:
        self._mirror.bring_back()


class DlpackPlace(_OwnMemoryPlace):
    """Another library's GPU arrays. We cannot know its streams or allocator, so a call waits for its end."""

    def empty(self, view: View) -> Operand:
        allocation = Allocation(self.memory, len(extent(0, view)))
        return Operand(allocation.address, view, self.device, DeviceArray(allocation, view, self.device))

    def scalar(self, value: NDArray[Any]) -> Operand:
        operand = self.empty(super().scalar(value).view)
        self.memory.copy(operand.address, value.ctypes.data, value.nbytes)
        return operand

    def finish(self, written: Sequence[Operand]) -> None:
        # A copy to the host waits for all that came before it on the null stream.
        byte = np.empty(1, np.uint8)
        for operand in [operand for operand in written if 0 not in operand.view.shape][:1]:
            self.memory.copy(byte.ctypes.data, operand.address, 1)
