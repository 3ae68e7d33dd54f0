"""Reads and writes through tensors of indices."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from opsmith.torch.tracing.lowerings.layout import reshaped, slice_
from opsmith.torch.tracing.lowerings.table import LOWERINGS, lowers
from opsmith.torch.tracing.terms import Term, as_term, call, where, without_gradient
from opsmith.torch.tracing.values import Builder, Over, Value, index_along, is_one, require

_NO_REDUCTION, _MEAN = 0, 1


def _looked_up(b: Builder, x: Value, indices: dict[int, Value], place: int) -> Value:
    """Indexing as NumPy does it. The indices' dimensions go to `place` among those that are left."""
    aligned = b.align(list(indices.values()))
    rest = x.permuted([dim for dim in range(x.rank) if dim not in indices])
    before = Value(as_term(0), rest.dims[:place], rest.shape[:place])
    after = Value(as_term(0), rest.dims[place:], rest.shape[place:])

    def padded(value: Value, ones: int) -> Value:
        return Value(value.term, (*value.dims, *[()] * ones), (*value.shape, *[1] * ones))

    # The table keeps its axes, and an index that shares one with it moves to a twin.
    rank = aligned[0].rank
    frame = Value(
        as_term(0), (*before.dims, *[()] * rank, *after.dims), (*before.shape, *[1] * rank, *after.shape)
    )
    frame, *aligned = b.align([frame, *(padded(index, after.rank) for index in aligned)])
    return frame.having(b.read(x, {dim: index.term for dim, index in zip(indices, aligned, strict=True)}))


@lowers("index", "_unsafe_index")
def index(b: Builder, x: Value, indices: Sequence[Value | None]) -> Value:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    wrapped = {
        d: i.having(where(i.term < 0, i.term + b.scalar(x.shape[d]), i.term)) for d, i in given.items()
    }
    return _looked_up(b, x, wrapped, min(given) if max(given) - min(given) < len(given) else 0)


@lowers("index_select")
def index_select(b: Builder, x: Value, dim: int, index: Value) -> Value:
    return _looked_up(b, x, {dim % x.rank: index.with_rank(1)}, dim % x.rank) if x.rank else x


@lowers("embedding")
def embedding(
    b: Builder, table: Value, ids: Value, padding: int = -1, by_frequency: bool = False, sparse: bool = False
) -> Value:
    require(not (by_frequency or sparse), "its gradient is not the derivative, or not dense")
    rows = _looked_up(b, table, {0: ids}, 0)
    if padding < 0:
        return rows
    return b.pointwise(
        lambda r, i: where(i.equals(padding), without_gradient(r), r), rows, ids.unsqueezed(ids.rank)
    )


def _cut_to(b: Builder, x: Value, shape: Sequence[Any], but: int | None = None) -> Value:
    """An index may be smaller than the tensors that it goes with."""
    for dim, size in enumerate(shape):
        if dim != but and x.shape[dim] != size:
            x = slice_(b, x, dim, 0, size)
    return x


def _beside(b: Builder, x: Value, dim: int, others: Sequence[Value]) -> list[Value]:
    """Aligns all but one dimension. There x keeps its own, and that of the others comes right after it."""
    return b.align([x.unsqueezed(dim + 1), *(other.unsqueezed(dim) for other in others)])


@lowers("gather")
def gather(b: Builder, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    if 0 in b.result.shape:
        return b.filled(0, b.result.shape)
    x, index = x.with_rank(1), index.with_rank(1)
    dim %= x.rank
    x, index = _beside(b, _cut_to(b, x, index.shape, dim), dim, [index])
    return reshaped(b, x.spliced(dim, b.read(x, {dim: index.term})), b.result.shape)


def _scatter(
    b: Builder,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    if 0 in index.shape:
        return x
    shape, x, index = x.shape, x.with_rank(1), index.with_rank(1)
    dim %= x.rank
    is_number = not isinstance(source, Value) or not source.axes
    source = (
        _cut_to(b, source.with_rank(1), index.shape)
        if isinstance(source, Value)
        else b.filled(source, index.shape)
    )
    for d, size in enumerate(x.shape):
        if d != dim and index.shape[d] != size:  # Rows that the index lacks send nothing.
            axes = b.dim_of(size, index.spliced(d, index.term).axes)
            index = index.spliced(d, b.read_or(index, d, index_along(axes), -1), (axes, size))
            source = b.remap(source, d, size, lambda i: i)
    x, target = b.along_one_axis(x, dim)
    index, along = b.along_one_axis(index, dim)
    if not set(along.loops).isdisjoint(loop for axis in x.axes for loop in axis.loops):
        along = b.new_axis(index.shape[dim])
        index = index.spliced(dim, b.read(index, {dim: index_along((along,))}), ((along,), index.shape[dim]))
    x, index, source = _beside(b, x, dim, [index, source])
    over, own, new = Over((along,), None), x.term, source.term
    is_here = index.term.equals(index_along((target,)))

    def total(term: Any) -> Term:
        return call("Scatter", term, index.term, axes=[along, target])

    count = b.named("count", total(1))
    if reduce in ("add", "sum", "mean"):
        term = own + total(new) if include_self else total(new)
        term = term / call("Max", count + int(include_self), 1) if reduce == "mean" else term
    elif reduce in ("multiply", "prod"):
        term = over("ProdOver", where(is_here, new, 1)) * (own if include_self else 1)
    elif reduce in ("amax", "amin"):
        form, neutral = ("Max", -math.inf) if reduce == "amax" else ("Min", math.inf)
        term = over(f"{form}Over", where(is_here, new, neutral))
        term = call(form, own, term) if include_self else term
    elif is_number:
        term, include_self = new, False
    else:  # Of several writes to one place the last one stays, as on the CPU.
        last = b.named("last", over("MaxOver", where(is_here, index_along((along,)), -1)))
        term = where(last >= 0, call("At", new, last, axes=[along]), own)
    x = x.spliced(dim + 1, term if include_self else where(count > 0, term, own))
    if is_one(x.shape[dim]):  # The target's axis was made for the scatter alone.
        x = x.spliced(dim, call("At", x.term, 0, axes=[target]), ((), 1))
    return reshaped(b, x, shape)


def _by_slices(
    b: Builder,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Value:
    """A scatter whose index is the same along all other dimensions."""
    rank = max(x.rank, 1)
    dim %= rank
    index = reshaped(b, index, [math.prod(index.shape) if d == dim else 1 for d in range(rank)])
    shape = [index.shape[d] if d == dim else x.shape[d] for d in range(rank)]
    frame = b.filled(0, shape)
    if isinstance(source, Value):
        source = b.align([frame, source])[1]
    return _scatter(b, x, dim, b.align([frame, index])[1], source, reduce, include_self)


@lowers("index_add")
def index_add(b: Builder, x: Value, dim: int, index: Value, source: Value, alpha: Any = 1) -> Value:
    return _by_slices(b, x, dim, index, source.having(source.term * b.scalar(alpha)), "add")


@lowers("index_fill")
def index_fill(b: Builder, x: Value, dim: int, index: Value, value: Any) -> Value:
    size = b.scalar(x.shape[dim] if x.rank else 1)
    return _by_slices(b, x, dim, index.having(where(index.term < 0, index.term + size, index.term)), value)


LOWERINGS.update(scatter=_scatter, scatter_reduce=_scatter, scatter_add=partial(_scatter, reduce="add"))
LOWERINGS.update(index_copy=_by_slices, index_reduce=_by_slices)


@lowers("nll_loss_forward", "nll_loss2d_forward")
def nll_loss(
    b: Builder, x: Value, target: Value, weight: Any, reduction: int, ignored: Any
) -> tuple[Value, Value]:
    dim = min(x.rank - 1, 1)
    target = reshaped(b, target, x.spliced(dim, x.term).shape)
    weighted = [] if weight is None else [reshaped(b, weight, [*weight.shape, *[1] * (x.rank - dim - 1)])]
    x, target, *weighted = b.align([x, target.unsqueezed(dim), *weighted])
    share = b.read(weighted[0], {dim: target.term}) if weighted else as_term(1)
    counts = b.named("counts", target.term.differs(b.scalar(ignored)))
    losses = x.spliced(dim, where(counts, -b.read(x, {dim: target.term}) * share, 0))

    def total(term: Term) -> Value:
        return b.reduce(losses.having(term), None, False, lambda body, over: over("Sum", body))

    count = total(where(counts, share, 0) if weighted else counts)
    if reduction == _NO_REDUCTION:
        return losses, count
    loss = total(losses.term)
    return loss.having(loss.term / b.named("count", count.term)) if reduction == _MEAN else loss, count
