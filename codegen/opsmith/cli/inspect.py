"""`opsmith inspect`."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from opsmith.build import amd
from opsmith.build.code_objects import bundled_code_objects, compile_code_objects, kernel_resources
from opsmith.build.instructions import disassemble, main_paths
from opsmith.build.targets import resolve_archs
from opsmith.cli.arguments import JsonOption, SpecArguments
from opsmith.cli.rendering import render_sources
from opsmith.console import print_table, progress
from opsmith.errors import BuildError, OpsmithError


class Route(StrEnum):
    clang = "clang"
    hiprtc = "hiprtc"


def command(
    specs: SpecArguments = None,
    arch: Annotated[
        str | None, typer.Option(help="One AMD architecture. The default is this machine's, else gfx942.")
    ] = None,
    compiler: Annotated[
        Route | None, typer.Option(help="The default is clang, and failing that hipRTC.")
    ] = None,
    library: Annotated[
        Path | None, typer.Option(help="Read a library built for AMD, instead of compiling specs.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show each kernel's registers, LDS, spills and instructions for an element on AMD. Needs no card."""
    arch, *others = resolve_archs("amd", [arch] if arch else [])
    if others:
        raise OpsmithError("inspect reads one architecture at a time; name one with --arch")
    if library and (specs or compiler):
        raise OpsmithError("--library reads what is already compiled, so it takes no SPEC and no --compiler")
    codes = (
        _read(library, arch) if library else _compile(specs, arch, [compiler] if compiler else list(Route))
    )
    counts = _count(codes)
    kernels = [
        asdict(kernel) | {"vector_per_element": counts.get(kernel.kernel)}
        for code in codes
        for kernel in kernel_resources(code)
    ]
    if as_json:
        print(json.dumps(kernels, indent=2))
    elif kernels:
        rows = (["-" if cell is None else cell for cell in kernel.values()] for kernel in kernels)
        print_table(list(kernels[0]), rows)


def _count(codes: list[bytes]) -> dict[str, float]:
    try:
        paths = [main_paths(disassemble(code)) for code in codes]
    except BuildError as error:
        print(f"instructions are not counted: {error}", file=sys.stderr)
        return {}
    return {name: round(path.vector_per_element, 1) for found in paths for name, path in found.items()}


def _read(library: Path, arch: str) -> list[bytes]:
    if codes := bundled_code_objects(library, arch):
        return codes
    raise OpsmithError(f"{library} holds no code for {arch}")


def _compile(specs: list[str] | None, arch: str, routes: list[Route]) -> list[bytes]:
    sources = render_sources(specs)
    failures = []
    for route in routes:
        try:
            compiler = amd.device_compiler(arch) if route is Route.clang else amd.hiprtc_compiler(arch)
            with progress(f"compiling for {arch}") as report:
                return compile_code_objects(sources, compiler, arch, report)
        except BuildError as error:
            failures.append(str(error))
    raise BuildError("\nand then: ".join(failures))
