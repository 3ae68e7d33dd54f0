"""Lays arrays out in poisoned buffers, in the awkward ways that callers do."""

import ctypes
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from opsmith.check.formats import Array, Shape

# `offset` starts every tensor one element into its buffer, and `skewed` each at an offset of its own.
Layout = Literal[
    "dense",
    "offset",
    "skewed",
    "padded",
    "ragged",
    "strided",
    "transposed",
    "channels_last",
    "reversed",
    "mixed",
]
LAYOUTS: tuple[Layout, ...] = get_args(Layout)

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
    layout: Layout
    rng: np.random.Generator
    guard_bytes: int = GUARD_BYTES

    def input(self, values: Array) -> GuardedArray:
        """A dimension along which `values` has stride 0 keeps it."""
        stored = values[(*(slice(None, None if stride else 1) for stride in values.strides), ...)]
        guarded = self._allocate(stored.shape, stored.dtype, stored, may_reverse=True)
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
        layout = self.layout if self.layout != "mixed" else LAYOUTS[self.rng.integers(len(LAYOUTS) - 1)]
        strides = _strides(shape, layout)
        lead = {"offset": 1, "skewed": int(self.rng.integers(8))}.get(layout, 0)
        span = (
            0 if 0 in shape else 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
        )
        start = self.guard_bytes + lead * dtype.itemsize
        buffer = np.full(start + span * dtype.itemsize + self.guard_bytes, POISON, np.uint8)
        view: Array = np.ndarray(shape, dtype, buffer, start, [step * dtype.itemsize for step in strides])
        if layout == "reversed" and may_reverse and shape:
            view = np.flip(view, int(self.rng.integers(len(shape))))
        if values is not None:
            view[...] = values
        return GuardedArray(view, buffer, buffer.copy())


def _strides(shape: Shape, layout: Layout) -> list[int]:
    fastest_first = list(reversed(range(len(shape))))
    if layout == "transposed":
        fastest_first.reverse()
    if layout == "channels_last" and len(shape) > 2:
        fastest_first = [1, *(dim for dim in fastest_first if dim != 1)]
    gap = {"padded": 8, "ragged": 3}.get(layout, 0)
    strides, step = [0] * len(shape), 2 if layout == "strided" else 1
    for dim in fastest_first:
        strides[dim] = step
        step *= max(shape[dim], 1) + gap
        gap = 0
    return strides
