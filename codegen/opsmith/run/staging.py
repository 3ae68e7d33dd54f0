"""Mirrors host arrays in GPU memory, with their strides, their alignment and their overlaps."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opsmith.run.memory import Allocation, Memory
from opsmith.run.operand import Operand, array_at, byte_view, extent, numpy_type

_ALIGNMENT = 256
# A view travels with up to this much of the buffer round it, so that guard bands catch stray accesses.
_SURROUNDINGS = 1 << 20


@dataclass
class _Region:
    """`sent` is what the device was given, kept where not every byte of the region is a result's."""

    host: range
    allocation: Allocation
    written: bool
    sent: NDArray[np.uint8] | None

    def mirror(self, address: int) -> int:
        return self.allocation.address + self.host.start % _ALIGNMENT + (address - self.host.start)


class DeviceMirror:
    """`fresh` arrays hold nothing yet, so they are only brought back."""

    def __init__(
        self, memory: Memory, read: Sequence[Operand], written: Sequence[Operand], fresh: Sequence[Operand]
    ) -> None:
        self._memory = memory
        self._regions = [self._region(extent(o.address, o.view), written=True) for o in fresh if _size(o)]
        for span in _merged(_surroundings(operand) for operand in (*read, *written) if _size(operand)):
            results = [operand for operand in written if _size(operand) and operand.address in span]
            region = self._region(span, written=bool(results))
            if results and not any(_fills(operand, span) for operand in results):
                region.sent = _bytes(span).copy()
            source = span.start if region.sent is None else region.sent.ctypes.data
            memory.copy(region.mirror(span.start), source, len(span))
            self._regions.append(region)

    def _region(self, span: range, written: bool) -> _Region:
        return _Region(span, Allocation(self._memory, span.start % _ALIGNMENT + len(span)), written, None)

    def address(self, operand: Operand) -> int:
        if not _size(operand):
            return 0
        return next(r.mirror(operand.address) for r in self._regions if operand.address in r.host)

    def bring_back(self) -> None:
        for region in (region for region in self._regions if region.written):
            span = region.host
            if region.sent is None:
                self._memory.copy(span.start, region.mirror(span.start), len(span))
                continue
            # Only what the device changed: the rest may be another thread's to write.
            received = np.empty(len(span), np.uint8)
            self._memory.copy(received.ctypes.data, region.mirror(span.start), len(span))
            np.copyto(_bytes(span), received, where=received != region.sent)
            region.sent = received


def _bytes(span: range) -> NDArray[np.uint8]:
    return array_at(span.start, byte_view(len(span)))


def _size(operand: Operand) -> int:
    return math.prod(operand.view.shape) * numpy_type(operand.view.dtype).itemsize


def _fills(operand: Operand, span: range) -> bool:
    return _size(operand) == len(span) and extent(operand.address, operand.view) == span


def _surroundings(operand: Operand) -> range:
    own = widest = extent(operand.address, operand.view)
    base = operand.owner
    while (base := getattr(base, "base", None)) is not None:
        if isinstance(base, np.ndarray):
            low, high = np.lib.array_utils.byte_bounds(base)
            if low <= own.start and own.stop <= high and high - low < len(own) + _SURROUNDINGS:
                widest = range(low, high)
    return widest


def _merged(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start < merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return merged
