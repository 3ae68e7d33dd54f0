"""Gives every tensor of a call its shape, strides and type. Like shapes.py, it takes symbolic sizes."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from opsmith.errors import CallError
from opsmith.run.shapes import Dims, Shape, axis_dims, check_shape, shape_of
from opsmith.signature import Direction, Tensor, Variant

HALF_TYPES = ("float16", "bfloat16")


class View(NamedTuple):
    """An array without its memory. Strides count elements."""

    shape: Shape
    strides: Shape
    dtype: str


def dense_view(shape: Shape, dtype: str, like: View | None = None) -> View:
    """A view without gaps: row-major, or with its dimensions in the order in which `like` has them."""
    order = list(range(len(shape)))
    if like is not None:
        telling = [d for d in order if like.shape[d] > 1 and like.strides[d] != 0]
        by_stride = sorted(telling, key=lambda d: -abs(like.strides[d]))
        for place, dimension in zip(telling, by_stride, strict=True):
            order[place] = dimension
    strides, step = [0] * len(shape), 1
    for dimension in reversed(order):
        strides[dimension] = step
        step = step * shape[dimension] if shape[dimension] != 0 else step
    return View(shape, tuple(strides), dtype)


def deciding_tensor(variant: Variant, views: Mapping[str, View]) -> str | None:
    """The tensor whose type is that of the call: a whole one, or else one that is not just kept wide."""
    open_names = [name for name in views if variant.tensors[name].dtype is None]
    return min(
        open_names,
        key=lambda name: (variant.tensors[name].partial) * (1 + (views[name].dtype == "float32")),
        default=None,
    )


def _call_type(variant: Variant, views: Mapping[str, View]) -> str:
    decider = deciding_tensor(variant, views)
    call_type = views[decider].dtype if decider else "float32"
    for name, view in views.items():
        tensor = variant.tensors[name]
        if tensor.dtype:
            if view.dtype != tensor.dtype:
                raise CallError(f"`{name}` is {view.dtype} but must be {tensor.dtype}")
        elif "float" not in view.dtype:
            raise CallError(f"`{name}` is {view.dtype} but must be float16, bfloat16, float32 or float64")
        elif view.dtype != call_type and not (tensor.partial and view.dtype == "float32"):
            also = ", or float32" if tensor.partial and call_type != "float32" else ""
            raise CallError(f"`{name}` is {view.dtype} but must be {call_type} like `{decider}`{also}")
    return call_type


def _model(variant: Variant, tensor: Tensor, rank: int, given: Mapping[str, View]) -> View | None:
    """The given tensor whose layout a result takes over: its own input, or the first along the same axes."""
    if tensor.name in given:
        return given[tensor.name]
    whole = {part: axis.name for axis in variant.axes if axis.split for part in axis.split[:2]}
    axes = [whole.get(axis, axis) for axis in tensor.axes]
    for name, view in given.items():
        other = variant.tensors[name]
        if not other.broadcast and len(view.shape) == rank and [whole.get(a, a) for a in other.axes] == axes:
            return view
    return None


def _new_type(variant: Variant, tensor: Tensor, given: Mapping[str, View], call_type: str, wide: bool) -> str:
    if tensor.name in given:
        return given[tensor.name].dtype
    if tensor.dtype or not tensor.partial:
        return tensor.dtype or call_type
    if tensor in variant.inputs:
        # The gradient of a bias that was not passed goes with the weight that was.
        peers = [t.name for t in variant.inputs if t.name in given and t.axes == tensor.axes and not t.dtype]
        return given[peers[0]].dtype if peers else call_type
    return "float32" if call_type in HALF_TYPES and (wide or tensor in variant.saved) else call_type


def _new_shape(name: str, tensor: Tensor, known: Mapping[str, View], dims: Dims, wanted: bool) -> Shape:
    for twin in (tensor.name, f"d{tensor.name}"):
        if twin in known and (twin == tensor.name or tensor.broadcast):
            return known[twin].shape
    if tensor.broadcast and wanted and not tensor.optional:
        raise CallError(f"`{name}` takes the shape of `{tensor.name}`; pass that too (it is not read)")
    return shape_of(tensor, dims)


def lay_out(
    variant: Variant,
    direction: Direction,
    params: Mapping[str, int],
    given: Mapping[str, View],
    out: Mapping[str, View],
    skipped: Collection[str] = (),
    wide_outputs: bool = False,
) -> dict[str, View]:
    """Check the given tensors and destinations, and describe all tensors that the library must know of.

    `wide_outputs` makes the reduced outputs of a 16-bit call float32, as its saved statistics are.
    """
    known = {**given, **out}
    dims = axis_dims(variant, {name: view.shape for name, view in known.items()}, params)
    # The defining inputs come first, since a fault of theirs would be blamed on the others.
    for name in sorted(known, key=lambda name: name not in variant.sources):
        check_shape(name, variant.tensors[name], known[name].shape, dims)
    call_type = _call_type(variant, known)

    views = {}
    results = variant.results[direction]
    for name in (*variant.sources, *variant.operands[direction], *results):
        tensor = variant.tensors[name]
        if name in known:
            views[name] = known[name]
            if tensor.broadcast and tensor.name in given and known[name].shape != given[tensor.name].shape:
                raise CallError(
                    f"`{name}` has shape {known[name].shape} but must have that of `{tensor.name}`, "
                    f"{given[tensor.name].shape}"
                )
        else:
            shape = _new_shape(name, tensor, known, dims, name in results and name not in skipped)
            dtype = _new_type(variant, tensor, given, call_type, wide_outputs)
            views[name] = dense_view(shape, dtype, _model(variant, tensor, len(shape), given))
    return views
