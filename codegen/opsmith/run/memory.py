"""GPU memory for callers who bring none: through hip-python where it can serve, else through the library."""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opsmith.errors import OpsmithError
from opsmith.run.library import Library


class HipPythonMemory:
    def __init__(self, hip: Any) -> None:
        self._hip = hip

    def _call(self, function: str, *arguments: object) -> list[Any]:
        status, *results = getattr(self._hip, function)(*arguments)
        if status != self._hip.hipError_t.hipSuccess:
            raise OpsmithError(f"{function} failed: {status.name}")
        return list(results)

    def allocate(self, size: int) -> int:
        return int(self._call("hipMalloc", size)[0])

    def free(self, address: int) -> None:
        self._call("hipFree", address)

    def copy(self, destination: int, source: int, size: int) -> None:
        """Either may be on the host. It follows the work on the null stream, and waits."""
        self._call("hipMemcpy", destination, source, size, self._hip.hipMemcpyKind.hipMemcpyDefault)

    def current_device(self) -> int:
        return int(self._call("hipGetDevice")[0])

    def select_device(self, ordinal: int) -> None:
        self._call("hipSetDevice", ordinal)


class LibraryMemory:
    def __init__(self, library: Library) -> None:
        self._symbols = library.symbols

    def _call(self, function: str, *arguments: object) -> None:
        call = getattr(self._symbols, function)
        call.restype = ctypes.c_char_p
        if error := call(*arguments):
            raise OpsmithError(f"{function} failed: {error.decode(errors='replace')}")

    def allocate(self, size: int) -> int:
        address = ctypes.c_void_p()
        self._call("opsmithDeviceAllocate", ctypes.byref(address), ctypes.c_size_t(size))
        return address.value or 0

    def free(self, address: int) -> None:
        self._call("opsmithDeviceFree", ctypes.c_void_p(address))

    def copy(self, destination: int, source: int, size: int) -> None:
        addresses = ctypes.c_void_p(destination), ctypes.c_void_p(source)
        self._call("opsmithDeviceCopy", *addresses, ctypes.c_size_t(size))

    def current_device(self) -> int:
        ordinal = ctypes.c_int()
        self._call("opsmithDeviceGet", ctypes.byref(ordinal))
        return ordinal.value

    def select_device(self, ordinal: int) -> None:
        self._call("opsmithDeviceSet", ordinal)


Memory = HipPythonMemory | LibraryMemory


def memory_of(library: Library) -> Memory:
    return HipPythonMemory(library.hip_python) if library.hip_python else LibraryMemory(library)


@contextmanager
def on_device(memory: Memory, ordinal: int) -> Iterator[None]:
    previous = memory.current_device()
    if previous != ordinal:
        memory.select_device(ordinal)
    try:
        yield
    finally:
        if previous != ordinal:
            memory.select_device(previous)


class Allocation:
    """Device memory that lives as long as this object."""

    def __init__(self, memory: Memory, size: int) -> None:
        self.address = memory.allocate(max(size, 1))
        weakref.finalize(self, memory.free, self.address).atexit = False
