"""`opsmith doctor`."""

import os
import platform
from collections.abc import Callable
from functools import partial
from importlib import metadata
from tempfile import TemporaryFile

from opsmith import __version__
from opsmith.build import TARGETS, amd, cache, cache_root, default_target, sanitizer_environment
from opsmith.build.devices import AMD_DRIVER_FILES
from opsmith.build.targets import find_toolchain, gpus
from opsmith.build.toolchain import Compiler, find_program
from opsmith.console import print_table
from opsmith.errors import BuildError

OPTIONAL_PACKAGES = {
    "torch": "opsmith.torch",
    "hip-python": "hipRTC",
    "matplotlib": "the plot of `opsmith bench`",
}


def command() -> None:
    """Say which toolchains and devices were found, and how to get the missing ones."""
    checks: dict[str, Callable[[], str]] = {
        **{f"{target} compiler": partial(_compiler, target) for target in TARGETS},
        "hipRTC": lambda: amd.hiprtc_compiler(amd.DEFAULT_ARCH).version(),
        "sanitizers": lambda: sanitizer_environment()["LD_PRELOAD"].split()[0],
        "cmake": _cmake,
        "cache": _cache,
        **{f"{target} GPU": partial(_cards, target) for target in ("amd", "nvidia")},
        **{package: partial(_package, package) for package in OPTIONAL_PACKAGES},
    }
    print(f"opsmith {__version__} on Python {platform.python_version()}, {platform.machine()}\n")
    print_table(["part", "state", "details"], [(part, *_outcome(check)) for part, check in checks.items()])
    print(f"\ndefault target: {default_target()}\ncache: {cache_root()}")


def _outcome(check: Callable[[], str]) -> tuple[str, str]:
    try:
        return "found", check()
    except (BuildError, OSError) as error:
        return "missing", " ".join(str(error).split())


def _describe(tool: Compiler) -> str:
    lines = tool.version().splitlines() or ["unknown version"]
    version = next((line for line in lines if "release" in line), lines[0])
    return f"{' '.join(tool.program)} ({version})"


def _compiler(target: str) -> str:
    return _describe(find_toolchain(target).kernels)


def _cmake() -> str:
    if not (program := find_program("CMAKE", ["cmake"])):
        raise BuildError("only opsmith_add_library needs it; `pip install cmake`")
    return _describe(Compiler(program))


def _cache() -> str:
    with cache.writing() as folder, TemporaryFile(dir=folder):
        return "writable"


def _cards(target: str) -> str:
    for file in AMD_DRIVER_FILES if target == "amd" else ():
        if file.exists() and not os.access(file, os.R_OK | os.W_OK):
            raise BuildError(
                f"no permission to open {file}; join its group, usually `render`, and log in again"
            )
    if not gpus(target):
        raise BuildError("no card or no driver; compiling needs neither")
    return ", ".join(f"{gpu.name} ({gpu.arch})" for gpu in gpus(target))


def _package(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        raise BuildError(f"needed for {OPTIONAL_PACKAGES[name]}; `pip install {name}`") from None
