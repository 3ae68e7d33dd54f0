"""`opsmith build`."""

from pathlib import Path
from typing import Annotated

import typer

from opsmith.build import build_library, resolve_target
from opsmith.build.targets import find_toolchain
from opsmith.cli.arguments import (
    ArchOption,
    PrefixOption,
    SpecArguments,
    TargetOption,
    TuningOption,
    check_folder,
)
from opsmith.cli.rendering import render_sources
from opsmith.console import progress


def command(
    out: Annotated[Path, typer.Option(help="The folder that gets lib/libopsmith.so and include/.")],
    specs: SpecArguments = None,
    target: TargetOption = None,
    arch: ArchOption = None,
    prefix: PrefixOption = None,
    tuning: TuningOption = None,
) -> None:
    """Compile specs into a shared library with C headers."""
    target = resolve_target(target)
    # These refusals should not have to wait for the generator and the compiler.
    find_toolchain(target, arch or ())
    check_folder(out)

    sources = render_sources(specs, prefix, tuning)
    with progress(f"compiling for {target}") as report:
        library = build_library(sources, out, target, arch or (), progress=report)
    print(f"built {library} for {target}; its headers are in {out / 'include'}")
