"""Finds input shapes, and the params that bound axes, for which a spec's axes have about the wanted sizes."""

import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from opsmith.check.formats import Shape
from opsmith.check.geometry import Geometry, axis_dims, bound_value, run_dims
from opsmith.errors import CallError, SpecError
from opsmith.spec.model import Axis, Bound, Param, Tensor, Variant

_ATTEMPTS = 200
_GROUP_SIZES = (1, 2, 3, 4, 8)


@dataclass(frozen=True)
class Sizing:
    shapes: dict[str, Shape]
    params: Mapping[str, float]


def find_sizing(variant: Variant, sizes: Mapping[str, int], rng: np.random.Generator) -> Sizing:
    """Proposes dimensions for each axis until the spec's runs read the same ones back."""
    for attempt in range(_ATTEMPTS):
        # Some axes admit no dimension at all, so later attempts may drop one that was asked to be long.
        with suppress(CallError):
            if sizing := _propose(variant, sizes, rng, insist=attempt < _ATTEMPTS // 2):
                return sizing
    raise SpecError(
        f"found no input shapes that fit the axes of {variant.label}",
        variant.location,
        "check that each axis's run is where its tensor lists that axis",
    )


def admits(param: Param, value: float) -> bool:
    return {"positive": value > 0, "nonnegative": value >= 0, None: True}[param.assume]


def _propose(
    variant: Variant, sizes: Mapping[str, int], rng: np.random.Generator, insist: bool
) -> Sizing | None:
    params: dict[str, int] = {}
    runs = {}
    for axis in variant.axes:
        size = sizes[axis.name]
        runs[axis.name] = _factor(size, _draw_rank(axis, rng, at_least_one=insist and size != 1), rng)
        if axis.split and runs[axis.name]:
            runs[axis.name] = _divisible(axis, runs[axis.name], params, rng)
        if axis.clip:
            _draw_window(axis, size, params, rng)
    dims = {name: part for a in variant.axes for name, part in axis_dims(a, runs[a.name], params).items()}
    shapes = {tensor.name: sum((dims[axis] for axis in tensor.axes), ()) for tensor in variant.inputs}
    for axis in variant.axes:
        params |= _run_bounds(variant, axis, shapes[axis.run.tensor], runs[axis.name], params, rng)
    if not all(admits(param, params[param.name]) for param in variant.params if param.name in params):
        return None
    geometry = Geometry.of(variant, shapes, params)
    shapes = {tensor.name: geometry.shape(tensor) for tensor in variant.inputs}
    if any(run_dims(a, shapes[a.run.tensor], params) != geometry.dims[a.name] for a in variant.axes):
        return None
    return Sizing({t.name: _broadcast_shape(t, shapes[t.name], rng) for t in variant.inputs}, params)


def _draw_rank(axis: Axis, rng: np.random.Generator, at_least_one: bool) -> int:
    if axis.clip:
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
