"""An array of any library as an address and a view, and NumPy arrays in particular."""

from collections.abc import Mapping, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from opsmith.errors import CallError


@cache
def numpy_type(name: str) -> np.dtype[Any]:
    if hasattr(np, name):
        return np.dtype(name)
    # Importing it can take longer than all the rest of a load from the cache.
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@cache
def _type_name(dtype: np.dtype[Any]) -> str:
    """NumPy spells it anew each time, which is slow."""
    return dtype.name


class View(NamedTuple):
    """An array without its memory. Strides count elements. `Frame` refuses a type that ops lack."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str


def dense_view(shape: tuple[int, ...], dtype: str, inner_first: Sequence[int] | None = None) -> View:
    """A view without gaps, by default row-major. Sizes may be PyTorch's symbolic integers."""
    strides, step = [0] * len(shape), 1
    for dimension in inner_first or reversed(range(len(shape))):
        strides[dimension] = step
        size = shape[dimension]
        step = step * (max(size, 1) if isinstance(size, int) else size)
    return View(shape, tuple(strides), dtype)


class Device(NamedTuple):
    """`gpu` is the target that can reach the memory, and None for the host's."""

    gpu: str | None
    ordinal: int = 0

    def __str__(self) -> str:
        return f"{self.gpu} GPU {self.ordinal}" if self.gpu else "the CPU"


HOST = Device(None)
AnyDevice = TypeVar("AnyDevice")


class Operand(NamedTuple):
    """`owner` keeps the memory alive."""

    address: int
    view: View
    device: Device
    owner: Any


def common_device(devices: Mapping[str, AnyDevice]) -> AnyDevice:
    """The one device of a call's arrays, which are given by name."""
    (first, device), *others = devices.items()
    for name, other in others:
        if other != device:
            raise CallError(f"`{name}` is on {other}, but `{first}` is on {device}")
    return device


def read_only(name: str) -> CallError:
    return CallError(f"`{name}` is read-only, so it cannot take a result")


def numpy_operand(name: str, array: NDArray[Any], written: bool) -> Operand:
    if not array.dtype.isnative:
        raise CallError(f"`{name}` is not in native byte order; use .astype({name}.dtype.newbyteorder('='))")
    if written and not array.flags.writeable:
        raise read_only(name)
    if not array.flags.aligned:
        # A field of a packed record, say. No kernel can address its elements.
        if written:
            raise CallError(f"`{name}` is not aligned to its element size, so it cannot take a result")
        array = array.copy()
    itemsize = array.itemsize or 1
    strides = tuple([stride // itemsize for stride in array.strides])
    return Operand(array.ctypes.data, View(array.shape, strides, _type_name(array.dtype)), HOST, array)


def empty_array(view: View) -> NDArray[Any]:
    dtype = numpy_type(view.dtype)
    strides = tuple([stride * dtype.itemsize for stride in view.strides])
    return np.ndarray(view.shape, dtype, strides=strides if 0 not in view.shape else None)


def array_at(address: int, view: View, owner: object = None) -> NDArray[Any]:
    """Memory that NumPy does not own, as integers of the view's element size."""
    itemsize = numpy_type(view.dtype).itemsize
    interface = {
        "version": 3,
        "data": (address, False),
        "shape": view.shape,
        "strides": tuple(stride * itemsize for stride in view.strides),
        "typestr": np.dtype(f"u{itemsize}").str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


def byte_view(size: int) -> View:
    return View((size,), (1,), "uint8")


def extent(address: int, view: View) -> range:
    """The addresses from a view's lowest byte to its highest."""
    if 0 in view.shape:
        return range(address, address)
    itemsize = numpy_type(view.dtype).itemsize
    reaches = [(size - 1) * stride * itemsize for size, stride in zip(view.shape, view.strides, strict=True)]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return range(address + low, address + high + itemsize)
