"""Reads and scatters at indices, which may themselves be uncertain, as that of a near tie is.

`dims` are the dimensions that the index counts along, in row-major order.
"""

import math

import numpy as np

from opsmith.check.bounded import Bounded, chain_roundoffs, rounded
from opsmith.check.formats import INTEGERS, Array, Shape

Dims = tuple[int, ...]

# An index that may be further off than this may be any.
_MOST_STEPS = 2
_NOWHERE = -1


class _Places:
    """Where indices point in an array of some shape."""

    def __init__(self, shape: Shape, index: Array, dims: Dims) -> None:
        sizes = [shape[dim] for dim in dims]
        self._shape = shape
        self._is_inside = (index >= 0) & (index < math.prod(sizes)) & (index == np.floor(index))
        rest, flat = np.where(self._is_inside, index, 0).astype(np.int64), np.zeros((), np.int64)
        for dim in reversed(dims):
            rest, own = np.divmod(rest, max(shape[dim], 1))
            flat = flat + own * math.prod(shape[dim + 1 :])
        for dim in set(range(len(shape))).difference(dims):
            own = np.arange(shape[dim]).reshape([-1 if other == dim else 1 for other in range(len(shape))])
            flat = flat + own * math.prod(shape[dim + 1 :])
        self._flat = flat

    def take(self, array: Array, outside: float = 0) -> Array:
        if not array.size:
            return np.full(self._flat.shape, outside, array.dtype)
        return np.where(self._is_inside, array.ravel()[self._flat], outside)

    def add(self, terms: Array) -> Array:
        flat, is_inside, terms = np.broadcast_arrays(self._flat, self._is_inside, terms)
        sums = np.zeros(math.prod(self._shape), terms.dtype)
        np.add.at(sums, flat[is_inside], terms[is_inside])
        return sums.reshape(self._shape)


def _rivals(index: Bounded) -> tuple[list[Array], Array]:
    """The values that a kernel may find for the index, and where they are too many to list."""
    if index.options:
        return list(index.options), np.isnan(index.options[0]) | np.isinf(index.error)
    nearest = np.rint(index.value)
    steps = (nearest + step for step in range(-_MOST_STEPS, _MOST_STEPS + 1))
    rivals = [np.where(np.abs(rival - index.value) <= index.error, rival, index.value) for rival in steps]
    if index.precision is not INTEGERS:
        # A float may also miss every whole number.
        rivals.append(np.where(index.error > 0, _NOWHERE, index.value))
    return rivals, index.error > _MOST_STEPS


def _finite_or_unchecked(error: Array) -> Array:
    return np.where(np.isnan(error), np.inf, error)


def read(body: Bounded, index: Bounded, dims: Dims, outside: float = 0) -> Bounded:
    """At an uncertain index, any of the elements that it may point to is right."""
    places = _Places(body.shape, index.value, dims)
    value, error = places.take(body.value, outside), places.take(body.error)
    if not index.error.any():
        return Bounded(value, error, body.precision, tuple(places.take(o, outside) for o in body.options))
    rivals, is_any = _rivals(index)
    spread = error
    for rival in (_Places(body.shape, rival, dims) for rival in rivals):
        spread = np.maximum(spread, np.abs(rival.take(body.value, outside) - value) + rival.take(body.error))
    highest = (body.value + body.error).max(dims, keepdims=True, initial=outside)
    lowest = (body.value - body.error).min(dims, keepdims=True, initial=outside)
    spread = np.where(is_any, np.maximum(highest - value, value - lowest), spread)
    return Bounded(value, np.where(index.error > 0, _finite_or_unchecked(spread), error), body.precision)


def scattered(terms: Bounded, index: Bounded, dims: Dims, shape: Shape) -> Bounded:
    """The sums, in an array of `shape`. A term with an uncertain index may be in any that it may reach."""
    places = _Places(shape, index.value, dims)
    sizes, inherited = places.add(np.abs(terms.value)), places.add(terms.error)
    counts = places.add(np.ones(terms.shape))
    rounding = np.where(counts > 1, chain_roundoffs(counts) * terms.precision.roundoff * sizes, 0)
    sums = rounded(
        places.add(terms.value), inherited + rounding, None, Bounded(sizes, inherited, terms.precision)
    )
    if not index.error.any():
        return sums
    rivals, is_any = _rivals(index)
    at_stake = np.where(index.error > 0, _finite_or_unchecked(np.abs(terms.value) + terms.error), 0)
    anywhere = _Places(shape, np.zeros(index.shape), dims).add(np.where(is_any, at_stake, 0))
    moved = [places.add(at_stake), anywhere.sum(dims, keepdims=True)]
    for rival in rivals:
        moved.append(_Places(shape, rival, dims).add(np.where(rival != index.value, at_stake, 0)))
    return sums.widened(sum(moved))
