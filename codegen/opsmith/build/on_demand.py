"""A library that has only some of its ops' kernels. Its C++ side is runtime/host/on_demand/."""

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


class Batch(NamedTuple):
    """The kernels that one call of an op found missing."""

    op: str
    direction: str
    kernels: tuple[str, ...]


def compile_with_kernels(sources: Sources, target: str, batches: Sequence[Batch]) -> bytes:
    """Only the last batch is compiled, where a library with the others has left its objects in the cache."""
    ops = op_sources(sources, ".hip")
    names = ", ".join(PurePosixPath(file).stem for file in ops)
    subject = f"the {batches[-1].direction} of {batches[-1].op}" if batches else f"the launcher of {names}"
    print(f"opsmith: compiling {subject} for {target}; later runs reuse it", file=sys.stderr, flush=True)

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
