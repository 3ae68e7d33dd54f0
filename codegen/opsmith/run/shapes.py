"""Finds the dimensions of an op's axes from its tensors, and holds every tensor to them.

Sizes are only compared, multiplied and divided, so they may be PyTorch's symbolic integers.
"""

import itertools
from collections.abc import Mapping, Sequence

from opsmith.errors import CallError
from opsmith.signature import Axis, Bound, Split, Tensor, Variant

Shape = tuple[int, ...]
Dims = dict[str, Shape]

# Ranks are tried up to this much above the largest given one, for an input that the backward is not given.
_HIDDEN_DIMS = 4


def run_of(axis: Axis, rank: int, params: Mapping[str, int]) -> range:
    """The positions of an axis's dimensions in the tensor that defines it."""

    def position(bound: int | Bound | None) -> int | None:
        if not isinstance(bound, Bound):
            return bound
        value = params[bound.param]
        found = (value + rank if value < 0 else value) + bound.offset
        if not (-rank <= value <= rank and 0 <= found <= rank):
            raise CallError(f"{bound.param}={value} is out of range, as `{axis.tensor}` has rank {rank}")
        return found

    return range(rank)[position(axis.start) : position(axis.stop)]


def _split_size(split: Split, params: Mapping[str, int]) -> int:
    return params[split.size.param] + split.size.offset if isinstance(split.size, Bound) else split.size


def _parts(axis: Axis, split: Split, run: Shape, params: Mapping[str, int]) -> Dims:
    size = _split_size(split, params)
    outer_is_sized = split.sized == split.outer
    divided = (run[0] if outer_is_sized else run[-1]) if run else 1
    if size <= 0 or divided % size != 0:
        why = f" ({split.size.param})" if isinstance(split.size, Bound) else ""
        raise CallError(
            f"axis `{axis.name}` of `{axis.tensor}` has length {divided}, which {size}{why} does not divide"
        )
    quotient = (divided // size,) if run else ()
    if outer_is_sized:
        return {split.outer: (size,), split.inner: (*quotient, *run[1:])}
    return {split.outer: (*run[:-1], *quotient), split.inner: (size,)}


def axis_dims(variant: Variant, shapes: Mapping[str, Shape], params: Mapping[str, int]) -> Dims:
    """The dimensions of every axis, and of the parts of those that are split."""
    if absent := [name for name in variant.sources if name not in shapes]:
        shapes = {**shapes, **_recover(variant, absent, shapes, params)}
    dims: Dims = {}
    for axis in variant.axes:
        source = shapes[axis.tensor]
        run = dims[axis.name] = tuple(source[i] for i in run_of(axis, len(source), params))
        if axis.split:
            dims |= _parts(axis, axis.split, run, params)
    return dims


def shape_of(tensor: Tensor, dims: Dims) -> Shape:
    return tuple(size for axis in tensor.axes for size in dims[axis])


def check_shape(name: str, tensor: Tensor, shape: Shape, dims: Dims) -> None:
    wanted = shape_of(tensor, dims)
    if not wanted:
        fits, demand = all(size == 1 for size in shape), "hold one element"
    elif tensor.broadcast:
        pairs = zip(reversed(shape), reversed(wanted), strict=False)
        fits = len(shape) <= len(wanted) and all(size == full or size == 1 for size, full in pairs)
        demand = "broadcast to shape {}"
    else:
        fits, demand = len(shape) == len(wanted) and shape == wanted, "have shape {}"
    if not fits:
        axes = ", ".join(f"{axis} = {dims[axis]}" for axis in tensor.axes)
        because = f" ({axes})" if axes else ""
        raise CallError(f"`{name}` has shape {shape} but must {demand.format(wanted)}{because}")


def _recover(
    variant: Variant, absent: Sequence[str], shapes: Mapping[str, Shape], params: Mapping[str, int]
) -> dict[str, Shape]:
    """The shapes of the defining inputs that a backward was not given, from the tensors that it was."""
    exact = {name: shape for name, shape in shapes.items() if not variant.tensors[name].broadcast}
    found = {}
    for name in absent:
        twins = [other for other in exact if variant.tensors[other].axes == variant.tensors[name].axes]
        if twins:
            found[name] = exact[twins[0]]
    if not (unknown := [name for name in absent if name not in found]):
        return found

    exact |= found
    ranks = range(max(map(len, exact.values()), default=0) + _HIDDEN_DIMS + 1)
    guesses = itertools.product(ranks, repeat=len(unknown))
    readings = [_read(variant, dict(zip(unknown, guess, strict=True)), exact, params) for guess in guesses]
    possible = [reading for reading in readings if reading is not None]
    if len(possible) != 1 or len(possible[0]) != len(unknown):
        names = " and ".join(f"`{name}`" for name in unknown)
        raise CallError(f"the tensors given do not fix the shape of {names}; pass it too (it is not read)")
    return found | possible[0]


def _read(
    variant: Variant, ranks: Mapping[str, int], shapes: Mapping[str, Shape], params: Mapping[str, int]
) -> dict[str, Shape] | None:
    """Those inputs' shapes that are fixed if they have these ranks, or None if they cannot have them."""
    # For each dimension of an axis: its input, its position there, and by how much it was divided.
    origins: dict[str, list[tuple[str, int, int] | None]] = {}
    for axis in variant.axes:
        rank = ranks[axis.tensor] if axis.tensor in ranks else len(shapes[axis.tensor])
        try:
            run = run_of(axis, rank, params)
        except CallError:
            return None
        origins[axis.name] = [(axis.tensor, position, 1) for position in run]
        if split := axis.split:
            divided = run[:1] if split.sized == split.outer else run[-1:]
            size = _split_size(split, params)
            rest = split.inner if split.sized == split.outer else split.outer
            origins[rest] = [(axis.tensor, position, size if position in divided else 1) for position in run]
            origins[split.sized] = [None]

    def origins_of(name: str) -> list[tuple[str, int, int] | None]:
        return [origin for axis in variant.tensors[name].axes for origin in origins[axis]]

    if any(len(origins_of(name)) != rank for name, rank in ranks.items()):
        return None
    sizes: dict[tuple[str, int], int] = {}
    for name, shape in shapes.items():
        if not variant.tensors[name].axes:
            continue
        if len(origins_of(name)) != len(shape):
            return None
        sizes |= {o[:2]: size * o[2] for o, size in zip(origins_of(name), shape, strict=True) if o}
    return {
        name: tuple(sizes[name, position] for position in range(rank))
        for name, rank in ranks.items()
        if all((name, position) in sizes for position in range(rank))
    }
