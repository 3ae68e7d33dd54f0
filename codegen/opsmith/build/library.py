"""From a generated tree to libopsmith.so and its headers."""

import re
from collections.abc import Sequence
from pathlib import Path

from opsmith.build.output import install
from opsmith.build.sources import Sources, read_sources
from opsmith.build.targets import find_toolchain
from opsmith.build.toolchain import Compiler
from opsmith.build.workshop import open_workshop
from opsmith.console import Progress

LIBRARY_NAME = "libopsmith.so"
RUNTIME = "hip/runtime.cpp"


def build_library(
    source_dir: Path,
    out_dir: Path,
    target: str,
    archs: Sequence[str] = (),
    sanitize: bool = False,
    progress: Progress | None = None,
) -> Path:
    """Write `out_dir/lib/libopsmith.so` and `out_dir/include/`, and return the library's path."""
    toolchain = find_toolchain(target, archs, sanitize)
    sources = read_sources(source_dir)
    # Each small file of the runtime would spend most of its time on the standard headers, so they go as one.
    apart = ("hip/ops/",) if target == "emulator" else ("hip/ops/", "hip/emulator/")
    runtime = [name for name in sources if name.endswith(".cpp") and not name.startswith(apart)]
    sources = {**sources, RUNTIME: "".join(f'#include "../{name}"\n' for name in runtime).encode()}
    entry_points = [name for name in sources if name.startswith("hip/ops/") and name.endswith(".cpp")]
    jobs = dict.fromkeys([RUNTIME, *entry_points], toolchain.host)
    jobs |= {name: toolchain.kernels for name in sources if name.endswith(".hip")}
    soname = _soname(sources)
    linker = _with_link_options(toolchain.linker, soname)
    with open_workshop(sources) as workshop:
        objects = list(workshop.compile(jobs, progress).values())
        library = workshop.link(linker, objects, toolchain.libraries, LIBRARY_NAME).read_bytes()
    headers = {name: content for name, content in sources.items() if name.startswith("include/")}
    install({f"lib/{LIBRARY_NAME}": library, f"lib/{soname}": library, **headers}, out_dir)
    return out_dir / "lib" / LIBRARY_NAME


def _soname(sources: Sources) -> str:
    """A prefixed library needs a name of its own, or a program could not link it beside another."""
    main_headers = (re.fullmatch(r"include/(?!miopen/)(\w+)/\1\.h", name) for name in sources)
    return next((f"libopsmith_{match[1]}.so" for match in main_headers if match), LIBRARY_NAME)


def _with_link_options(linker: Compiler, soname: str) -> Compiler:
    # -Bsymbolic binds our calls of our own miopen* functions to us, even if a real MIOpen is loaded.
    options = (f"-soname={soname}", "--version-script=hip/exports.map", "-Bsymbolic")
    return linker.with_flags(*(word for option in options for word in ("-Xlinker", option)))
