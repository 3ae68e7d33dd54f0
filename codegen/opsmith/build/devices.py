"""The GPUs of this machine."""

import ctypes
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from opsmith.build.hip_runtime import hip_python, share_runtime
from opsmith.errors import BuildError

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
AMD_DRIVER_FILES = (Path("/dev/kfd"), Path("/dev/dxg"))
_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: str


class _HipProperties(ctypes.Structure):
    """hipDeviceProp_tR0600, whose layout is fixed since HIP 6.0."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("before", ctypes.c_uint64 * 113),
        ("gcnArchName", ctypes.c_char * 256),
        ("after", ctypes.c_uint64 * 7),
    )


@cache
def amd_gpus() -> tuple[Gpu, ...]:
    """What the HIP runtime sees; without one, what the kernel's driver lists."""
    if not any(os.access(file, os.R_OK | os.W_OK) for file in AMD_DRIVER_FILES):
        return ()
    if hip := hip_python():
        answers = _ask_hip_python(hip)
    elif (runtime := share_runtime()) and hasattr(runtime, "hipGetDevicePropertiesR0600"):
        answers = _ask_runtime(runtime)
    else:
        return tuple(_read_topology())
    # Code for a bare name such as gfx942 runs whatever features follow the colon.
    return tuple(
        Gpu(os.fsdecode(card.name), os.fsdecode(card.gcnArchName).partition(":")[0])
        for status, card in answers
        if not int(status)
    )


def _ask_hip_python(hip: Any) -> Iterator[tuple[int, Any]]:
    status, count = hip.hipGetDeviceCount()
    for ordinal in range(0 if int(status) else count):
        try:
            yield hip.hipGetDeviceProperties(ordinal)
        except TypeError:  # up to 7.2 it fills a struct that it is given
            card = hip.hipDeviceProp_t()
            yield hip.hipGetDeviceProperties(card, ordinal)[0], card


def _ask_runtime(runtime: ctypes.CDLL) -> Iterator[tuple[int, Any]]:
    count = ctypes.c_int()
    status = runtime.hipGetDeviceCount(ctypes.byref(count))
    for ordinal in range(0 if status else count.value):
        card = _HipProperties()
        yield runtime.hipGetDevicePropertiesR0600(ctypes.byref(card), ordinal), card


def _read_topology() -> Iterator[Gpu]:
    for file in sorted(KFD_NODES.glob("*/properties")):
        try:
            properties = dict(line.split() for line in file.read_text().splitlines())
        except OSError:  # a container may read only the nodes that it was given
            continue
        if version := int(properties.get("gfx_target_version", 0)):
            own = version // 10000, version // 100 % 100, version % 100
            major, minor, stepping = _overridden_version(file.parent.name) or own
            yield Gpu("AMD GPU", f"gfx{major}{minor:x}{stepping:x}")


def _overridden_version(node: str) -> tuple[int, ...] | None:
    """The architecture that the runtime is told to present in place of the one that the driver lists."""
    for variable in (f"{_OVERRIDE}_{node}", _OVERRIDE):
        if text := os.environ.get(variable):
            if not (version := re.fullmatch(r"([0-9]+)\.([0-9]+)\.([0-9]+)", text)):
                raise BuildError(f"{variable} is {text!r}; it must be a version such as 10.3.0")
            return tuple(map(int, version.groups()))
    return None


@cache
def nvidia_gpus() -> tuple[Gpu, ...]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ()
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    return tuple(_describe_nvidia(driver, ordinal) for ordinal in range(count.value))


def _describe_nvidia(driver: ctypes.CDLL, ordinal: int) -> Gpu:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), ordinal)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return Gpu(name.value.decode(), f"sm_{major.value}{minor.value}")
