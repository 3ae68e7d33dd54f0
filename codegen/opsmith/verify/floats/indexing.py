"""Reads, scatters, scans and ranks on arrays that have one dimension for each loop."""

from dataclasses import dataclass
from math import prod

import numpy as np

from opsmith.verify.floats.special import Array


@dataclass(frozen=True)
class Line:
    """Some dimensions, which count as one in row-major order."""

    dims: tuple[int, ...]
    lengths: tuple[int, ...]

    def elements(self, array: Array) -> Array:
        """The elements along it, in a new first dimension. Its own dimensions are left with length 1."""
        own = dict(zip(self.dims, self.lengths, strict=True))
        whole = np.broadcast_to(array, [own.get(dim, length) for dim, length in enumerate(array.shape)])
        kept = [1 if dim in own else length for dim, length in enumerate(array.shape)]
        return np.moveaxis(whole, self.dims, range(len(own))).reshape(prod(self.lengths), *kept)

    def indices(self, rank: int) -> Array:
        index = np.zeros((1,) * rank, np.int64)
        for dim, length in zip(self.dims, self.lengths, strict=True):
            index = index * length + np.arange(length).reshape([-1 if d == dim else 1 for d in range(rank)])
        return index


def read(line: Line, body: Array, index: Array) -> Array:
    return _taken(line.elements(body), index, 0)


def scattered_terms(sources: Line, targets: Line, body: Array, index: Array) -> Array:
    return np.where(sources.elements(index) == targets.indices(index.ndim), sources.elements(body), 0)


def scan(line: Line, body: Array, factor: Array) -> Array:
    terms, factors = np.broadcast_arrays(line.elements(body), line.elements(factor))
    states = [terms[0]]
    for term, multiplier in zip(terms[1:], factors[1:], strict=True):
        states.append(multiplier * states[-1] + term)
    return _taken(np.stack(states), line.indices(body.ndim), 0)


def scanned_sizes(line: Line, body: Array, factor: Array) -> Array:
    """The magnitudes of a scan's terms, added up to one term."""
    return scan(line, np.abs(body), np.abs(factor))[None]


def ranked(line: Line, body: Array, rank: Array) -> Array:
    elements = line.elements(body)
    return _taken(np.lexsort((-elements, ~np.isnan(elements)), axis=0), rank, -1)


def _taken(elements: Array, index: Array, outside: int) -> Array:
    is_inside = (index >= 0) & (index < len(elements)) & (index == np.floor(index))
    places = np.where(is_inside, index, 0).astype(np.int64)
    return np.where(is_inside, np.take_along_axis(elements, places[None], 0)[0], outside)
