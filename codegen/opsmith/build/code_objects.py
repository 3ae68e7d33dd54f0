"""What AMD kernels cost in registers and memory, read from their machine code's own notes."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opsmith.build.build_dir import open_build_dir
from opsmith.build.sources import Sources
from opsmith.build.toolchain import Compiler
from opsmith.console import Progress

_BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_NAME_PART = re.compile(r"L?(\d+)")


@dataclass(frozen=True)
class KernelResources:
    kernel: str
    vgprs: int
    sgprs: int
    lds: int
    """Bytes that the code itself fixes. A launch may add more."""
    scratch: int
    """Bytes for each thread."""
    spills: int
    """Vector and scalar registers together."""


def compile_code_objects(
    sources: Sources, compiler: Compiler, arch: str, progress: Progress | None = None
) -> list[bytes]:
    """The code object of each op."""
    jobs = {name: compiler for name in sources if name.startswith("hip/ops/") and name.endswith(".hip")}
    with open_build_dir(sources) as build_dir:
        files = build_dir.compile(jobs, progress).values()
    # hipRTC gives a bare code object, and clang a bundle.
    return [code for file in files for code in bundled_code_objects(file, arch) or [file.read_bytes()]]


def bundled_code_objects(file: Path, arch: str) -> list[bytes]:
    """The code objects for one architecture that clang has put into a library or an object."""
    content = file.read_bytes()
    return [
        code
        for bundle in re.finditer(_BUNDLE_MAGIC, content)
        for target, code in _bundle_entries(memoryview(content)[bundle.start() :])
        if target.partition("--")[2].partition(":")[0] == arch.partition(":")[0]
    ]


def _bundle_entries(bundle: memoryview) -> Iterator[tuple[str, bytes]]:
    header = io.BytesIO(bundle[len(_BUNDLE_MAGIC) : 4096])
    (count,) = struct.unpack("<Q", header.read(8))
    for _ in range(count):
        start, size, name_size = struct.unpack("<QQQ", header.read(24))
        yield header.read(name_size).decode(), bytes(bundle[start : start + size])


def kernel_resources(code_object: bytes) -> list[KernelResources]:
    import msgpack
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import NoteSection

    sections = ELFFile(io.BytesIO(code_object)).iter_sections()
    notes = [
        note for section in sections if isinstance(section, NoteSection) for note in section.iter_notes()
    ]
    return [
        KernelResources(
            kernel=plain_name(kernel[".name"]),
            vgprs=kernel[".vgpr_count"],
            sgprs=kernel[".sgpr_count"],
            lds=kernel[".group_segment_fixed_size"],
            scratch=kernel[".private_segment_fixed_size"],
            spills=kernel.get(".vgpr_spill_count", 0) + kernel.get(".sgpr_spill_count", 0),
        )
        for note in notes
        if note["n_name"] == "AMDGPU"
        for kernel in msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]
    ]


def plain_name(symbol: str) -> str:
    """A mangled function's name, without its namespaces and parameters."""
    name, position = symbol, len("_ZN")
    while symbol.startswith("_ZN") and (length := _NAME_PART.match(symbol, position)):
        position = length.end() + int(length[1])
        name = symbol[length.end() : position]
    return name
