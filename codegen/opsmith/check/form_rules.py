"""The value and the gradient of each form across axes. `dims` are the dimensions of the form's axes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from opsmith.check import ordered
from opsmith.check.bounded import OPERATION_ROUNDOFFS, Bounded, compared, rounded, selected
from opsmith.check.formats import Array, Shape
from opsmith.check.indexing import Dims, read, scattered
from opsmith.ir import forms


class Use(NamedTuple):
    """A form's operands, with the body first and repeated along the axes on which it does not vary.

    Those are the sources of a scatter, whose `dims` are its targets. `shape` is that of the result.
    """

    operands: Sequence[Bounded]
    dims: Dims
    shape: Shape

    @property
    def body(self) -> Bounded:
        return self.operands[0]


class FormRule(NamedTuple):
    """`vjp(use, gradient, position, result)` is the gradient of one operand."""

    value: Callable[[Use], Bounded]
    vjp: Callable[[Use, Bounded, int, Bounded], Bounded]


def _of_the_body(
    value: Callable[[Bounded, Dims], Bounded], vjp: Callable[[Bounded, Bounded, Dims], Bounded]
) -> FormRule:
    return FormRule(
        lambda use: value(use.body, use.dims), lambda use, gradient, *_: vjp(gradient, use.body, use.dims)
    )


def _share_among_maxima(gradient: Bounded, terms: Bounded, dims: Dims) -> Bounded:
    is_top = compared(np.equal, terms, terms.largest(dims))
    ties = np.maximum(is_top.value.sum(dims, keepdims=True), 1)
    share = selected(is_top.like(is_top.value), gradient * gradient.like(1 / ties), gradient.like(0))
    contested = (is_top.error > 0) & (is_top.error.sum(dims, keepdims=True) > 1)
    all_of_it = np.nan_to_num(np.abs(gradient.value) + gradient.error, nan=np.inf, posinf=np.inf)
    return share.widened(np.where(contested, all_of_it, 0))


def _multiplied(
    factors: Bounded, dims: Dims, multiply: Callable[[Array], Array], divisor: Array | int
) -> Bounded:
    """A kernel takes the factors in any order, so any of their products may overflow or underflow."""
    count, precision = math.prod(factors.shape[dim] for dim in dims), factors.precision
    value, highest = multiply(factors.value), np.abs(factors.value) + factors.error
    peak = np.maximum(highest, 1).prod(dims, keepdims=True)
    growth = np.exp(OPERATION_ROUNDOFFS * count * np.asarray(precision.roundoff, value.dtype))
    spread = multiply(highest) * growth - np.abs(value) + count * precision.underflow * peak / divisor
    result = rounded(value, spread, OPERATION_ROUNDOFFS, factors.like(peak))
    return result.unchecked(peak * growth > precision.overflow)


def _product(factors: Bounded, dims: Dims) -> Bounded:
    return _multiplied(factors, dims, lambda array: array.prod(dims, keepdims=True), 1)


def _times_the_others(gradient: Bounded, factors: Bounded, dims: Dims) -> Bounded:
    """Exact without dividing. The bound allows for a kernel that divides the whole by a factor."""

    def of_others(array: Array) -> Array:
        result = np.ones_like(array)
        for dim in dims:
            result = result * _before(array, dim) * np.flip(_before(np.flip(array, dim), dim), dim)
            array = array.prod(dim, keepdims=True)
        return result

    size = np.abs(factors.value)
    least = np.where(size + factors.error == 0, 1, np.clip(size - factors.error, 0, 1))
    return gradient * _multiplied(factors, dims, of_others, least).unchecked(np.isnan(size))


def _before(array: Array, dim: int) -> Array:
    """The product of the earlier elements."""
    return np.delete(np.insert(array, 0, 1, dim).cumprod(dim), -1, dim)


def _spread(gradient: Bounded, terms: Bounded, dims: Dims) -> Bounded:
    return gradient.broadcast_to(np.broadcast_shapes(gradient.shape, terms.shape))


def _flipped(body: Bounded, dims: Dims) -> Bounded:
    return body.moved(lambda array: np.flip(array, dims))


def _vjp_recurrence(use: Use, gradient: Bounded, position: int, states: Bounded) -> Bounded:
    of_states = ordered.along(use.dims, ordered.recurrence_from_the_end, gradient, use.operands[1])
    if not position:
        return of_states
    # The first factor multiplies no state, but a kernel may still take its slope.
    of_factors = ordered.along(use.dims, ordered.times_the_state_before, of_states, states)
    return of_factors.unchecked(~np.isfinite(use.operands[1].value))


def ranked(use: Use, causes: Sequence[Bounded]) -> Bounded:
    """`ArgTop`, which has no gradient. Its body is computed element by element from `causes`."""
    order = ordered.along(use.dims, ordered.descending, use.body, *causes)
    return read(order, use.operands[1], use.dims, outside=-1)


FORM_RULES: dict[type, FormRule] = {
    forms.SumOver: _of_the_body(Bounded.summed, _spread),
    forms.MaxOver: _of_the_body(Bounded.largest, _share_among_maxima),
    forms.ProdOver: _of_the_body(_product, _times_the_others),
    forms.Partner: _of_the_body(_flipped, lambda gradient, _, dims: _flipped(gradient, dims)),
    forms.At: FormRule(
        lambda use: read(use.body, use.operands[1], use.dims),
        lambda use, gradient, *_: scattered(gradient, use.operands[1], use.dims, use.body.shape),
    ),
    forms.Scatter: FormRule(
        lambda use: scattered(use.body, use.operands[1], use.dims, use.shape),
        lambda use, gradient, *_: _spread(read(gradient, use.operands[1], use.dims), use.body, use.dims),
    ),
    forms.CumSum: _of_the_body(
        lambda body, dims: ordered.along(dims, ordered.running_sum, body),
        lambda gradient, _, dims: ordered.along(dims, ordered.running_sum_from_the_end, gradient),
    ),
    forms.Recurrence: FormRule(
        lambda use: ordered.along(use.dims, ordered.recurrence, *use.operands), _vjp_recurrence
    ),
}
