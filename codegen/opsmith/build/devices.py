"""The GPUs of this machine."""

import ctypes
from dataclasses import dataclass
from functools import cache
from pathlib import Path

KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
AMD_DRIVER_FILES = (Path("/dev/kfd"), Path("/dev/dxg"))
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: str


@cache
def amd_gpus() -> tuple[Gpu, ...]:
    """What hip-python sees; without it, what the kernel's driver lists."""
    if not any(map(Path.exists, AMD_DRIVER_FILES)):
        return ()
    try:
        return _ask_hip()
    except (ImportError, RuntimeError):  # the latter when hip-python finds no HIP runtime
        return _read_topology()


def _ask_hip() -> tuple[Gpu, ...]:
    from hip import hip

    status, count = hip.hipGetDeviceCount()
    answers = [hip.hipGetDeviceProperties(ordinal) for ordinal in range(0 if int(status) else count)]
    # Code for a bare name such as gfx942 runs whatever features follow the colon.
    return tuple(
        Gpu(card.name.decode(), card.gcnArchName.decode().partition(":")[0])
        for status, card in answers
        if not int(status)
    )


def _read_topology() -> tuple[Gpu, ...]:
    gpus = []
    for file in sorted(KFD_NODES.glob("*/properties")):
        try:
            properties = dict(line.split() for line in file.read_text().splitlines())
        except OSError:  # a container may read only the nodes that it was given
            continue
        if version := int(properties.get("gfx_target_version", 0)):
            gpus.append(Gpu("AMD GPU", f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"))
    return tuple(gpus)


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
