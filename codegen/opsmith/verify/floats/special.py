"""The special functions that NumPy lacks, in the type of their argument."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_PI = np.arccos(np.longdouble(-1))
# B(2), B(4) and so on. With them, the asymptotic series are good to a long double from `_SHIFT` on.
_BERNOULLI = [*map(Fraction, ("1/6", "-1/30", "1/42", "-1/30", "5/66", "-691/2730", "7/6", "-3617/510"))]
_SHIFT = 20
_FRACTION_FROM, _FRACTION_TERMS = 2, 120


def _in_doubles(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda values: np.asarray(np.vectorize(function, [values.dtype])(values.astype(np.float64)))


def _in_long_doubles(function: Callable[..., Array]) -> Callable[..., Array]:
    @wraps(function)
    def widened(x: Array, *others: int) -> Array:
        return np.asarray(function(x.astype(np.longdouble), *others), x.dtype)

    return widened


erf, erfc = _in_doubles(math.erf), _in_doubles(math.erfc)
_quantile = _in_doubles(lambda p: NormalDist().inv_cdf(p) if 0 < p < 1 else -math.inf if p == 0 else math.nan)


@_in_long_doubles
def erfcx(x: Array, order: int = 0) -> Array:
    """Or a derivative of it. The ratios of successive ones are the tails of Laplace's continued fraction."""
    far, ratio, product = np.maximum(x, _FRACTION_FROM), 0 * _PI, 2 / np.sqrt(_PI)
    for n in range(_FRACTION_TERMS, -1, -1):
        ratio = (2 * n or -1) / (ratio - 2 * far)
        product = product * ratio if n <= order else product
    # The argument of `erfc` is a double, so the exponential's has to be the same one.
    near = np.minimum(x, _FRACTION_FROM).astype(np.float64).astype(x.dtype)
    lower, value = -2 / np.sqrt(_PI), np.exp(near * near) * erfc(near)
    for n in range(1, order + 1):
        lower, value = 2 * n * value, 2 * near * value + lower
    return np.asarray(np.where(x < _FRACTION_FROM, value, product))


@_in_long_doubles
def erfinv(x: Array) -> Array:
    """The normal quantile, and a step of Newton's method for the digits that a small x lost in 1 - x."""
    size = np.abs(x)
    y = np.where(size < 1e-6, size * np.sqrt(_PI) / 2, -_quantile((1 - size) / 2) / math.sqrt(2))
    y = y.astype(np.float64).astype(x.dtype)
    miss = np.where(size < 0.5, size - erf(y), erfc(y) - (1 - size))
    return np.asarray(np.copysign(np.where(size == 1, y, y + miss * np.exp(y * y) * np.sqrt(_PI) / 2), x))


@_in_long_doubles
def lgamma(x: Array) -> Array:
    """Stirling's series further up, and the reflection formula below 0."""
    size = np.abs(x)
    up = size + _SHIFT
    series = sum(_weight(b, 2 * k * (2 * k - 1)) * up ** (1 - 2 * k) for k, b in enumerate(_BERNOULLI, 1))
    steps = math.prod((size + k) / up for k in range(_SHIFT))
    value = (size - 0.5) * np.log(up) - up + np.log(np.sqrt(2 * _PI) / steps) + series
    reflected = np.log(_PI / np.abs(size * np.sin(_PI * (x - np.rint(x))))) - value
    exact = [np.isinf(x), (x == 1) | (x == 2), x < 0]
    return np.asarray(np.select(exact, [size, 0 * size, reflected], value))


@_in_long_doubles
def polygamma(x: Array, order: int) -> Array:
    """Below 0, by the derivatives of the reflection formula: polynomials in the cotangent."""
    cotangent = np.polynomial.Polynomial([0, 1])
    for _ in range(order):
        cotangent = -cotangent.deriv() * np.polynomial.Polynomial([1, 0, 1])
    part, direct = x - np.rint(x), np.where(x < 0, 1 - x, x)
    up, factorial = direct + _SHIFT, math.factorial
    total = factorial(order - 1) / up**order if order else -np.log(up)
    total += factorial(order) * (
        up ** (-order - 1) / 2 + sum((direct + k) ** (-order - 1) for k in range(_SHIFT))
    )
    for k, b in enumerate(_BERNOULLI, 1):
        total += _weight(b * factorial(2 * k + order - 1), factorial(2 * k)) * up ** (-2 * k - order)
    periodic = _PI ** (order + 1) * cotangent(1 / np.tan(_PI * part))
    return np.asarray(np.where(x < 0, -total - periodic, (-1) ** (order + 1) * total))


def _weight(numerator: Fraction, denominator: int) -> np.longdouble:
    weight = numerator / denominator
    return np.longdouble(weight.numerator) / weight.denominator
