"""Keeps a process to one HIP runtime.

PyTorch for ROCm ships a libamdhip64 of its own, hip-python opens the one that it finds, and a built library
names the one that it was linked to. Each copy has its own current device, streams and allocations.
"""

import ctypes
import re
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any


def loaded_runtimes() -> list[str]:
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    return list(dict.fromkeys(re.findall(r" (/.*/libamdhip64[^/\s]*)$", maps, re.MULTILINE)))


def share_runtime() -> ctypes.CDLL | None:
    """Makes PyTorch's runtime, or else one that is loaded, serve the libraries that are opened later."""
    for path in (*_pytorch_runtimes(), *loaded_runtimes()):
        with suppress(OSError):
            return ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
    return None


def hip_python() -> Any:
    """The `hip` module of hip-python. None if it is missing, finds no runtime, or would bring a second."""
    if _pytorch_runtimes() or getattr(sys.modules.get("torch.version"), "hip", None):
        return None
    share_runtime()  # one that is in use already stays the process's
    try:
        from hip import hip

        hip.hipGetDeviceCount()  # it opens its runtime at the first call
    except (ImportError, RuntimeError):
        return None
    return hip if len(loaded_runtimes()) <= 1 else None


def _pytorch_runtimes() -> list[str]:
    """An installed PyTorch counts before it is imported, since a later import would load its copy."""
    spec = PathFinder.find_spec("torch")
    folders = (spec and spec.submodule_search_locations) or ()
    homes = (Path(folder, "..", package) for folder in folders for package in ("torch", "_rocm_sdk_core"))
    return [str(file.resolve()) for home in homes for file in sorted(home.glob("lib/libamdhip64.so*"))]
