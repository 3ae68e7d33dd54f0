"""A built library, and the handles through which each thread calls it."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from opsmith.build import hip_runtime
from opsmith.errors import BuildError, CallError, OpsmithError
from opsmith.run.abi import Call
from opsmith.run.specialiser import Specialiser

# InvalidValue, BadParm, NotImplemented and UnsupportedOp: the statuses that blame the arguments.
_REFUSALS = (2, 3, 6, 8)


class Library:
    """It is opened at the first call. Each instance makes handles of its own."""

    def __init__(self, path: str | os.PathLike[str], target: str) -> None:
        self._path = Path(path).absolute()
        self.target = target
        self.specialiser: Specialiser | None = None
        self._entries: dict[str, Callable[[ctypes.c_void_p, Call], int]] = {}
        self._thread = threading.local()

    @property
    def path(self) -> Path:
        return self._path

    @cached_property
    def hip_python(self) -> Any:
        """hip-python's `hip` module, if it works on the same runtime as this library."""
        return hip_runtime.hip_python() if self.target == "amd" else None

    @property
    def symbols(self) -> ctypes.CDLL:
        return self._opened

    @cached_property
    def _opened(self) -> ctypes.CDLL:
        if self.target == "amd":
            hip_runtime.share_runtime()
        try:
            # Local, so that our miopen* names never stand in for those of a real MIOpen in this process.
            symbols = ctypes.CDLL(str(self.path), mode=ctypes.RTLD_LOCAL)
        except OSError as error:
            raise BuildError(f"cannot load the {self.target} library: {error}") from error
        symbols.opsmithGetLastError.restype = ctypes.c_char_p
        return symbols

    def entry(self, op: str) -> Callable[[ctypes.c_void_p, Call], int]:
        if op not in self._entries:
            try:
                function = self.symbols[f"opsmithCall_{op}"]
            except AttributeError:
                raise CallError(f"{self.path} holds no op `{op}`") from None
            function.argtypes = (ctypes.c_void_p, ctypes.POINTER(Call))
            self._entries[op] = function
        return self._entries[op]

    def call(self, op: str, handle: ctypes.c_void_p, call: Call) -> None:
        if status := self.entry(op)(handle, call):
            self.check(status)

    def handle(self, device: int) -> "Handle":
        """This thread's handle for a device, which must be the current one."""
        handles: dict[int, Handle] = vars(self._thread).setdefault("handles", {})
        if device not in handles:
            handles[device] = Handle(self)
        return handles[device]

    def check(self, status: int) -> None:
        if status != 0:
            message = (self.symbols.opsmithGetLastError() or b"").decode(errors="replace")
            raise (CallError if status in _REFUSALS else OpsmithError)(message or f"status {status}")


class Handle:
    """A `miopenHandle_t`."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._pointer = ctypes.c_void_p()
        self._stream = 0
        library.check(library.symbols.miopenCreateWithStream(ctypes.byref(self._pointer), None))
        # At exit the GPU runtime may be gone before us.
        weakref.finalize(self, library.symbols.miopenDestroy, self._pointer).atexit = False

    def run(self, op: str, call: Call, stream: int) -> None:
        library = self._library
        if stream != self._stream:
            library.check(library.symbols.miopenSetStream(self._pointer, ctypes.c_void_p(stream)))
            self._stream = stream
        if library.specialiser and not call.trace:
            call.specialiser = library.specialiser.for_op(op)
        library.call(op, self._pointer, call)
