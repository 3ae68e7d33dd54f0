"""A tree that holds only the targets and a few hand-written kernels."""

import ctypes
import shutil
from pathlib import Path

from opsmith.paths import GENERATED, RUNTIME

SOURCES = Path(__file__).parent.parent / "toolchain" / "probe"


def write_probe_tree(root):
    for pattern in (
        "emulator/*",
        "host/targets/*",
        "host/launch/problem.h",
        "host/api/call.h",
        "host/api/type_info.h",
    ):
        for file in RUNTIME.glob(pattern):
            _copy(file, root / "hip" / file.relative_to(RUNTIME))
    _copy(GENERATED / "hip/element_types.h", root / "hip/element_types.h")
    _copy(SOURCES / "probe.hip", root / "hip/ops/probe.hip")
    _copy(SOURCES / "probe.h", root / "include/probe.h")
    (root / "hip/exports.map").write_text("{ global: probe*; opsmithDevice*; local: *; };\n")
    return root


def _copy(file, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, destination)


class Probe:
    def __init__(self, library):
        self.library = ctypes.CDLL(str(library))
        self.library.probeLaunch.restype = ctypes.c_char_p

    def launch(self, kernel, address, blocks, threads, shared=0, cluster=1, stream=None, team=1):
        shape = (ctypes.c_uint * 5)(blocks, threads, shared, cluster, team)
        pointers = ctypes.c_void_p(address), ctypes.c_void_p(stream)
        if message := self.library.probeLaunch(kernel.encode(), shape, *pointers):
            raise RuntimeError(message.decode())

    def resident_blocks(self, kernel, threads, shared=0, cluster=1):
        shape = (ctypes.c_uint * 4)(0, threads, shared, cluster)
        return self.library.probeResidentBlocks(kernel.encode(), shape)

    def device(self):
        properties = (ctypes.c_int * 4)()
        self.library.probeDevice(properties)
        return dict(zip(("units", "wave_size", "shared", "max_cluster"), properties, strict=True))
