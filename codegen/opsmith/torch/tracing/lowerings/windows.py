"""Sliding windows: unfolding, pooling and depthwise convolution."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opsmith.torch.tracing.axes import Size
from opsmith.torch.tracing.lowerings.layout import reshaped
from opsmith.torch.tracing.lowerings.table import LOWERINGS, lowers
from opsmith.torch.tracing.terms import Operand, Term, as_term, call, where
from opsmith.torch.tracing.values import Builder, Over, Value, index_along, is_one, require

# From the index of a window and an index in it to the element's. That may be out of range.
Source = Callable[[Term, Term], Term]


def _windowed(
    b: Builder, x: Value, dim: int, count: Size, width: Size, source: Source, outside: Operand = 0
) -> tuple[Value, Term]:
    """The windows in the place of a dimension, their elements as a new last one, and each element's index."""
    rest = x.spliced(dim, x.term).axes
    windows = b.dim_of(count, rest, "window")
    taps = b.dim_of(width, [*x.axes, *windows], "tap")
    index = source(index_along(windows), index_along(taps))
    x = x.spliced(dim, b.read_or(x, dim, index, outside), (windows, count))
    x = Value(x.term, (*x.dims, taps), (*x.shape, width))
    b.axes.keep_distinct(x.axes)
    return x, index


def _strided(b: Builder, stride: Any, padding: Any = 0, dilation: Any = 1) -> Source:
    return lambda window, tap: window * b.scalar(stride) + tap * b.scalar(dilation) - b.scalar(padding)


def _each(option: Any, rank: int) -> list[Any]:
    listed = list(option) if isinstance(option, Sequence) else [option]
    return listed * rank if len(listed) == 1 else listed


@lowers("unfold")
def unfold(b: Builder, x: Value, dim: int, width: Any, step: Any) -> Value:
    if not x.rank:
        return Value(x.term, ((),), (width,))
    return _windowed(b, x, dim % x.rank, b.result.shape[dim % x.rank], width, _strided(b, step))[0]


def _pooled(
    b: Builder, x: Value, shape: Sequence[Size], windows: Sequence[tuple[Size, Source]], outside: Operand
) -> tuple[Value, Over, list[Term]]:
    """A value of the result's shape whose term still varies along the windows, and each one's indices."""
    rank, indices = x.rank, []
    for dim, (width, source) in enumerate(windows, rank - len(windows)):
        x, index = _windowed(b, x, dim, shape[dim], width, source, outside)
        indices.append(index)
    taps = Over(tuple(axis for dim in x.dims[rank:] for axis in dim), math.prod(x.shape[rank:]))
    return Value(x.term, x.dims[:rank], x.shape[:rank]), taps, indices


def _inside(b: Builder, indices: Sequence[Term], sizes: Sequence[Size], margins: Sequence[Any]) -> Term:
    conditions: list[Term] = [
        (index >= -margin) & (index < b.scalar(size + margin))
        for index, size, margin in zip(indices, sizes, margins, strict=True)
    ]
    return functools.reduce(lambda a, b: a & b, conditions)


def _largest(b: Builder, x: Value, windows: Sequence[tuple[Size, Source]]) -> tuple[Value, Value]:
    """The first of equal elements takes the whole gradient, as in PyTorch."""
    y, over, indices = _pooled(b, x, b.result[0].shape, windows, -math.inf)
    sizes, flat = x.shape[-len(windows) :], as_term(0)
    for position, (index, size) in enumerate(zip(indices, sizes, strict=True)):
        flat = flat * b.scalar(size) + index if position else index
    top = b.named("top", over("MaxOver", y.term))
    is_top = ~(y.term < top) & (y.term.equals(top) | ~(y.term <= math.inf))
    is_candidate = is_top & _inside(b, indices, sizes, [0] * len(sizes))
    first = b.named("position", over("MinOver", where(is_candidate, flat, b.scalar(math.prod(sizes)))))
    return y.having(over("Sum", where(is_candidate & flat.equals(first), y.term, 0))), y.having(first)


def _max_pool(
    rank: int,
    b: Builder,
    x: Value,
    width: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    *_: Any,
) -> tuple[Value, Value]:
    options = zip(
        *(_each(option, rank) for option in (width, stride or width, padding, dilation)), strict=True
    )
    return _largest(b, x, [(size, _strided(b, *rest)) for size, *rest in options])


def _average_pool(
    rank: int,
    b: Builder,
    x: Value,
    width: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Value:
    widths, strides, margins = (_each(option, rank) for option in (width, stride or width, padding))
    windows = [(w, _strided(b, s, p)) for w, s, p in zip(widths, strides, margins, strict=True)]
    y, over, indices = _pooled(b, x, b.result.shape, windows, 0)
    if divisor or (not ceil_mode and (count_include_pad or not any(margins))):
        return y.having(over("Sum", y.term) / b.scalar(divisor or over.count))
    counted = _inside(b, indices, x.shape[-rank:], margins if count_include_pad else [0] * rank)
    return y.having(over("Sum", y.term) / over("Sum", counted))


def _adaptive_windows(b: Builder, x: Value, counts: Sequence[Size]) -> list[tuple[Size, Source]]:
    def window(size: Size, count: Size) -> tuple[Size, Source]:
        n, m = b.scalar(size), b.scalar(count)

        def source(window: Term, tap: Term) -> Term:
            index = window * n // m + tap
            return where(index * m < (window + 1) * n, index, -1)

        return (size + 2 * count - 2) // count, source

    return [window(*pair) for pair in zip(x.shape[-len(counts) :], counts, strict=True)]


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(b: Builder, x: Value, counts: Sequence[Size]) -> tuple[Value, Value]:
    return _largest(b, x, _adaptive_windows(b, x, counts))


@lowers("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(b: Builder, x: Value, counts: Sequence[Size]) -> Value:
    y, over, indices = _pooled(b, x, b.result.shape, _adaptive_windows(b, x, counts), 0)
    return y.having(
        over("Sum", y.term) / over("Sum", _inside(b, indices, x.shape[-len(counts) :], [0] * len(counts)))
    )


for _rank in (2, 3):
    LOWERINGS[f"max_pool{_rank}d_with_indices"] = partial(_max_pool, _rank)
    LOWERINGS[f"avg_pool{_rank}d"] = partial(_average_pool, _rank)


@lowers("convolution")
def convolution(b: Builder, x: Value, weight: Value, bias: Value | None, *options: Any) -> Value:
    stride, padding, dilation, transposed, _, _ = options
    is_depthwise = not transposed and is_one(weight.shape[1]) and weight.shape[0] == x.shape[1]
    require(is_depthwise, "only a depthwise convolution is not a matrix product")
    rank = x.rank - 2
    steps = zip(*(_each(option, rank) for option in (stride, padding, dilation)), strict=True)
    for dim, step in enumerate(steps, 2):
        x = _windowed(b, x, dim, b.result.shape[dim], weight.shape[dim], _strided(b, *step))[0]
    spread = [weight.shape[0], *[1] * rank]
    products = b.pointwise(Term.__mul__, x, reshaped(b, weight, [*spread, *weight.shape[2:]]))
    y = b.reduce(products, range(-rank, 0), False, lambda term, over: over("Sum", term))
    return y if bias is None else b.pointwise(partial(call, "+"), y, reshaped(b, bias, spread))
