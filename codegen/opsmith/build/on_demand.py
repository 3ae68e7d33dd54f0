"""A library with only some of its ops' kernels, or one specialised. runtime/host/on_demand/ is its C++."""

import sys
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from opsmith.build.build_dir import job_count
from opsmith.build.cache import digest
from opsmith.build.library import including, link_units, op_sources, runtime_sources
from opsmith.build.sources import Sources
from opsmith.build.targets import find_toolchain

_TABLES_ALONE = "hip/host/on_demand/tables_alone.h"
_KERNELS_ALONE = "hip/host/on_demand/kernels_alone.h"
_SPECIALISED_ALONE = "hip/host/on_demand/specialised_alone.h"
_TARGET_FOLDERS = ("hip/host/targets/", "hip/emulator/")


class Batch(NamedTuple):
    """The kernels that one call of an op found missing."""

    op: str
    direction: str
    kernels: tuple[str, ...]


class Specialisation(NamedTuple):
    """A kernel, with the size of its blocks and the fixed words of its arguments."""

    op: str
    kernel: str
    threads: int
    words: tuple[int, ...]

    def source(self) -> bytes:
        definitions = (
            f"#define OPSMITH_SPECIALISED_NAME {self.kernel}_specialised\n"
            f"#define OPSMITH_THREADS {self.threads}\n"
            f"#define OPSMITH_FIXED_WORDS {', '.join(map(hex, self.words))}\n"
        )
        included = including([_SPECIALISED_ALONE, f"hip/ops/{self.op}.hip"])
        return definitions.encode() + included + f"OPSMITH_SPECIALISE({self.kernel})\n".encode()


def compile_specialised(sources: Sources, target: str, sanitize: bool, wanted: Specialisation) -> bytes:
    _announce(f"{wanted.op} for these shapes")
    own = [name for name in runtime_sources(sources, target) if name.startswith(_TARGET_FOLDERS)]
    parts = {"hip/specialised.hip": wanted.source(), "hip/target.cpp": including(own)}
    units = [
        *parts,
        *(name for name in sources if name.startswith(_TARGET_FOLDERS) and name.endswith(".hip")),
    ]
    return link_units({**sources, **parts}, units, find_toolchain(target, (), sanitize))


def _announce(subject: str) -> None:
    print(f"opsmith: compiling {subject}; later runs reuse it", file=sys.stderr, flush=True)


def compile_with_kernels(sources: Sources, target: str, batches: Sequence[Batch]) -> bytes:
    """Only the last batch is compiled, where a library with the others has left its objects in the cache."""
    ops = op_sources(sources, ".hip")
    names = ", ".join(PurePosixPath(file).stem for file in ops)
    subject = f"the {batches[-1].direction} of {batches[-1].op}" if batches else f"the launcher of {names}"
    _announce(f"{subject} for {target}")

    parts = {
        f"hip/runtime_{number}.cpp": including(share)
        for number, share in enumerate(_shares(runtime_sources(sources, target)))
    }
    parts |= {f"hip/tables_of_{PurePosixPath(file).name}": including([_TABLES_ALONE, file]) for file in ops}
    for op, _, kernels in batches:
        for share in _shares(kernels):
            provided = "".join(f"OPSMITH_PROVIDE({kernel})\n" for kernel in share).encode()
            text = including([_KERNELS_ALONE, f"hip/ops/{op}.hip"]) + provided
            parts[f"hip/kernels_{digest(share)[:8]}.hip"] = text
    shared = [name for name in sources if name.endswith(".hip") and name not in ops]
    units = [*parts, *shared, *op_sources(sources, ".cpp")]
    return link_units({**sources, **parts}, units, find_toolchain(target))


def _shares(names: Sequence[str]) -> list[Sequence[str]]:
    """One for each core, since a caller is waiting. More would only read the headers more often."""
    count = min(job_count(), len(names))
    return [names[first::count] for first in range(count)]
