"""Finds input shapes, and the params that bound axes, for which a spec's axes have about the wanted sizes."""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from opsmith.check.formats import Shape
from opsmith.check.geometry import Geometry, bound_value, run_dims
from opsmith.check.graph import graph_of
from opsmith.errors import CallError, SpecError
from opsmith.ir.expr import Size, axes_of, names_in
from opsmith.spec.model import Axis, Bound, Param, Tensor, Variant

_ATTEMPTS = 200
_FURTHER_ATTEMPTS = 16
_COMPROMISES = 12
# With computed axes a value may have this many times the elements that were asked for, or be small.
_GROWTH, _SMALL = 4, 2**16
# Strides, paddings, widths and counts.
_SIZE_PARAMS = (0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 8)
_GROUP_SIZES = (1, 2, 3, 4, 8)


@dataclass(frozen=True)
class Sizing:
    shapes: dict[str, Shape]
    params: Mapping[str, float]


def find_sizing(variant: Variant, sizes: Mapping[str, int], rng: np.random.Generator) -> Sizing:
    """Proposes dimensions for each axis until the spec's runs read the same ones back.

    A computed axis gets its size only if it `is_free`, and is empty only if it is asked to be or must be.
    """
    budget = max(_GROWTH * math.prod(max(size, 1) for size in sizes.values()), _SMALL)
    for wanted in _compromises(variant, sizes, rng):
        for attempt in range(_ATTEMPTS if wanted is sizes and not _computed(variant) else _FURTHER_ATTEMPTS):
            # Some axes admit no dimension at all, so later attempts may drop one that was asked to be long.
            insist = attempt < (_FURTHER_ATTEMPTS if _computed(variant) else _ATTEMPTS) // 2
            with suppress(CallError):
                if sizing := _propose(variant, wanted, budget, rng, insist):
                    return sizing
    raise SpecError(
        f"found no input shapes that fit the axes of {variant.label}",
        variant.location,
        "check that each axis's run is where its tensor lists that axis"
        + (", and that small params give no computed axis a negative size" if _computed(variant) else ""),
    )


def is_free(axis: Axis) -> bool:
    """Whether a call can give it any size, whatever those of the other axes."""
    return axis.size is None or (bool(names_in(axis.size)) and not axis.size.has(Size))


def _computed(variant: Variant) -> list[Axis]:
    return [axis for axis in variant.axes if axis.run is None]


def _compromises(
    variant: Variant, sizes: Mapping[str, int], rng: np.random.Generator
) -> Iterator[Mapping[str, int]]:
    """Computed axes rule out some sizes, as of a window wider than its signal, and make others too costly."""
    yield sizes
    if not _computed(variant):
        return
    free = [axis.name for axis in variant.axes if is_free(axis)]
    lengths = [sizes[name] for name in free]
    for _ in range(_COMPROMISES):
        for _ in free:
            yield {**sizes, **dict(zip(free, rng.permutation(lengths).tolist(), strict=True))}
        lengths = [size // 2 + 1 if size > 64 else size + int(rng.integers(1, 9)) for size in lengths]
    for longest in (8, 64, 512):
        yield dict.fromkeys(sizes, 0) | {name: int(rng.integers(longest // 2, longest)) for name in free}


def admits(param: Param, value: float) -> bool:
    return {"positive": value > 0, "nonnegative": value >= 0, None: True}[param.assume]


def _propose(
    variant: Variant, sizes: Mapping[str, int], budget: int, rng: np.random.Generator, insist: bool
) -> Sizing | None:
    params: dict[str, int] = {}
    runs = {}
    for axis in variant.axes:
        size = sizes[axis.name]
        runs[axis.name] = _factor(size, _draw_rank(axis, rng, at_least_one=insist and size != 1), rng)
        if axis.split and runs[axis.name]:
            runs[axis.name] = _divisible(axis, runs[axis.name], params, rng)
        if axis.run is None:
            _draw_size_params(variant, axis, runs[axis.name][0], params, rng)
        if axis.clip:
            _draw_window(axis, size, params, rng)
    geometry = Geometry.of_runs(variant, runs, params)
    shapes = {tensor.name: geometry.shape(tensor) for tensor in variant.inputs}
    for axis in variant.axes:
        if axis.run:
            params |= _run_bounds(variant, axis, shapes[axis.run.tensor], runs[axis.name], params, rng)
    if not all(admits(param, params[param.name]) for param in variant.params if param.name in params):
        return None
    geometry = Geometry.of(variant, shapes, params)
    shapes = {tensor.name: geometry.shape(tensor) for tensor in variant.inputs}
    if any(run_dims(a, shapes[a.run.tensor], params) != geometry.dims[a.name] for a in variant.axes if a.run):
        return None
    if computed := _computed(variant):
        is_empty = all(sizes.values()) and any(geometry.dims[axis.name] == (0,) for axis in computed)
        if is_empty or _most_elements(variant, geometry) > budget:
            return None
    return Sizing({t.name: _broadcast_shape(t, shapes[t.name], rng) for t in variant.inputs}, params)


def _most_elements(variant: Variant, geometry: Geometry) -> int:
    sizes = geometry.sizes
    return max(math.prod(sizes[loop] for loop in span) for span in _spans(variant))


@lru_cache(maxsize=64)
def _spans(variant: Variant) -> set[frozenset[str]]:
    return {axes_of(expr, variant.scope) for expr in graph_of(variant)}


def _draw_size_params(
    variant: Variant, axis: Axis, size: int, params: dict[str, int], rng: np.random.Generator
) -> None:
    """A free axis takes its size from its first param. A default may be what makes a size fit."""
    own = [param for param in variant.params if param.name in names_in(axis.size)]
    for param in own:
        if param.type == "bool":
            value: int = bool(rng.integers(2))
        elif is_free(axis) and param is own[0] and rng.random() < 0.9:
            value = size
        elif param.default is not None and rng.random() < 0.2:
            value = int(param.default)
        else:
            value = int(rng.choice([small for small in _SIZE_PARAMS if admits(param, small)]))
        params.setdefault(param.name, value)


def _draw_rank(axis: Axis, rng: np.random.Generator, at_least_one: bool) -> int:
    if axis.clip or axis.run is None:
        return 1
    start, stop = axis.run.start or Bound(None, 0), axis.run.stop
    if stop is None and start.param is None and start.offset < 0:
        return -start.offset
    if stop and start.param == stop.param and (start.param or (start.offset < 0) == (stop.offset < 0)):
        return max(stop.offset - start.offset, 0)
    return int(rng.choice([1, 1, 1, 2, 2, 3, 4] if at_least_one else [0, 0, 1, 1, 2]))


def _factor(size: int, rank: int, rng: np.random.Generator) -> Shape:
    dims = []
    for _ in range(rank - 1):
        dims.append(int(rng.choice([factor for factor in range(2, 9) if size % factor == 0] or [1])))
        size //= dims[-1]
    return (*dims, size) if rank else ()


def _divisible(axis: Axis, dims: Shape, params: dict[str, int], rng: np.random.Generator) -> Shape:
    assert axis.split
    bound, at = axis.split.size, 0 if axis.split.sized == axis.split.outer else len(dims) - 1
    if bound.param:
        small = int(rng.choice([size for size in _GROUP_SIZES if size <= max(dims[at], 1)]))
        wanted = small if rng.random() < 0.7 else max(dims[at] // small, 1)
        params.setdefault(bound.param, wanted - bound.offset)
    size = max(bound_value(bound, params), 1)
    return (*dims[:at], -(-dims[at] // size) * size, *dims[at + 1 :])


def _draw_window(axis: Axis, size: int, params: dict[str, int], rng: np.random.Generator) -> None:
    """Most windows lie inside the axis; some hang over its ends."""
    assert axis.clip
    start = int(rng.choice([place for place in (0, 0, 0, 1, 3, 8, -2) if place < max(size - 1, 1)]))
    length = max(size - start + int(rng.choice([0, 0, -1, -8, 5])), 2 - min(start, 0))
    for bound, value in ((axis.clip.start, start), (axis.clip.length, length)):
        if bound.param:
            params.setdefault(bound.param, value - bound.offset)


def _run_bounds(
    variant: Variant, axis: Axis, shape: Shape, dims: Shape, params: dict[str, int], rng: np.random.Generator
) -> dict[str, int]:
    """Values of a run's open params under which it reads `dims` back, if its own tensor lists the axis."""
    assert axis.run
    bounds = (axis.run.start, axis.run.stop)
    open_params = list(dict.fromkeys(b.param for b in bounds if b and b.param and b.param not in params))
    candidates = rng.permutation(np.arange(-len(shape), len(shape) + 1)).tolist()
    is_listed = axis.name in variant.tensors[axis.run.tensor].axes
    for values in itertools.product(candidates, repeat=len(open_params)):
        tried = dict(zip(open_params, values, strict=True))
        with suppress(CallError):
            if run_dims(axis, shape, params | tried) == dims or not is_listed:
                return tried
    raise CallError(f"no run of {shape} is {dims}")


def _broadcast_shape(tensor: Tensor, shape: Shape, rng: np.random.Generator) -> Shape:
    """A `broadcast` input may lack leading dimensions, or have length 1 in any."""
    if not tensor.broadcast or rng.random() < 0.4:
        return shape
    kept = shape[rng.integers(max(len(shape), 1)) :]
    return tuple(1 if rng.random() < 0.35 else size for size in kept)
