"""Running error analysis: exact values, each with a bound on how far a sound kernel may stray from it.

An infinite bound means that nothing is promised, as after an overflow or `inf - inf`. A NaN or an infinity
with a finite bound is one that an input handed on, and a kernel must give it too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from opsmith.check.formats import INTEGERS, Array, Precision, Shape

# What a sum or product may lose. A function's argument may too, as when exp multiplies it by log2(e).
OPERATION_ROUNDOFFS = 2
_CONVERSION_ROUNDOFFS = 16


def sum_roundoffs(terms: int) -> float:
    """A tree's depth, and the random walk of the chain that each thread adds up before it."""
    return OPERATION_ROUNDOFFS + math.log2(max(terms, 1)) + math.sqrt(terms) / 8


def chain_roundoffs(terms: Array) -> Array:
    """For sums that one thread may add up in turn, as it does those of a scan or a scatter."""
    return np.asarray(OPERATION_ROUNDOFFS + np.log2(np.maximum(terms, 1)) + np.sqrt(terms))


@dataclass(frozen=True)
class Bounded:
    """A whole number with `options` must be one of them, unless its error is infinite or the first NaN."""

    value: Array
    error: Array
    precision: Precision
    options: tuple[Array, ...] = ()

    @classmethod
    def exact(cls, value: ArrayLike, precision: Precision) -> "Bounded":
        array = np.asarray(value).astype(precision.exact)
        return cls(array, np.zeros_like(array), precision)

    @classmethod
    def constant(cls, value: ArrayLike, precision: Precision) -> "Bounded":
        """A number that a kernel knows only as rounded to its working type."""
        array = np.asarray(value).astype(precision.exact)
        lost = np.abs(array.astype(precision.working) - array)
        return cls(array, np.where(np.isfinite(array), 2 * lost, 0), precision)

    @property
    def shape(self) -> Shape:
        return tuple(self.value.shape)

    def like(self, value: ArrayLike) -> "Bounded":
        return Bounded.exact(value, self.precision)

    def with_error(self, error: Array) -> "Bounded":
        return Bounded(self.value, np.broadcast_to(error, self.shape), self.precision, self.options)

    def widened(self, extra: ArrayLike) -> "Bounded":
        if not np.any(extra):
            return self
        return Bounded(self.value, np.broadcast_to(self.error + extra, self.shape), self.precision)

    def unchecked(self, where: Array) -> "Bounded":
        return self.with_error(np.where(where, np.inf, self.error))

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        """The same numbers in other places: `move` reshapes, flips or broadcasts."""
        return Bounded(move(self.value), move(self.error), self.precision, tuple(map(move, self.options)))

    def broadcast_to(self, shape: Shape) -> "Bounded":
        return self if shape == self.shape else self.moved(lambda array: np.broadcast_to(array, shape))

    def converted(self, precision: Precision) -> "Bounded":
        """Integers as floats, or the truths of comparisons of floats as integers."""
        if precision is self.precision:
            return self
        value, error = self.value.astype(precision.exact), self.error.astype(precision.exact)
        # A kernel may also take the last steps in floats, where no digits can cancel.
        rounding = _CONVERSION_ROUNDOFFS * precision.roundoff * np.abs(value)
        return Bounded(value, error + np.where(rounding < _CONVERSION_ROUNDOFFS, 0, rounding), precision)

    def truncated(self, least: int, largest: int) -> "Bounded":
        """As it is stored in an integer type."""
        ends = (self.value.astype(INTEGERS.exact) + shift for shift in (-self.error, 0, self.error))
        low, value, high = (np.clip(np.trunc(np.nan_to_num(end)), least, largest) for end in ends)
        error = np.where(np.isinf(self.error), np.inf, np.maximum(high - value, value - low))
        options = tuple(np.clip(option.astype(INTEGERS.exact), least, largest) for option in self.options)
        return Bounded(value, error, INTEGERS, options or neighbours(low, high))

    def __neg__(self) -> "Bounded":
        return Bounded(-self.value, self.error, self.precision)

    def __add__(self, other: "Bounded") -> "Bounded":
        return rounded(self.value + other.value, self.error + other.error, OPERATION_ROUNDOFFS, self, other)

    def __sub__(self, other: "Bounded") -> "Bounded":
        return self + -other

    def __mul__(self, other: "Bounded") -> "Bounded":
        if self.value.size == 1 and self.value == -1 and self.error == 0:
            # SymPy's way to subtract, which rounds nothing.
            return (-other).broadcast_to(np.broadcast_shapes(self.shape, other.shape))
        size, other_size = np.abs(self.value), np.abs(other.value)
        spread = (size + self.error) * other.error + other_size * self.error
        product = rounded(self.value * other.value, spread, OPERATION_ROUNDOFFS, self, other)
        infinite = np.isinf(product.value)
        if not infinite.any():
            return product
        return product.unchecked(infinite & ((size <= self.error) | (other_size <= other.error)))

    def through(self, function: Callable[[Array], Array]) -> "Bounded":
        """A function that moves furthest at an end of the argument's range, as a monotonic one does."""
        argument_error = self.argument_error()
        value = function(self.value)
        above, below = function(self.value + argument_error), function(self.value - argument_error)
        spread = np.maximum(np.abs(above - value), np.abs(below - value))
        return rounded(value, spread, self.precision.function_roundoffs, self)

    def argument_error(self) -> Array:
        """How far the argument that a function really sees may lie from this value."""
        rounding = OPERATION_ROUNDOFFS * self.precision.roundoff * np.abs(self.value)
        return np.asarray(self.error + np.where(np.isinf(self.value), 0, rounding))

    def summed(self, dims: tuple[int, ...]) -> "Bounded":
        terms = math.prod(self.shape[dim] for dim in dims)
        rounding = (
            sum_roundoffs(terms) * self.precision.roundoff * np.abs(self.value).sum(dims, keepdims=True)
        )
        spread = self.error.sum(dims, keepdims=True) + rounding
        total = _pairwise_sum(self.value, dims)
        return rounded(total, spread, 0, *self._extremes(dims))

    def summed_to(self, shape: Shape) -> "Bounded":
        """The adjoint of broadcasting from `shape`, which has the same rank."""
        whole = self.broadcast_to(np.broadcast_shapes(self.shape, shape))
        dims = broadcast_dims(shape, whole.shape)
        return whole.summed(dims) if dims else whole

    def largest(self, dims: tuple[int, ...]) -> "Bounded":
        top = self.value.max(dims, keepdims=True, initial=-np.inf)
        highest = (self.value + self.error).max(dims, keepdims=True, initial=-np.inf)
        lowest = (self.value - self.error).max(dims, keepdims=True, initial=-np.inf)
        return rounded(top, np.maximum(highest - top, top - lowest), None, *self._extremes(dims))

    def _extremes(self, dims: tuple[int, ...]) -> list["Bounded"]:
        """An operand of the reduced shape that is NaN, infinite or unchecked where some term is."""
        size = np.abs(self.value).max(dims, keepdims=True, initial=0)
        return [Bounded(size, self.error.max(dims, keepdims=True, initial=0), self.precision)]


def neighbours(low: Array, high: Array) -> tuple[Array, ...]:
    """The options of a whole number between those two, which near a jump may fall either way."""
    return (np.where(high - low <= 1, low, np.nan), high) if (low != high).any() else ()


def broadcast_dims(shape: Shape, whole: Shape) -> tuple[int, ...]:
    return tuple(dim for dim, (own, full) in enumerate(zip(shape, whole, strict=True)) if own != full)


def _pairwise_sum(values: Array, dims: tuple[int, ...]) -> Array:
    """NumPy adds pairwise only along a contiguous axis, and a long chain would lose more than a kernel."""
    kept = [dim for dim in range(values.ndim) if dim not in dims]
    shape = tuple(1 if dim in dims else size for dim, size in enumerate(values.shape))
    rows = np.ascontiguousarray(values.transpose(*kept, *dims))
    return np.asarray(rows.reshape(*shape, math.prod(values.shape[dim] for dim in dims)).sum(-1))


def rounded(value: Array, spread: Array, roundoffs: float | None, *operands: Bounded) -> Bounded:
    """One step's result. `spread` is the error that it inherits; `roundoffs` is None if it adds none."""
    precision = operands[0].precision
    size = np.abs(value)
    error = spread
    if roundoffs is not None:
        error = spread + (roundoffs * precision.roundoff * size + precision.underflow)
    in_range = size + error <= precision.overflow
    if in_range.all():
        return Bounded(value, error, precision)
    given_nan = given_infinity = unchecked = np.zeros(value.shape, bool)
    for operand in operands:
        given_nan = given_nan | np.isnan(operand.value)
        given_infinity = given_infinity | np.isinf(operand.value)
        unchecked = unchecked | np.isinf(operand.error)
    propagated = ~unchecked & ((np.isnan(value) & given_nan) | (np.isinf(value) & given_infinity))
    return Bounded(value, np.where(in_range, error, np.where(propagated, 0, np.inf)), precision)


def compared(holds: Callable[[Array, Array], Array], left: Bounded, right: Bounded) -> Bounded:
    """A condition as 1 or 0, with an error of 1 where rounding could turn it."""
    slack = left.error + right.error
    is_uncertain = (slack > 0) & (np.abs(left.value - right.value) <= slack) | np.isinf(slack)
    return left.like(holds(left.value, right.value)).widened(is_uncertain)


def as_truth(condition: Bounded) -> Bounded:
    return compared(np.not_equal, condition, condition.like(0))


def selected(condition: Bounded, chosen: Bounded, otherwise: Bounded) -> Bounded:
    """Within rounding of a kink, either branch is right."""
    holds = as_truth(condition)
    value = np.where(holds.value, chosen.value, otherwise.value)
    error = np.where(holds.value, chosen.error, otherwise.error)
    if holds.error.any():
        either = np.abs(chosen.value - otherwise.value) + np.maximum(chosen.error, otherwise.error)
        error = np.where(holds.error, np.where(np.isnan(either), np.inf, either), error)
    return Bounded(value, error, chosen.precision)
