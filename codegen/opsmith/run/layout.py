"""An array without its memory."""

from collections.abc import Sequence
from typing import NamedTuple

Shape = tuple[int, ...]


class View(NamedTuple):
    """Strides count elements."""

    shape: Shape
    strides: Shape
    dtype: str


def dense_view(shape: Shape, dtype: str, inner_first: Sequence[int] | None = None) -> View:
    """A view without gaps, by default row-major. Sizes may be PyTorch's symbolic integers."""
    strides, step = [0] * len(shape), 1
    for dimension in inner_first or reversed(range(len(shape))):
        strides[dimension] = step
        size = shape[dimension]
        step = step * (max(size, 1) if isinstance(size, int) else size)
    return View(shape, tuple(strides), dtype)
