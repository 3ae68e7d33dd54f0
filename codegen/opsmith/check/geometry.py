"""What a call's shapes and params make of a spec's axes, and the way between tensors and loops."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import EllipsisType

import numpy as np
from sympy import Expr

from opsmith.check.bounded import Bounded
from opsmith.check.formats import INTEGERS, Array, Shape
from opsmith.check.scalar_rules import RULES
from opsmith.errors import CallError
from opsmith.ir.expr import Size
from opsmith.ir.functions import FloorDivide, Remainder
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

    assert axis.run
    return shape[position(axis.run.start) : position(axis.run.stop)]


def _computed_size(axis: Axis, sizes: Mapping[str, int], params: Params) -> int:
    def value_of(expr: Expr) -> Bounded:
        if isinstance(expr, Size):
            return Bounded.exact(math.prod(sizes[loop] for loop in expr.axes), INTEGERS)
        if not expr.args:
            return Bounded.exact(int(params[expr.name] if expr.is_Symbol else expr), INTEGERS)
        operands = [value_of(operand) for operand in expr.args]
        if isinstance(expr, FloorDivide | Remainder) and operands[1].value == 0:
            raise CallError(f"the size of axis {axis.name} divides by 0")
        return RULES[type(expr)].value(*operands)

    with np.errstate(all="ignore"):
        size = int(value_of(axis.size).value)
    if size < 0:
        raise CallError(f"axis {axis.name} would have the size {size}")
    return size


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
        runs = {a.name: run_dims(a, shapes[a.run.tensor], params) for a in variant.axes if a.run}
        return cls.of_runs(variant, runs, params)

    @classmethod
    def of_runs(cls, variant: Variant, runs: Mapping[str, Shape], params: Params) -> "Geometry":
        """`runs` holds the dimensions of each axis that is not computed."""
        geometry = cls(variant.loops, {}, {})
        dims, windows = geometry.dims, geometry.windows
        for axis in variant.axes:
            own = runs[axis.name] if axis.run else (_computed_size(axis, geometry.sizes, params),)
            dims |= axis_dims(axis, own, params)
            windows |= {loop: range(math.prod(dims[loop])) for loop in axis.loops}
            if axis.clip:
                start = bound_value(axis.clip.start, params)
                stop = start + bound_value(axis.clip.length, params)
                windows[axis.name] = windows[axis.name][max(start, 0) : max(stop, start, 0)]
        return geometry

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
