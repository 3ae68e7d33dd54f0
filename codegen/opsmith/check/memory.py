"""Lays arrays out in poisoned buffers, in the awkward ways that callers do."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from opsmith.check.formats import Array, Shape


class _Layout(NamedTuple):
    """`order` rearranges the dimensions, given the fastest first. `step` is the fastest one's stride, and
    `gap` follows it. A tensor starts `lead` elements into its buffer; with None, each at a place of its own.
    """

    order: Callable[[list[int]], list[int]] = list
    step: int = 1
    gap: int = 0
    lead: int | None = 0
    reverses: bool = False

    def strides(self, shape: Shape) -> list[int]:
        strides, step, gap = [0] * len(shape), self.step, self.gap
        for dim in self.order(list(reversed(range(len(shape))))):
            strides[dim] = step
            step, gap = step * (max(shape[dim], 1) + gap), 0
        return strides


_LAYOUTS = {
    "dense": _Layout(),
    "offset": _Layout(lead=1),
    "skewed": _Layout(lead=None),
    "padded": _Layout(gap=8),
    "ragged": _Layout(gap=3),
    "strided": _Layout(step=2),
    "transposed": _Layout(sorted),
    "channels_last": _Layout(lambda dims: sorted(dims, key=lambda dim: dim != 1)),
    "reversed": _Layout(reverses=True),
}
# A `mixed` call draws one of the others for each tensor.
LAYOUTS = (*_LAYOUTS, "mixed")

# All ones is a NaN in every floating-point type.
POISON = 0xFF
GUARD_BYTES = 256
_DEVICE_ALIGNMENT = 256


def address_sanitizer_is_loaded() -> bool:
    return hasattr(ctypes.CDLL(None), "__asan_init")


@dataclass(frozen=True)
class GuardedArray:
    """An array inside a buffer of bytes. `before` is the buffer as it was made."""

    view: Array
    buffer: Array
    before: Array = field(repr=False)

    def is_untouched(self) -> bool:
        return bool(np.array_equal(self.buffer, self.before))

    def surroundings_are_untouched(self) -> bool:
        """Whether the guard bands, and the gaps between strided elements, still hold poison."""
        offset = self.view.ctypes.data - self.buffer.ctypes.data
        changed = self.buffer != self.before
        if self.view.size:
            shape, strides = (*self.view.shape, self.view.itemsize), (*self.view.strides, 1)
            np.ndarray(shape, bool, changed, offset, strides)[...] = False
        return not changed.any()


@dataclass(frozen=True)
class Allocator:
    layout: str
    rng: np.random.Generator
    guard_bytes: int = GUARD_BYTES
    may_reverse: bool = True

    def input(self, values: Array) -> GuardedArray:
        """A dimension along which `values` has stride 0 keeps it."""
        stored = values[(*(slice(None, None if stride else 1) for stride in values.strides), ...)]
        guarded = self._allocate(stored.shape, stored.dtype, stored, self.may_reverse)
        if stored.shape == values.shape:
            return guarded
        return GuardedArray(np.broadcast_to(guarded.view, values.shape), guarded.buffer, guarded.before)

    def result(self, shape: Shape, dtype: np.dtype[np.generic], values: Array | None = None) -> GuardedArray:
        return self._allocate(shape, dtype, values, may_reverse=False)

    def workspace(self, size: int, poison: int, misalignment: int) -> GuardedArray:
        buffer = np.full(_DEVICE_ALIGNMENT + size + 2 * self.guard_bytes, poison, np.uint8)
        start = self.guard_bytes + (misalignment - buffer.ctypes.data - self.guard_bytes) % _DEVICE_ALIGNMENT
        return GuardedArray(buffer[start : start + size], buffer, buffer.copy())

    def _allocate(
        self, shape: Shape, dtype: np.dtype[np.generic], values: Array | None, may_reverse: bool
    ) -> GuardedArray:
        layout = _LAYOUTS[
            LAYOUTS[self.rng.integers(len(_LAYOUTS))] if self.layout == "mixed" else self.layout
        ]
        strides = layout.strides(shape)
        lead = int(self.rng.integers(8)) if layout.lead is None else layout.lead
        span = (
            0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        )
        start = self.guard_bytes + lead * dtype.itemsize
        buffer = np.full(start + span * dtype.itemsize + self.guard_bytes, POISON, np.uint8)
        view: Array = np.ndarray(shape, dtype, buffer, start, [step * dtype.itemsize for step in strides])
        if layout.reverses and may_reverse and shape:
            view = np.flip(view, int(self.rng.integers(len(shape))))
        if values is not None:
            view[...] = values
        return GuardedArray(view, buffer, buffer.copy())
