"""The arguments that several commands share."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated

import typer

from opsmith.errors import OpsmithError
from opsmith.output_folder import in_the_way, read_file
from opsmith.paths import catalogue_paths

SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A spec file, or the name of an op of the catalogue.")
]
SpecArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[SPEC]...",
        help="Spec files, or names of ops of the catalogue. The default is the whole catalogue.",
        show_default=False,
    ),
]
TargetOption = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="emulator|amd|nvidia",
        help="The default is $OPSMITH_TARGET, else the GPU of this machine, else the emulator.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ModeOption = Annotated[
    list[str] | None, typer.Option("--mode", metavar="NAME=VALUE", help="Only the variants with this mode.")
]
ArchOption = Annotated[
    list[str] | None,
    typer.Option(
        help="Such as gfx942 or sm_90; repeat it or use commas. The default is this machine's cards."
    ),
]
PrefixOption = Annotated[
    str | None, typer.Option("--prefix", help="Rename the symbols and the header, to live beside MIOpen.")
]
TuningOption = Annotated[
    Path | None, typer.Option("--tuning", help="A file that `opsmith bench --tune` wrote.")
]


def spec_path(argument: str) -> Path:
    """The file that a SPEC argument names. A file wins over an op of the same name."""
    path = Path(argument)
    catalogue = {spec.stem: spec for spec in catalogue_paths()}
    if argument in catalogue and not path.is_file():
        return catalogue[argument]
    if path.is_dir():
        raise OpsmithError(f"{argument} is a folder; name the specs in it, as in {path / '*.yaml'}")
    if not path.exists():
        neighbours = [str(spec) for spec in path.parent.glob("*.yaml")]
        hint = "".join(
            f"; did you mean {name}?" for name in get_close_matches(argument, [*catalogue, *neighbours], 1)
        )
        raise OpsmithError(f"{argument} is neither a file nor an op of the catalogue{hint}")
    return path


def spec_paths(arguments: Sequence[str] | None) -> list[Path]:
    """The files that the SPEC arguments name, or the catalogue if there are none."""
    return [spec_path(argument) for argument in arguments] if arguments else catalogue_paths()


def report_file(path: Path | None) -> Path | None:
    """Checks an option that names a file to write. A spec there is a slip, as in `--junit a.yaml b.yaml`."""
    if path and path.resolve().suffix.lower() in (".yaml", ".yml") and read_file(path):
        raise in_the_way(path)
    return path


def assignments(option: str, arguments: list[str] | None) -> dict[str, str]:
    for argument in arguments or ():
        if "=" not in argument:
            raise OpsmithError(f"{option} takes NAME=VALUE, not `{argument}`")
    parts = (argument.partition("=") for argument in arguments or ())
    return {name.strip(): value.strip() for name, _, value in parts}


def check_folder(out: Path) -> None:
    if not (nearest := next(path for path in (out, *out.absolute().parents) if path.exists())).is_dir():
        raise OpsmithError(f"--out needs a folder, and {nearest} is a file")
