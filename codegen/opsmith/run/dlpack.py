"""DLPack in both directions. NumPy's own importer knows neither bfloat16 nor GPU memory."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.errors import CallError
from opsmith.run.memory import Allocation
from opsmith.run.operand import HOST, Device, Operand, View, array_at, dense_view, read_only

# DLDataType as (code, bits).
_TYPES = {name: (row.dlpack, 8 * row.bytes) for name, row in ELEMENT_TYPES.items()}
_TYPE_NAMES = {codes: name for name, codes in _TYPES.items()}
_FAMILIES = {0: "int", 1: "uint", 2: "float", 5: "complex"}
_DEVICE_TYPES = {"nvidia": 2, "amd": 10}
# Pinned memory (3, 11) is the host's, and managed memory (13) NVIDIA's.
_GPUS = {1: None, 3: None, 11: None, 13: "nvidia"} | {code: gpu for gpu, code in _DEVICE_TYPES.items()}
# The number by which each vendor's null stream goes in the protocol.
_NULL_STREAMS = {"nvidia": 1, "amd": 0}
_VERSION = (1, 0)
_READ_ONLY_FLAG, _IS_COPIED_FLAG = 1, 2

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def _contents(capsule: object) -> tuple[_Tensor, int]:
    """The tensor in a capsule and its flags. The capsule stays unconsumed, so it frees the tensor itself."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    if name != b"dltensor_versioned":
        raise BufferError(f"its capsule is named {name!r}, and holds no unused tensor")
    versioned = _VersionedTensor.from_address(address)
    # Another major version may have any layout beyond the version and the deleter.
    if versioned.major != _VERSION[0]:
        raise BufferError(f"it is of version {versioned.major}.{versioned.minor}, not {_VERSION[0]}.x")
    return versioned.tensor, versioned.flags


def dlpack_operand(name: str, array: Any, written: bool) -> Operand:
    device_type, ordinal = array.__dlpack_device__()
    if device_type not in _GPUS:
        raise CallError(f"`{name}` is on a device that no target reaches (DLPack type {int(device_type)})")
    gpu = _GPUS[device_type]
    stream = {"stream": _NULL_STREAMS[gpu]} if gpu else {}
    try:
        try:
            capsule = array.__dlpack__(max_version=_VERSION, **stream)
        except TypeError:
            capsule = array.__dlpack__(**stream)
        tensor, flags = _contents(capsule)
    except BufferError as error:
        raise CallError(f"`{name}` cannot be shared through DLPack: {error}") from error

    family = _FAMILIES.get(tensor.code, f"DLPack code {tensor.code}, of width ")
    dtype = _TYPE_NAMES.get((tensor.code, tensor.bits), f"{family}{tensor.bits}")
    dtype += f"x{tensor.lanes}" if tensor.lanes != 1 else ""
    if written and flags & _READ_ONLY_FLAG:
        raise read_only(name)
    if written and flags & _IS_COPIED_FLAG:
        raise CallError(f"`{name}` gave a copy of itself through DLPack, so it cannot take a result")
    shape = tuple(tensor.shape[: tensor.rank])
    view = View(shape, tuple(tensor.strides[: tensor.rank]), dtype) if tensor.strides else None
    device = Device(gpu, ordinal) if gpu else HOST
    return Operand((tensor.data or 0) + tensor.byte_offset, view or dense_view(shape, dtype), device, capsule)


class DeviceArray:
    """A finished result in GPU memory. Any library's `from_dlpack` takes it without a copy."""

    def __init__(self, allocation: Allocation, view: View, device: Device) -> None:
        self._allocation = allocation
        self._view = view
        self._device = device
        self.shape = view.shape
        self.dtype = view.dtype

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, on {self._device})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DEVICE_TYPES[str(self._device.gpu)], self._device.ordinal

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: object = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("a DeviceArray can only be shared as it is, on its own device")
        # NumPy makes the capsule and its deleter without touching the elements; we correct the labels.
        capsule = array_at(self._allocation.address, self._view, self._allocation).__dlpack__()
        tensor, _ = _contents(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code, tensor.bits = _TYPES[self.dtype]
        return capsule
