"""Writes a rendered tree into a folder, or says how the folder differs from it."""

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from opsmith.output_folder import OutputFolder, Written, is_inside, read_file

MANIFEST = "opsmith.manifest"

_MANIFEST_TITLE = "# The files that `opsmith generate` wrote here: the only ones that it replaces or deletes."
_SOURCE_SUFFIXES = (".h", ".hpp", ".hip", ".cpp", ".py")


@dataclass(frozen=True)
class Difference:
    """`stray` is a leftover that `generate` did not write, and so will not delete."""

    path: str
    kind: Literal["changed", "missing", "leftover", "stray"]
    diff: str


def write_tree(files: Mapping[str, str], out: Path) -> Written:
    return OutputFolder(out, MANIFEST, _MANIFEST_TITLE).write(_encoded(files))


def check_tree(files: Mapping[str, str], out: Path) -> list[Difference]:
    folder = OutputFolder(out, MANIFEST, _MANIFEST_TITLE)
    wanted, earlier = folder.with_manifest(_encoded(files)), folder.own_files()
    differences = []
    for name, content in wanted.items():
        if (found := read_file(out / name)) != content:
            differences.append(
                Difference(name, "missing" if found is None else "changed", _diff(name, found, content))
            )
    for name in sorted({*earlier, *_generated_looking(out, wanted)} - wanted.keys()):
        if is_inside(out, name) and (found := read_file(out / name)) is not None:
            differences.append(
                Difference(name, "leftover" if name in earlier else "stray", _diff(name, found, None))
            )
    return differences


def _encoded(files: Mapping[str, str]) -> dict[str, bytes]:
    return {name: text.encode() for name, text in files.items()}


def _generated_looking(out: Path, wanted: Mapping[str, bytes]) -> Iterator[str]:
    """Every file in the tree's own folders, and source files beside them. Hidden files and caches are not."""
    folders = {name.partition("/")[0] for name in wanted if "/" in name}
    beside = (file for file in out.glob("*") if file.suffix in _SOURCE_SUFFIXES)
    for file in (*beside, *(file for folder in folders for file in (out / folder).rglob("*"))):
        path = file.relative_to(out)
        if not any(part.startswith(".") or part == "__pycache__" for part in path.parts):
            yield path.as_posix()


def _diff(name: str, found: bytes | None, wanted: bytes | None) -> str:
    old, new = (
        (content or b"").decode(errors="replace").splitlines(keepends=True) for content in (found, wanted)
    )
    old_label = "/dev/null" if found is None else f"a/{name}"
    new_label = "/dev/null" if wanted is None else f"b/{name}"
    lines = difflib.unified_diff(old, new, old_label, new_label)
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )
