"""The scalar functions on arrays. A new one is found by its name, and needs no entry here."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np
from mpmath.libmp import fninf, to_str

from opsmith.ir import functions as fn
from opsmith.verify.floats import special
from opsmith.verify.floats.special import Array
from opsmith.verify.numeric.arithmetic import INFINITY, NAN, Arithmetic, OutOfRange, Real

_BITS = 110
# These would otherwise take the slow way, or the wrong one: NumPy's `max` is a reduction.
_KNOWN: dict[type, Callable[..., Array]] = {
    fn.Maximum: np.maximum,
    fn.Minimum: np.minimum,
    fn.Sigmoid: lambda x: np.exp(-np.logaddexp(0, -x)),
    fn.Softplus: lambda x: np.logaddexp(0, x),
    fn.StopGradient: lambda x: x,
    fn.Saturate: lambda x, least, largest: np.clip(np.trunc(np.nan_to_num(x)), least, largest),
    fn.Digamma: lambda x: special.polygamma(x, 0),
    fn.Polygamma: lambda order, x: special.polygamma(x, int(order.item())),
    fn.ErfcxDerivative: lambda order, x: special.erfcx(x, int(order.item())),
}


@cache
def function_of(node: type) -> Callable[..., Array]:
    """NumPy's or our own. Failing those, the `Arithmetic`'s, one element at a time."""
    name = fn.FUNCTIONS[node].cpp
    quick = _KNOWN.get(node) or getattr(np, name, None) or getattr(special, name, None)
    return widened(quick or partial(by_elements, name))


def widened(function: Callable[..., Array]) -> Callable[..., Array]:
    """NumPy's float32 functions are not correctly rounded, and differ from one CPU to the next."""
    return lambda *operands: function(*(x.astype(np.promote_types(x.dtype, np.float64)) for x in operands))


def by_elements(name: str, *operands: Array) -> Array:
    @cache
    def value(*arguments: Any) -> Any:
        try:
            return np.longdouble(to_str(getattr(Arithmetic(_BITS), name)(*map(to_real, arguments)), 22))
        except OutOfRange:
            return math.nan

    return np.asarray(np.frompyfunc(value, len(operands), 1)(*operands), operands[0].dtype)


def to_real(value: Any) -> Real:
    if not np.isfinite(value):
        return NAN if np.isnan(value) else INFINITY if value > 0 else fninf
    return Arithmetic(64).number(Fraction(*value.as_integer_ratio()))
