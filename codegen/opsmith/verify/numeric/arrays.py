"""Values along axes, which broadcast by name."""

from collections.abc import Callable
from functools import lru_cache
from math import prod
from typing import NamedTuple

from opsmith.verify.budget import spend
from opsmith.verify.numeric.arithmetic import Real
from opsmith.verify.numeric.points import Shape, positions

STEPS_PER_NODE = 3


class Array(NamedTuple):
    shape: Shape
    items: list[Real]

    def spread(self, shape: Shape) -> list[Real]:
        """The items, broadcast to a shape that has all of this one's axes, in any order."""
        return self.items if shape == self.shape else [self.items[i] for i in _sources(self.shape, shape)]

    def rows(self, axes: Shape) -> "Array":
        """Without these axes: each item is the list of the elements along them, in row-major order."""
        kept = tuple(axis for axis in self.shape if axis not in axes)
        items, count = self.spread(kept + axes), prod(length for _, length in axes)
        spend(3 * STEPS_PER_NODE + len(items))
        return Array(kept, [items[start : start + count] for start in range(0, len(items), count)])


@lru_cache(maxsize=1024)
def _sources(shape: Shape, wider: Shape) -> list[int]:
    places = [wider.index(axis) for axis in shape]
    flat = {index: position for position, index in enumerate(positions(shape))}
    return [flat[tuple(index[place] for place in places)] for index in positions(wider)]


def elementwise(function: Callable[..., Real], *arrays: Array) -> Array:
    shape = arrays[0].shape
    if any(array.shape != shape for array in arrays):
        shape = tuple(sorted({axis for array in arrays for axis in array.shape}))
    columns = [array.spread(shape) for array in arrays]
    spend(STEPS_PER_NODE + len(columns[0]))
    return Array(shape, list(map(function, *columns)))
