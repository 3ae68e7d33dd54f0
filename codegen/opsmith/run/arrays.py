"""Tells the kinds of array apart, and chooses the place that suits those of a call."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith.dtypes import CALL_TYPES, ELEMENT_TYPES
from opsmith.errors import CallError
from opsmith.run.dlpack import dlpack_operand
from opsmith.run.library import Library
from opsmith.run.operand import HOST, Operand, View, common_device, numpy_operand, numpy_type
from opsmith.run.places import DlpackPlace, Place, StagedPlace
from opsmith.signature import Variant

SCALAR_TYPES = (float, int, np.generic)


def _is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def operand_of(name: str, value: Any, written: bool = False) -> Operand:
    if isinstance(value, np.ndarray):
        return numpy_operand(name, value, written)
    if _is_torch(value):
        from opsmith.run.torch_place import torch_operand

        return torch_operand(name, value, written)
    if hasattr(value, "__dlpack__"):
        return dlpack_operand(name, value, written)
    raise CallError(
        f"`{name}` is a {type(value).__name__}, but must be a NumPy array, a PyTorch tensor or a DLPack array"
    )


def scalar_arrays(
    variant: Variant, scalars: Mapping[str, Any], views: Mapping[str, View]
) -> dict[str, NDArray[Any]]:
    """Scalars as 0-d arrays. They follow the type of the call, and set it only where nothing else does."""
    # A weight may be float32 in a call of any type.
    types = sorted(
        (tensor.partial, view.dtype == "float32" and tensor.partial, view.dtype)
        for name, view in views.items()
        if (tensor := variant.tensors[name]).dtype is None and view.dtype in CALL_TYPES
    )
    if types:
        call_type = types[0][-1]
    else:
        own_types = [value.dtype.name for value in scalars.values() if isinstance(value, np.generic)]
        call_type = next((name for name in own_types if name in CALL_TYPES), "float64")
    arrays = {}
    for name, value in scalars.items():
        tensor = variant.tensors[name]
        wide = tensor.partial and types and ELEMENT_TYPES[call_type].bytes < 4
        dtype = tensor.dtype or ("float32" if wide else call_type)
        try:
            arrays[name] = np.array(value, numpy_type(dtype))
            fits = tensor.is_float or arrays[name] == value
        except (OverflowError, TypeError, ValueError):
            fits = False
        if not fits:
            raise CallError(f"`{name}` is {value!r}, which is not a value of type {dtype}")
    return arrays


def place_for(operands: Mapping[str, Operand], library_for: Callable[[str | None], Library]) -> Place:
    """Arrays on a GPU run there, and PyTorch's CPU tensors on the emulator. Others go to the op's target."""
    device = common_device({name: operand.device for name, operand in operands.items()}) if operands else HOST
    if any(_is_torch(operand.owner) for operand in operands.values()):
        from opsmith.run.torch_place import TorchPlace

        return TorchPlace(library_for(device.gpu or "emulator"), device)
    library = library_for(device.gpu)
    if device.gpu:
        return DlpackPlace(library, device.ordinal)
    return Place(library) if library.target == "emulator" else StagedPlace(library)
