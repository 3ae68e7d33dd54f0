"""A library that compiles the kernels of a pass and a type when a call first needs them."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from opsmith.build.on_demand import Batch
from opsmith.run.abi import Call
from opsmith.run.library import Library
from opsmith.signature import DIRECTIONS

# miopenStatusNotInitialized
_KERNELS_MISSING = 1


class GrowingLibrary(Library):
    """It passes calls to the newest of a series of libraries, each with one batch of kernels more.

    They have the same runtime, so the handles of each serve all.
    """

    def __init__(
        self, with_kernels: Callable[[Sequence[Batch]], Library], whole: Callable[[], Library]
    ) -> None:
        self._with_kernels, self._whole = with_kernels, whole
        self._batches: tuple[Batch, ...] = ()
        self._newest = with_kernels(self._batches)
        self._growing = threading.Lock()
        super().__init__(self._newest.path, self._newest.target)

    @property
    def path(self) -> Path:
        """Whoever opens the file alone needs every kernel in it."""
        return self._whole().path

    @property
    def symbols(self) -> ctypes.CDLL:
        return self._newest.symbols

    def entry(self, op: str) -> Callable[[ctypes.c_void_p, Call], int]:
        return self._newest.entry(op)

    def call(self, op: str, handle: ctypes.c_void_p, call: Call) -> None:
        library = self._newest
        while (status := library.entry(op)(handle, call)) == _KERNELS_MISSING:
            library = self._after(library, op, DIRECTIONS[call.direction])
        library.check(status)

    def _after(self, lacking: Library, op: str, direction: str) -> Library:
        with self._growing:
            if lacking is self._newest:  # or else another thread may just have added the same kernels
                lacking.symbols.opsmithMissingKernels.restype = ctypes.c_char_p
                names = lacking.symbols.opsmithMissingKernels().decode().split()
                batch = Batch(op, direction, tuple(dict.fromkeys(names)))
                if not names or batch in self._batches:  # Compiling again would change nothing.
                    lacking.check(_KERNELS_MISSING)
                batches = (*self._batches, batch)
                self._newest = self._with_kernels(batches)
                self._batches = batches
            return self._newest
