"""The value and the gradient of each form across axes. `dims` are the dimensions of the form's axes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from opsmith.check.bounded import Bounded, compared, selected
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


def _spread(gradient: Bounded, terms: Bounded, dims: Dims) -> Bounded:
    return gradient.broadcast_to(np.broadcast_shapes(gradient.shape, terms.shape))


def _flipped(body: Bounded, dims: Dims) -> Bounded:
    return body.moved(lambda array: np.flip(array, dims))


FORM_RULES: dict[type, FormRule] = {
    forms.SumOver: FormRule(Bounded.summed, _spread),
    forms.MaxOver: FormRule(Bounded.largest, _share_among_maxima),
    forms.Partner: FormRule(_flipped, lambda gradient, _, dims: _flipped(gradient, dims)),
}
