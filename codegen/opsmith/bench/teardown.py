"""Keeps a native library's teardown from spoiling the exit status of a finished run."""

import ctypes
from functools import cache


@cache
def skip_native_destructors() -> None:
    """At exit, once Python has cleaned up, skip the destructors of what C++ has constructed so far.

    The GPU driver may hand PyTorch's profiler a last buffer after it is destroyed, which aborts.
    """
    libc = ctypes.CDLL(None)
    # glibc runs the newest exit handler first, and passes it the exit status.
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)
