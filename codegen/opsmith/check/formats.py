"""The number formats: how tensors are stored, and what the kernels compute in."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from opsmith.dtypes import FLOAT_FORMATS
from opsmith.run.operand import numpy_type

Array = NDArray[Any]
Shape = tuple[int, ...]


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


def limits_of(dtype: DTypeLike) -> "np.finfo[Any]":
    """NumPy's own `finfo` does not know bfloat16."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def ulp(values: Array, dtype: np.dtype[Any]) -> Array:
    """The distance between neighbouring numbers of a floating-point type, at each value."""
    info = limits_of(dtype)
    _, exponent = np.frexp(np.maximum(np.abs(values), float(info.smallest_normal)))
    return np.asarray(np.ldexp(values.dtype.type(float(info.eps)), exponent - 1))


def nearest(values: Array, name: str) -> Array:
    """Rounded to a float type, and still in their own, which is wider. Types of 8 bits or fewer saturate."""
    dtype = numpy_type(name)
    info = limits_of(dtype)
    least, largest = (values.dtype.type(float(end)) for end in (info.min, info.max))
    if FLOAT_FORMATS[name].is_narrow_float:
        values = np.clip(np.abs(values) if least > 0 else values, least, largest)
    step = ulp(values, dtype)
    found = np.rint(values / step) * step
    return np.where(np.abs(found) > largest, np.copysign(np.inf, values), found)


def stored(values: Array, name: str) -> Array:
    """As a kernel stores them in a tensor of a float type. NumPy's own cast does not saturate."""
    with np.errstate(all="ignore"):
        return nearest(values.astype(np.float64), name).astype(numpy_type(name))


@dataclass(frozen=True)
class Precision:
    """The type that a kernel computes in, and the wider one that stands in for exact arithmetic.

    A roundoff is half a unit in the last place, as a share of the value.
    """

    working: type[np.floating[Any]]
    exact: type[np.floating[Any]]
    roundoff: float
    underflow: float | np.floating[Any]
    overflow: float | np.floating[Any]
    function_roundoffs: int

    @classmethod
    def of_call(cls, dtype: str) -> "Precision":
        working, exact = (np.float64, np.longdouble) if dtype == "float64" else (np.float32, np.float64)
        info = np.finfo(working)
        # Subnormal intermediates may be flushed, and 16-bit calls may use the hardware's quick functions.
        limits = float(info.smallest_normal), float(info.max)
        return cls(working, exact, float(info.eps) / 2, *limits, 48 if numpy_type(dtype).itemsize == 2 else 8)


# A long double holds any int64, and no step rounds.
INTEGERS = Precision(np.longdouble, np.longdouble, 0, 0, 2.0**63, 0)
