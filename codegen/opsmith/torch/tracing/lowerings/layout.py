"""Views, and ops that only move elements by a fixed rule."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opsmith.torch.tracing.axes import Axis, Size, example_of, free_loops, joined, known_equal
from opsmith.torch.tracing.lowerings.table import lowers, writes_back
from opsmith.torch.tracing.terms import Term, call, walk, where
from opsmith.torch.tracing.values import Builder, Dim, Value, index_along, is_one, require

_MOST_PARTS = 8


def _constant(size: Size) -> int | None:
    return example_of(size) if isinstance(size, int) or size.node.expr.is_number else None


def _regrouped(b: Builder, axes: Dim, sizes: Sequence[Size]) -> list[Dim] | None:
    """The same axes, or their parts, as dimensions of these sizes. None if they do not divide so."""
    pending, dims = list(axes), []
    for size in sizes:
        taken: list[Axis] = []
        while (have := math.prod(axis.size for axis in taken)) != size:
            if not pending or example_of(size) % example_of(have):
                return None
            axis, missing = pending.pop(0), size // have
            if example_of(axis.size) > example_of(missing):
                if example_of(axis.size) % example_of(missing):
                    return None
                outer, inner = _constant(missing), _constant(sizes[-1]) if not pending else None
                if axis.root.parts and axis.loops[0].size == missing:
                    parts = axis.loops
                elif outer:
                    parts = b.axes.split(axis, outer, is_outer=True)
                else:
                    parts = b.axes.split(axis, inner, is_outer=False) if inner else ()
                if not parts or parts[0].size != missing:
                    return None
                axis, pending = parts[0], [parts[1], *pending]
            taken.append(axis)
        dims.append(tuple(taken))
    return dims


def reshaped(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    if 0 in map(example_of, shape):
        return b.filled(0, shape)
    for dim in reversed(range(x.rank)):
        if is_one(x.shape[dim]):
            x = x.spliced(dim, b.read(x, {dim: 0}))
    new = [size for size in shape if not is_one(size)]
    # Take the shortest stretches of old and of new dimensions that hold equally many elements.
    done = 0
    while done < len(new):
        old_end = new_end = done + 1
        while (have := math.prod(x.shape[done:old_end])) != (wanted := math.prod(new[done:new_end])):
            is_short = example_of(have) < example_of(wanted)
            old_end, new_end = old_end + is_short, new_end + (not is_short)
        x, done = _reshaped_stretch(b, x, range(done, old_end), new[done:new_end]), new_end
    for dim, size in enumerate(shape):
        x = x.unsqueezed(dim) if is_one(size) else x
    return replace(x, shape=tuple(shape))


def _reshaped_stretch(b: Builder, x: Value, old: range, sizes: Sequence[Size]) -> Value:
    if len(old) == len(sizes) == 1:
        return x
    varies = any(x.dims[dim] for dim in old)
    x = b.spread(x, old if varies else [])
    axes = joined(axis for dim in old for axis in x.dims[dim])
    for dim in reversed(old[1:]):
        x = x.spliced(dim, x.term)
    x = x.spliced(old.start, x.term, (axes, math.prod(sizes)))
    term, dims = x.term, _regrouped(b, axes, sizes) if varies else [()] * len(sizes)
    if dims is None:
        dims = list[Dim]()
        for size in sizes:
            dims.append(b.dim_of(size, [*x.axes, *(axis for dim in dims for axis in dim)]))
        term = b.read(x, {old.start: index_along(tuple(axis for dim in dims for axis in dim))})
    return x.spliced(old.start, term, *zip(dims, sizes, strict=True))


RESHAPES = ("view", "_unsafe_view", "_reshape_alias", "squeeze", "unsqueeze", "split_dim", "collapse_view")


@lowers(*RESHAPES, "view_of", "reshape")
def view(b: Builder, x: Value, *_: Any) -> Value:
    require(b.result.dtype == x.dtype, "a spec cannot read a value's bits as another type")
    return reshaped(b, x, b.result.shape)


@writes_back(*RESHAPES, "alias")
def _unview(b: Builder, base: Value, new: Value, *_: Any) -> Value:
    return reshaped(b, new, base.shape)


@lowers("permute")
def permute(b: Builder, x: Value, order: Sequence[int]) -> Value:
    return x.permuted(order)


@writes_back("permute")
def _unpermute(b: Builder, base: Value, new: Value, order: Sequence[int]) -> Value:
    return new.permuted(sorted(range(base.rank), key=lambda i: order[i] % base.rank))


@lowers("transpose", "t")
def transpose(b: Builder, x: Value, first: Any = 0, second: int = -1) -> Value:
    if not isinstance(first, int):  # The primitive of this name takes a permutation.
        return x.permuted(first)
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return x.permuted(order)


@writes_back("transpose", "t")
def _untranspose(b: Builder, base: Value, new: Value, first: Any = 0, second: int = -1) -> Value:
    return transpose(b, new, first, second) if isinstance(first, int) else _unpermute(b, base, new, first)


@lowers("expand")
def expand(b: Builder, x: Value, *_: Any, implicit: bool = False) -> Value:
    return b.align([x, b.filled(0, b.result.shape)])[0]


@lowers("broadcast_in_dim")
def broadcast_in_dim(b: Builder, x: Value, shape: Sequence[Size], kept: Sequence[int]) -> Value:
    for dim in range(len(shape)):
        x = x if dim in kept else x.unsqueezed(dim)
    return expand(b, x)


def _bounds(size: Size, start: Any, end: Any, step: Any) -> tuple[Size, Size]:
    """Where a slice starts, and how many elements it has."""

    def clamped(bound: Any) -> Size:
        if example_of(bound) >= 2**62:
            return size
        bound = bound + size if bound < 0 else bound
        return 0 if bound < 0 else size if bound > size else bound

    start, end = 0 if start is None else clamped(start), size if end is None else clamped(end)
    return start, (end - start + step - 1) // step if end > start else 0


def _holds_for_multiples(size: Size, parts: int, start: Size, count: Size, part: int) -> bool:
    """Whether a slice is that one of the equal parts at other sizes too, and not only in the example."""
    if _constant(size) is not None:
        return True
    whole = size.node.expr
    bounds = [bound if isinstance(bound, int) else bound.node.expr for bound in (start, count)]
    return whole.is_Symbol and all(
        [bound if isinstance(bound, int) else bound.subs(whole, parts * n) for bound in bounds]
        == [part * n, n]
        for n in (5, 12)
    )


def _as_part(
    b: Builder, x: Value, dim: int, start: Size, count: Size, step: Size
) -> tuple[Axis, Axis, int] | None:
    """If a slice is one index of a split: the part that it fixes, the part that it keeps, and the index."""
    axes, size, first, length = joined(x.dims[dim]), x.shape[dim], example_of(start), example_of(count)
    if len(axes) != 1 or length < 2 or example_of(size) % length:
        return None
    parts = example_of(size) // length
    if not 1 < parts <= _MOST_PARTS:
        return None
    if step == 1 and first % length == 0 and _holds_for_multiples(size, parts, start, count, first // length):
        split, index = b.axes.split(axes[0], parts, is_outer=True), first // length
    elif step == parts and _constant(start) is not None and first < parts and count == size // parts:
        split, index = b.axes.split(axes[0], parts, is_outer=False)[::-1], first
    else:
        return None
    return (split[0], split[1], index) if split and count == split[1].size else None


@lowers("slice")
def slice_(b: Builder, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Value:
    dim %= x.rank
    start, count = _bounds(x.shape[dim], start, end, step)
    if known_equal(count, x.shape[dim]):
        return x
    if part := _as_part(b, x, dim, start, count, step):
        fixed, kept, index = part
        return x.spliced(dim, call("At", x.term, index, axes=[fixed]), ((kept,), count))
    return b.remap(x, dim, count, lambda i: i * b.scalar(step) + b.scalar(start))


@lowers("slice_scatter")
@writes_back("slice")
def slice_scatter(
    b: Builder, x: Value, new: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    dim %= x.rank
    start, count = _bounds(x.shape[dim], start, end, step)
    if known_equal(count, x.shape[dim]):
        return new
    x = b.spread(x, [dim])
    if part := _as_part(b, x, dim, start, count, step):
        fixed, kept, index = part
        old, new = b.align(
            [x.spliced(dim, x.term, ((fixed,), fixed.size), ((kept,), count)), new.unsqueezed(dim)]
        )
        term = where(index_along((fixed,)).equals(index), _in_branch(new.term, fixed, index), old.term)
        return old.spliced(dim, term).spliced(dim, term, (x.dims[dim], x.shape[dim]))

    def merge(position: Term, old: Term, new: Term) -> Term:
        inside = (position >= 0) & (position < b.scalar(count * step))
        return where(inside if step == 1 else inside & (position % b.scalar(step)).equals(0), new, old)

    def source(i: Term) -> Term:
        return i - b.scalar(start) if step == 1 else (i - b.scalar(start)) // b.scalar(step)

    position = x.having(index_along(x.dims[dim]) - b.scalar(start))
    return b.pointwise(merge, position, x, b.remap(new, dim, x.shape[dim], source))


@lowers("select")
def select(b: Builder, x: Value, dim: int, index: Any) -> Value:
    dim %= x.rank
    return x.spliced(dim, b.read(x, {dim: b.scalar(index + x.shape[dim] if index < 0 else index)}))


@lowers("select_scatter")
@writes_back("select")
def select_scatter(b: Builder, x: Value, new: Value, dim: int, index: Any) -> Value:
    dim %= x.rank
    x = b.spread(x, [dim])
    is_chosen = index_along(x.dims[dim]).equals(b.scalar(index + x.shape[dim] if index < 0 else index))
    return b.pointwise(lambda old, c, n: where(c, n, old), x, x.having(is_chosen), new.unsqueezed(dim))


def _in_branch(root: Term, part: Axis, index: int) -> Term:
    """The term as it can be written where the index along a part is known, without reads at fixed indices."""
    new: dict[Term, Term] = {}
    for term in walk([root]):
        if term.op == "At" and term.axes[0].root is part.root and term.args[1].op == "number":
            if term.args[1].detail == index:
                new[term] = term.args[0]
            elif part.fixed == 2:
                new[term] = call("Partner", term.args[0], axes=[part])
        elif not term.axes and any(arg in new for arg in term.args):
            new[term] = replace(term, args=tuple(new.get(arg, arg) for arg in term.args))
    return new.get(root, root)


def _rejoined(b: Builder, pieces: Sequence[Value], dim: int) -> Value | None:
    """Equal pieces side by side, on the axis that they were once cut from."""
    if any(piece.shape[dim] != pieces[0].shape[dim] for piece in pieces):
        return None
    first, beside = pieces[0], pieces[0].dims[dim] or pieces[0].dims[dim - 1]
    whole = beside[-1].root.whole if beside else None
    if whole is None or (not first.dims[dim] and not is_one(first.shape[dim])):
        return None
    part = whole.loops[0 if first.dims[dim] else 1]
    if part.fixed != len(pieces) or any(part in axis.loops for piece in pieces for axis in piece.axes):
        return None
    aligned = b.align(pieces)
    if any(
        part in free for term, free in free_loops(p.term for p in aligned).items() if term is aligned[0].term
    ):
        return None
    *others, term = (_in_branch(piece.term, part, index) for index, piece in enumerate(aligned))
    for index, other in reversed(list(enumerate(others))):
        term = where(index_along((part,)).equals(index), other, term)
    return aligned[0].spliced(dim, term, ((part, *aligned[0].dims[dim]), b.result.shape[dim]))


@lowers("cat")
def cat(b: Builder, pieces: Sequence[Value], dim: int = 0) -> Value:
    shape = b.result.shape
    dim %= len(shape)
    pieces = [piece for piece in pieces if piece.rank == len(shape) and piece.shape[dim] != 0]
    if len(pieces) < 2:
        return pieces[0] if pieces else b.filled(0, shape)
    if all(example_of(p.shape[dim]) == example_of(pieces[0].shape[dim]) for p in pieces) and (
        rejoined := _rejoined(b, pieces, dim)
    ):
        return rejoined
    ends = [sum(piece.shape[dim] for piece in pieces[: n + 1]) for n in range(len(pieces))]
    placed = [
        b.remap(piece, dim, shape[dim], b.scalar(start).__rsub__)
        for piece, start in zip(pieces, [0, *ends], strict=False)
    ]
    first, *others = b.align(placed)
    first = b.spread(first, [dim])
    *earlier, term = (piece.term for piece in (first, *others))
    for end, piece in reversed(list(zip(ends, earlier, strict=False))):
        term = where(index_along(first.dims[dim]) < b.scalar(end), piece, term)
    return first.having(term)


@lowers("flip", "rev")
def flip(b: Builder, x: Value, dims: Sequence[int]) -> Value:
    flipped = {dim % x.rank for dim in dims} if x.rank else set()
    return x.having(b.read(x, {d: b.scalar(x.shape[d] - 1) - index_along(x.dims[d]) for d in flipped}))


@lowers("repeat")
def repeat(b: Builder, x: Value, times: Sequence[Size]) -> Value:
    if 0 in map(example_of, b.result.shape):
        return b.filled(0, b.result.shape)
    x = x.with_rank(len(times))
    for dim, (old, new) in enumerate(zip(x.shape, b.result.shape, strict=True)):
        if not is_one(times[dim]):
            x = b.remap(x, dim, new, b.scalar(old).__rmod__)
    return x


@lowers("constant_pad_nd")
def pad(b: Builder, x: Value, widths: Sequence[Size], value: Any = 0) -> Value:
    for pair, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        if before != 0 or after != 0:
            dim = x.rank - 1 - pair
            size = x.shape[dim] + before + after
            axes = b.dim_of(size, x.spliced(dim, x.term).axes)
            term = b.read_or(x, dim, index_along(axes) - b.scalar(before), b.scalar(value))
            x = x.spliced(dim, term, (axes, size))
    return x


@lowers("diagonal")
def diagonal(b: Builder, x: Value, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    first, second, size = first % x.rank, second % x.rank, b.result.shape[-1]
    rest = x.permuted([dim for dim in range(x.rank) if dim not in (first, second)])
    axes = b.dim_of(size, rest.axes)
    index = index_along(axes)
    term = b.read(x, {first: index + max(-offset, 0), second: index + max(offset, 0)})
    return Value(term, (*rest.dims, axes), (*rest.shape, size))


@lowers("diagonal_scatter")
@writes_back("diagonal")
def diagonal_scatter(
    b: Builder, x: Value, new: Value, offset: int = 0, first: int = 0, second: int = 1
) -> Value:
    first, second = first % x.rank, second % x.rank
    x = b.spread(x, [first, second])
    is_on = x.having((index_along(x.dims[first]) + offset).equals(index_along(x.dims[second])))
    # The index in the diagonal is the row above the main one, and the column below it.
    along, across = (first, second) if offset >= 0 else (second, first)
    new = b.remap(new, new.rank - 1, x.shape[along], lambda i: i).unsqueezed(new.rank)
    order = [*(dim for dim in range(x.rank) if dim not in (first, second)), along, across]
    new = new.permuted([order.index(dim) for dim in range(x.rank)])
    return b.pointwise(lambda old, c, n: where(c, n, old), x, is_on, new)
