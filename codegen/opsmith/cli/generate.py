"""`opsmith generate`."""

from pathlib import Path
from typing import Annotated

import typer

from opsmith.cli import CHECK_FAILED
from opsmith.cli.arguments import PrefixOption, SpecArguments, TuningOption
from opsmith.cli.rendering import render_sources
from opsmith.paths import DATA_ROOT, GENERATED, IN_CHECKOUT

_REMEDIES = {"stray": "leftover, and not written by opsmith, so delete it yourself"}


def command(
    specs: SpecArguments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The default is generated/.", show_default=False)
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; fail if DIR is out of date.")
    ] = False,
    prefix: PrefixOption = None,
    tuning: TuningOption = None,
) -> None:
    """Write HIP kernels, the C header and Python bindings."""
    folder = out or _default_folder()
    # A prefix renames the runtime too, which then needs a copy of its own.
    sources = render_sources(
        specs, prefix, tuning, copy_runtime=bool(prefix) or folder.resolve() != GENERATED
    )
    files = {name: content.decode() for name, content in sources.items()}

    from opsmith.render import check_tree, write_tree

    if not check:
        written = write_tree(files, folder)
        typer.echo(f"{folder}: {len(written.changed)} files written, {len(written.deleted)} deleted")
        return
    differences = check_tree(files, folder)
    for difference in differences:
        typer.echo(difference.diff, nl=False)
    for difference in differences:
        typer.echo(f"{folder / difference.path}: {_REMEDIES.get(difference.kind, difference.kind)}")
    if differences:
        typer.echo(f"{folder} is out of date; run `opsmith generate` without --check")
        raise typer.Exit(CHECK_FAILED)
    typer.echo(f"{folder} is up to date")


def _default_folder() -> Path:
    in_checkout = IN_CHECKOUT and Path.cwd().is_relative_to(DATA_ROOT)
    return GENERATED if in_checkout else Path(GENERATED.name)
