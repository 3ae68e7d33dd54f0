"""Scans and ranks: the forms that depend on the order along an axis. They work along the last dimension."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opsmith.check.bounded import OPERATION_ROUNDOFFS, Bounded, chain_roundoffs, rounded, selected
from opsmith.check.formats import INTEGERS, Array
from opsmith.check.indexing import Dims

# Among more elements than these that rounding could reorder, an index may be any.
_MOST_RIVALS = 8
_LOG_OF_ZERO = -1e5


def along(dims: Dims, function: Callable[..., Bounded], *operands: Bounded) -> Bounded:
    """Calls the function with `dims` merged into one last dimension, and puts its result back."""
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    last = tuple(range(-len(dims), 0))
    kept, sizes = [size for dim, size in enumerate(shape) if dim not in dims], [shape[dim] for dim in dims]

    def lined(array: Array) -> Array:
        return np.moveaxis(array, dims, last).reshape(*kept, math.prod(sizes))

    lines = [operand.broadcast_to(shape).moved(lined) for operand in operands]
    return function(*lines).moved(lambda array: np.moveaxis(array.reshape(*kept, *sizes), last, dims))


def _reversed(line: Bounded) -> Bounded:
    return line.moved(lambda array: array[..., ::-1])


def _delayed(line: Bounded) -> Bounded:
    """The element before, and 0 at the start."""
    return line.moved(lambda array: np.insert(array, 0, 0, -1)[..., :-1])


def _so_far(line: Bounded) -> Bounded:
    """An operand that is NaN, infinite or unchecked from where the line first is."""
    size, error = (np.maximum.accumulate(array, -1) for array in (np.abs(line.value), line.error))
    return Bounded(size, error, line.precision)


def running_sum(terms: Bounded) -> Bounded:
    counts = np.arange(1, terms.shape[-1] + 1)
    roundoffs = np.where(counts > 1, chain_roundoffs(counts), 0)
    spread = terms.error.cumsum(-1) + roundoffs * terms.precision.roundoff * np.abs(terms.value).cumsum(-1)
    return rounded(terms.value.cumsum(-1), spread, None, _so_far(terms))


def running_sum_from_the_end(terms: Bounded) -> Bounded:
    return _reversed(running_sum(_reversed(terms)))


def _stepped(terms: Array, factors: Array) -> Array:
    states, factors = np.moveaxis(terms, -1, 0).copy(), np.moveaxis(factors, -1, 0)
    for step in range(1, len(states)):
        states[step] += factors[step] * states[step - 1]
    return np.moveaxis(states, 0, -1)


def recurrence(terms: Bounded, factors: Bounded) -> Bounded:
    """A kernel may group the steps in any way, and so forms the product of any run of factors."""
    precision, length = terms.precision, terms.shape[-1]
    factors = selected(factors.like(np.arange(length) > 0), factors, factors.like(0))
    highest = np.abs(factors.value) + factors.error
    sizes = _stepped(np.abs(terms.value), np.abs(factors.value))
    before = np.insert(sizes, 0, 0, -1)[..., :-1]
    step = 2 * OPERATION_ROUNDOFFS * precision.roundoff
    flushed = precision.underflow * (1 + np.maximum.accumulate(before, -1))
    spread = _stepped(terms.error + factors.error * before + step * sizes + flushed, highest)
    spread = spread + math.log2(length + 1) * precision.roundoff * sizes
    result = rounded(_stepped(terms.value, factors.value), spread, None, _so_far(terms), _so_far(factors))
    growth = np.maximum(np.log(highest), _LOG_OF_ZERO).cumsum(-1)
    steepest = growth - np.minimum.accumulate(growth, -1)
    overflows = (steepest > np.log(precision.overflow)) | (sizes > precision.overflow)
    return result.unchecked(np.logical_or.accumulate(overflows, -1) & ~np.isnan(sizes))


def recurrence_from_the_end(gradient: Bounded, factors: Bounded) -> Bounded:
    """The gradient of each state, which hands it on to the one before through its own factor."""
    return _reversed(recurrence(_reversed(gradient), _delayed(_reversed(factors))))


def times_the_state_before(gradient: Bounded, states: Bounded) -> Bounded:
    return gradient * _delayed(states)


def descending(line: Bounded, *causes: Bounded) -> Bounded:
    """The indices from the largest element to the least, with the rivals of each as its options.

    Elements whose ranges overlap may come in any order, unless they tie in a kernel too: because they are
    exact, or because they are computed alike from `causes` that are exact and equal.
    """
    top, length = np.finfo(line.value.dtype).max, line.shape[-1]
    key = np.where(np.isnan(line.value), np.inf, np.minimum(line.value, top))
    order = np.argsort(-key, -1, kind="stable")
    if length < 2 or not line.error.any():
        return Bounded.exact(order, INTEGERS)

    def in_order(array: Array) -> Array:
        return np.take_along_axis(array, order, -1)

    def repeats(parts: Sequence[Bounded]) -> Array:
        """Whether each element but the first is exactly the one before it."""
        found = np.ones(order[..., 1:].shape, bool)
        for value, error in ((in_order(part.value), in_order(part.error)) for part in parts):
            is_equal = (value[..., 1:] == value[..., :-1]) | np.isnan(value[..., 1:]) & np.isnan(
                value[..., :-1]
            )
            found &= is_equal & (error[..., 1:] == 0) & (error[..., :-1] == 0)
        return found

    is_lost = np.isinf(line.error)
    low, high = (in_order(np.where(is_lost, way * np.inf, key + way * line.error)) for way in (-1, 1))
    lowest_before = np.minimum.accumulate(low, -1)[..., :-1]
    highest_after = np.maximum.accumulate(high[..., ::-1], -1)[..., -2::-1]
    starts = np.insert(lowest_before > highest_after, 0, True, -1)
    is_loose = ~starts & np.insert(~(repeats([line]) | repeats(causes)), 0, False, -1)
    # Number the groups of rivals through all rows.
    group = starts.cumsum().reshape(order.shape) - 1
    is_open = np.bincount(group.ravel(), is_loose.ravel())[group] > 0
    if not is_open.any():
        return Bounded.exact(order, INTEGERS)
    first, count = np.flatnonzero(starts)[group], np.bincount(group.ravel())[group]
    options = [
        np.where(is_open, order.ravel()[first + np.minimum(rival, count - 1)], order).astype(INTEGERS.exact)
        for rival in range(min(count[is_open].max(), _MOST_RIVALS))
    ]
    is_any = is_open & (count > _MOST_RIVALS)
    error = np.where(is_any, length, np.abs(np.array(options) - order).max(0))
    options[0] = np.where(is_any, np.nan, options[0])
    return Bounded(order.astype(INTEGERS.exact), error, INTEGERS, tuple(options))
