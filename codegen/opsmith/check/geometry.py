"""What a call's shapes and params make of a spec's axes, and the way between tensors and loops."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from opsmith.check.formats import Array, Shape
from opsmith.errors import CallError
from opsmith.spec.model import Axis, Bound, Tensor, Variant

Params = Mapping[str, float]


def bound_value(bound: Bound, params: Params) -> int:
    return bound.offset + (int(params[bound.param]) if bound.param else 0)


def run_dims(axis: Axis, shape: Shape, params: Params) -> Shape:
    def position(bound: Bound | None) -> int | None:
        if bound is None or bound.param is None:
            return bound.offset if bound else None
        given = int(params[bound.param])
        place = given + bound.offset + (len(shape) if given < 0 else 0)
        if abs(given) > len(shape) or not 0 <= place <= len(shape):
            raise CallError(f"{bound.param} = {given} lies outside a shape of rank {len(shape)}")
        return place

    return shape[position(axis.run.start) : position(axis.run.stop)]


def axis_dims(axis: Axis, dims: Shape, params: Params) -> dict[str, Shape]:
    """The dimensions of an axis and of its parts."""
    split = axis.split
    if split is None:
        return {axis.name: dims}
    size = bound_value(split.size, params)
    divided = 0 if split.sized == split.outer else len(dims) - 1
    if not dims or size < 1 or dims[divided] % size:
        raise CallError(f"axis {axis.name} of shape {dims} cannot be split by {size}")
    rest = (*dims[:divided], dims[divided] // size, *dims[divided + 1 :])
    return {axis.name: dims, split.outer: rest, split.inner: rest} | {split.sized: (size,)}


@dataclass(frozen=True)
class Geometry:
    """`dims` holds the dimensions of every axis and part; `windows` what the op sees of each loop."""

    loops: tuple[str, ...]
    dims: dict[str, Shape]
    windows: dict[str, range]

    @classmethod
    def of(cls, variant: Variant, shapes: Mapping[str, Shape], params: Params) -> "Geometry":
        dims: dict[str, Shape] = {}
        for axis in variant.axes:
            dims |= axis_dims(axis, run_dims(axis, shapes[axis.run.tensor], params), params)
        windows = {loop: range(math.prod(dims[loop])) for loop in variant.loops}
        for axis in variant.axes:
            if axis.clip:
                start = bound_value(axis.clip.start, params)
                stop = start + bound_value(axis.clip.length, params)
                windows[axis.name] = windows[axis.name][max(start, 0) : max(stop, start, 0)]
        return cls(variant.loops, dims, windows)

    @property
    def sizes(self) -> dict[str, int]:
        return {loop: len(window) for loop, window in self.windows.items()}

    def shape(self, tensor: Tensor) -> Shape:
        return tuple(size for axis in tensor.axes for size in self.dims[axis])

    def to_loops(self, tensor: Tensor, array: Array) -> Array:
        """A tensor's window, with one dimension for each loop of the op."""
        seen = np.broadcast_to(array, self.shape(tensor)).reshape(self._extents(tensor))[self._window(tensor)]
        ordered = seen.transpose([tensor.loops.index(loop) for loop in self._in_order(tensor)])
        return ordered.reshape(
            [len(self.windows[loop]) if loop in tensor.loops else 1 for loop in self.loops]
        )

    def from_loops(self, tensor: Tensor, array: Array) -> Array:
        """The inverse of `to_loops`, with zeros outside the window."""
        in_order = self._in_order(tensor)
        seen = array.reshape([len(self.windows[loop]) for loop in in_order])
        whole = np.zeros(self._extents(tensor), array.dtype)
        whole[self._window(tensor)] = seen.transpose([in_order.index(loop) for loop in tensor.loops])
        return whole.reshape(self.shape(tensor))

    def _in_order(self, tensor: Tensor) -> list[str]:
        return [loop for loop in self.loops if loop in tensor.loops]

    def _extents(self, tensor: Tensor) -> Shape:
        return tuple(math.prod(self.dims[loop]) for loop in tensor.loops)

    def _window(self, tensor: Tensor) -> tuple[slice | EllipsisType, ...]:
        windows = (self.windows[loop] for loop in tensor.loops)
        return (*(slice(window.start, window.stop) for window in windows), ...)
