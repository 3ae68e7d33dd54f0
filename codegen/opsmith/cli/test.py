"""`opsmith test`."""

import os
import subprocess
import sys
from typing import Annotated

import typer

from opsmith import loader
from opsmith.build import resolve_target, sanitizer_environment
from opsmith.check.against import check_function
from opsmith.check.checker import WAVE_SIZES
from opsmith.check.memory import address_sanitizer_is_loaded
from opsmith.check.suite import check_specs, describe_target, print_summary
from opsmith.cli import CHECK_FAILED
from opsmith.cli.arguments import SpecArguments, TargetOption, spec_paths
from opsmith.console import progress
from opsmith.errors import OpsmithError
from opsmith.spec import load_specs


def command(
    specs: SpecArguments = None,
    target: TargetOption = None,
    wave_size: Annotated[
        int | None, typer.Option(metavar="32|64", help="Emulate one wave size only. The default is both.")
    ] = None,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Run the emulator under AddressSanitizer and UBSan.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Draw other shapes, params and values.")] = 0,
    against: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Test this PyTorch function instead of the kernels."),
    ] = None,
) -> None:
    """Build the kernels, run them, and compare with an independent reference."""
    if against is not None:
        if wave_size or sanitize:
            raise OpsmithError("--against builds nothing, so --wave-size and --sanitize do not apply")
        if len(specs or ()) != 1:
            raise OpsmithError("--against takes exactly one spec")
        if not check_function(load_specs(spec_paths(specs))[0], against, seed, target):
            raise typer.Exit(CHECK_FAILED)
        return
    if wave_size not in (None, *WAVE_SIZES):
        raise OpsmithError(f"--wave-size is 32 or 64, not {wave_size}")
    needs_emulator = sanitize or wave_size is not None
    chosen = resolve_target(target or ("emulator" if needs_emulator else None))
    if needs_emulator and chosen != "emulator":
        raise OpsmithError(f"--wave-size and --sanitize apply to the emulator, not to --target {chosen}")
    paths = spec_paths(specs)
    parsed = load_specs(paths)
    if sanitize and not address_sanitizer_is_loaded():
        with progress("build") as report:
            loader.load_specs(parsed, chosen, sanitize=True, progress=report)
        options = ["--sanitize", f"--seed={seed}", *([f"--wave-size={wave_size}"] if wave_size else [])]
        _run_again_sanitized([*options, "--", *map(str, paths)])
        return
    wave_sizes = (wave_size,) if wave_size else WAVE_SIZES
    outcomes = check_specs(parsed, chosen, wave_sizes, seed, sanitize)
    print_summary(outcomes, describe_target(chosen, wave_sizes) + (", sanitized" if sanitize else ""))
    if any(outcome.failures for outcome in outcomes.values()):
        raise typer.Exit(CHECK_FAILED)


def _run_again_sanitized(arguments: list[str]) -> None:
    """AddressSanitizer must be in a process from its start."""
    command_line = [sys.executable, "-m", "opsmith", "test", *arguments]
    child = subprocess.run(command_line, env={**os.environ, **sanitizer_environment()})
    if child.returncode:
        raise typer.Exit(child.returncode if child.returncode > 0 else CHECK_FAILED)
