"""The value and the gradient of each form across axes. `dims` are the dimensions of the form's axes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opsmith.check.bounded import OPERATION_ROUNDOFFS, Bounded, compared, rounded, selected
from opsmith.check.formats import Array
from opsmith.ir import forms

Dims = tuple[int, ...]


class FormRule(NamedTuple):
    """`value(body, dims)`, and `vjp(gradient, body, dims)`, which is the gradient of the body."""

    value: Callable[[Bounded, Dims], Bounded]
    vjp: Callable[[Bounded, Bounded, Dims], Bounded]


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


FORM_RULES: dict[type, FormRule] = {
    forms.SumOver: FormRule(Bounded.summed, _spread),
    forms.MaxOver: FormRule(Bounded.largest, _share_among_maxima),
    forms.ProdOver: FormRule(_product, _times_the_others),
    forms.Partner: FormRule(_flipped, lambda gradient, _, dims: _flipped(gradient, dims)),
}
