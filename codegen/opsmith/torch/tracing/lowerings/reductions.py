"""Reductions, norms, scans and order statistics."""

import math
from functools import partial
from typing import Any

import torch

from opsmith.torch.tracing.lowerings.layout import reshaped
from opsmith.torch.tracing.lowerings.pointwise import is_nan
from opsmith.torch.tracing.lowerings.table import LOWERINGS, lowers
from opsmith.torch.tracing.terms import Term, as_term, call, truth, where
from opsmith.torch.tracing.values import Builder, Over, Value, index_along, require, size_of


def _as_result(b: Builder, x: Value, dtype: torch.dtype | None) -> Value:
    """A reduction's `dtype` is a cast of its operand."""
    if dtype is None or dtype == x.dtype or (dtype.is_floating_point and dtype.itemsize >= 4):
        return x
    return x.having(call("Cast", x.term, detail=dtype))


def _plain(
    form: str, b: Builder, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    return b.reduce(_as_result(b, x, dtype), dim, keepdim, lambda term, over: over(form, term))


_FORMS = {"sum": "Sum", "mean": "Mean", "prod": "ProdOver", "amax": "MaxOver", "amin": "MinOver"}
LOWERINGS.update({name: partial(_plain, form) for name, form in _FORMS.items()})


@lowers("any")
def any_(b: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    if dim == []:
        return x.having(truth(x.term))
    return b.reduce(x, dim, keepdim, lambda term, over: over("Sum", truth(term)) > 0)


def _variance(b: Builder, x: Term, over: Over, correction: Any = 0) -> tuple[Term, Term]:
    mean = b.named("mean", over("Mean", x))
    square, lost = (x - mean) ** 2, b.scalar(1 if correction is None else correction)
    if lost.is_number(0):
        return b.named("variance", over("Mean", square)), mean
    freedom = over.size - lost
    freedom = freedom if lost.is_number(1) else call("Max", freedom, 0)
    return b.named("variance", over("Sum", square) / freedom), mean


def _root(square: Term, power: Any = None) -> Term:
    """With slope 0 at 0, as PyTorch's norms and deviations have."""
    return where(square <= 0, 0, call("sqrt", square) if power is None else square**power)


def _moments(
    is_deviation: bool,
    b: Builder,
    x: Value,
    dim: Any = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> Any:
    spread = b.reduce(x, dim, keepdim, lambda term, over: _variance(b, term, over, correction)[0])
    spread = spread.having(b.named("std", _root(spread.term))) if is_deviation else spread
    return (spread, _plain("Mean", b, x, dim, keepdim)) if isinstance(b.result, tuple) else spread


LOWERINGS.update(dict.fromkeys(["var", "var_mean"], partial(_moments, False)))
LOWERINGS.update(dict.fromkeys(["std", "std_mean"], partial(_moments, True)))


@lowers("linalg_vector_norm")
def vector_norm(
    b: Builder, x: Value, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Value:
    order = float(ord)

    def norm(term: Term, over: Over) -> Term:
        size = call("Abs", term)
        if order == 0:
            return over("Sum", term.differs(0))
        if math.isinf(order):
            return over("MaxOver" if order > 0 else "MinOver", size)
        if order in (1, 2):
            return over("Sum", size) if order == 1 else _root(over("Sum", term**2))
        powers = where(term.equals(0), 0, size**order) if 0 < order < 1 else size**order
        return _root(over("Sum", powers), 1 / as_term(order))

    return b.reduce(_as_result(b, x, dtype), dim, keepdim, lambda *args: b.named("norm", norm(*args)))


@lowers("logsumexp")
def logsumexp(b: Builder, x: Value, dim: Any, keepdim: bool = False) -> Value:
    # The generator shifts this by the maximum.
    return b.reduce(x, dim, keepdim, lambda t, over: b.named("lse", call("log", over("Sum", call("exp", t)))))


def _softmax(is_log: bool, b: Builder, x: Value, dim: int, half_to_float: bool = False) -> Value:
    x = b.spread(x, [dim % x.rank] if x.rank else [])
    over = Over(x.dims[dim] if x.rank else (), None)
    shifted = b.named("shifted", x.term - b.named("top", over("MaxOver", x.term)))
    weight = b.named("exponential", call("exp", shifted))
    total = b.named("total", over("Sum", weight))
    return x.having(shifted - b.named("log_total", call("log", total)) if is_log else weight / total)


LOWERINGS.update(_softmax=partial(_softmax, False), _log_softmax=partial(_softmax, True))


def _standardised(b: Builder, x: Value, dims: range, eps: Any) -> tuple[Value, Value, Value]:
    x = b.spread(x, dims)
    variance, mean = _variance(b, x.term, Over(tuple(a for dim in dims for a in x.dims[dim]), None))
    rstd = b.named("rstd", call("rsqrt", variance + b.scalar(eps)))
    row = b.reduce(x, list(dims), True, lambda *_: mean)
    return x.having((x.term - mean) * rstd), row, row.having(rstd)


def _affine(b: Builder, x: Value, weight: Value | None, bias: Value | None) -> Value:
    return b.pointwise(lambda t, w, c: t * w + c, x, weight or 1, bias or 0)


@lowers("native_layer_norm")
def layer_norm(b: Builder, x: Value, shape: Any, weight: Any, bias: Any, eps: Any) -> tuple[Value, ...]:
    y, mean, rstd = _standardised(b, x, range(x.rank - len(shape), x.rank), eps)
    return _affine(b, y, weight, bias), mean, rstd


@lowers("native_group_norm")
def group_norm(b: Builder, x: Value, weight: Any, bias: Any, *sizes: Any) -> tuple[Value, ...]:
    *_, groups, eps = sizes
    batch, channels, *rest = x.shape
    grouped = reshaped(b, x, (batch, groups, channels // groups, *rest))
    y, mean, rstd = _standardised(b, grouped, range(2, grouped.rank), eps)
    weight, bias = (t and reshaped(b, t, (channels, *[1] * len(rest))) for t in (weight, bias))
    statistics = (reshaped(b, statistic, (batch, groups)) for statistic in (mean, rstd))
    return _affine(b, reshaped(b, y, x.shape), weight, bias), *statistics


def _position(form: str, b: Builder, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is None:
        found = _picked(form, b, reshaped(b, x, [math.prod(x.shape)]), 0)[1]
        return found.with_rank(x.rank if keepdim else 0)
    return _picked(form, b, x, dim, keepdim)[1]


def _at_position(b: Builder, x: Value, dim: int, keepdim: bool, find: Any) -> tuple[Value, Value]:
    """An element of each row and its index, which `find` gives from the row's term and axis."""
    if not x.rank:
        return x, b.filled(0)
    x, axis = b.along_one_axis(x, dim % x.rank)
    index = b.named("position", find(x.term, axis))
    rest = x.spliced(dim % x.rank, index, *[((), 1)] * keepdim)
    return rest.having(call("At", x.term, index, axes=[axis])), rest


def _picked(form: str, b: Builder, x: Value, dim: int, keepdim: bool = False) -> tuple[Value, Value]:
    return _at_position(b, x, dim, keepdim, lambda term, axis: call(form, term, axes=[axis]))


def _extreme(name: str, b: Builder, x: Value, other: Any = None, keepdim: bool = False) -> Any:
    if isinstance(other, Value):
        return b.pointwise(partial(call, name), x, other)
    return _plain(f"{name}Over", b, x) if other is None else _picked(f"Arg{name}", b, x, other, keepdim)


LOWERINGS.update(argmax=partial(_position, "ArgMax"), argmin=partial(_position, "ArgMin"))
LOWERINGS.update(max=partial(_extreme, "Max"), min=partial(_extreme, "Min"))


def _ascending(term: Term, axis: Any, rank: Term) -> Term:
    """The index of the (rank + 1)-th least. Ties keep their order, and NaN comes last."""
    numbers = call("Sum", ~is_nan(term), axes=[axis])
    # ArgTop puts the NaNs of -term first, so the ranks are rotated past them.
    return call("ArgTop", -term, (rank + size_of([axis]) - numbers) % size_of([axis]), axes=[axis])


@lowers("topk")
def topk(
    b: Builder, x: Value, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Value, Value]:
    if not x.rank:
        return x, b.filled(0)
    x, axis = b.along_one_axis(x, dim % x.rank)
    ranks = b.dim_of(k, x.axes, "rank")
    rank = index_along(ranks)
    index = call("ArgTop", x.term, rank, axes=[axis]) if largest else _ascending(x.term, axis, rank)
    chosen = x.spliced(dim % x.rank, b.named("chosen", index), (ranks, k))
    return chosen.having(call("At", x.term, index, axes=[axis])), chosen


@lowers("sort")
def sort(b: Builder, x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return topk(b, x, x.shape[dim] if x.rank else 1, dim, descending)


@lowers("kthvalue")
def kthvalue(b: Builder, x: Value, k: Any, dim: int = -1, keepdim: bool = False) -> tuple[Value, Value]:
    return _at_position(b, x, dim, keepdim, lambda term, axis: _ascending(term, axis, b.scalar(k) - 1))


def _median(skips_nan: bool, b: Builder, x: Value, dim: int | None = None, keepdim: bool = False) -> Any:
    def find(term: Term, axis: Any) -> Term:
        size, nans = size_of([axis]), b.named("nans", call("Sum", is_nan(term), axes=[axis]))
        middle = nans + (size - nans - 1) // 2
        return call("ArgTop", -term, middle if skips_nan else where(nans > 0, 0, middle), axes=[axis])

    if dim is not None:
        return _at_position(b, x, dim, keepdim, find)
    require(math.prod(x.shape) != 0, "an empty tensor has no median")
    flat = reshaped(b, x, [math.prod(x.shape)])
    return _at_position(b, flat, 0, False, find)[0]


LOWERINGS.update(median=partial(_median, False), nanmedian=partial(_median, True))


@lowers("cumsum")
def cumsum(b: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    if not x.rank:
        return _as_result(b, x, dtype)
    x, axis = b.along_one_axis(_as_result(b, x, dtype), dim % x.rank)
    return x.having(call("CumSum", x.term, axes=[axis]))


@lowers("cumprod")
def cumprod(b: Builder, x: Value, dim: int, dtype: Any = None) -> Value:
    if not x.rank:
        return _as_result(b, x, dtype)
    x, axis = b.along_one_axis(_as_result(b, x, dtype), dim % x.rank)
    first = where(index_along((axis,)).equals(0), x.term, 0)
    return x.having(call("Recurrence", x.term, first, axes=[axis]))
