"""Writes a rendered tree into a folder, or says how the folder differs from it."""

import difflib
import os
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Literal

from opsmith.errors import OpsmithError

MANIFEST = "opsmith.manifest"

_MANIFEST_TITLE = "# The files that `opsmith generate` wrote here: the only ones that it replaces or deletes."
_SOURCE_SUFFIXES = (".h", ".hpp", ".hip", ".cpp", ".py")


@dataclass(frozen=True)
class Difference:
    """`stray` is a leftover that `generate` did not write, and so will not delete."""

    path: str
    kind: Literal["changed", "missing", "leftover", "stray"]
    diff: str


@dataclass(frozen=True)
class Written:
    changed: tuple[str, ...]
    deleted: tuple[str, ...]


def write_tree(files: Mapping[str, str], out: Path) -> Written:
    """Files that are already right keep their times. If anything fails, the folder stays as it was."""
    wanted, earlier = _with_manifest(files), _listed(out)
    changed = {name: content for name, content in wanted.items() if _read(out / name) != content}
    deleted = [
        name for name in earlier if name not in wanted and _is_inside(out, name) and (out / name).is_file()
    ]
    for name in changed:
        _check_writable(out, name, earlier)
    if changed or deleted:
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".opsmith-", dir=out) as staging:
            for number, content in enumerate(changed.values()):
                Path(staging, f"new{number}").write_bytes(content)
            with _uninterrupted():
                _swap(out, Path(staging), list(changed), deleted)
    return Written(tuple(changed), tuple(deleted))


def check_tree(files: Mapping[str, str], out: Path) -> list[Difference]:
    wanted, earlier = _with_manifest(files), _listed(out)
    differences = []
    for name, content in wanted.items():
        if (found := _read(out / name)) != content:
            differences.append(
                Difference(name, "missing" if found is None else "changed", _diff(name, found, content))
            )
    for name in sorted({*earlier, *_generated_looking(out, wanted)} - wanted.keys()):
        if _is_inside(out, name) and (found := _read(out / name)) is not None:
            differences.append(
                Difference(name, "leftover" if name in earlier else "stray", _diff(name, found, None))
            )
    return differences


def _with_manifest(files: Mapping[str, str]) -> dict[str, bytes]:
    manifest = "".join(f"{line}\n" for line in (_MANIFEST_TITLE, *sorted(files)))
    return {name: text.encode() for name, text in {**files, MANIFEST: manifest}.items()}


def _listed(out: Path) -> list[str]:
    """What the last run wrote, its manifest included."""
    if out.exists() and not out.is_dir():
        raise OpsmithError(f"{out} is not a folder")
    title, *names = (_read(out / MANIFEST) or b"").decode(errors="replace").splitlines() or [""]
    return list(dict.fromkeys([*names, MANIFEST])) if title == _MANIFEST_TITLE else []


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def _is_inside(out: Path, name: str) -> bool:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        return False
    return (out / path).parent.resolve().is_relative_to(out.resolve())


def _check_writable(out: Path, name: str, earlier: list[str]) -> None:
    file = out / name
    if not _is_inside(out, name):
        raise OpsmithError(f"{file} would lie outside {out}, behind a symbolic link")
    if file.is_dir() or (os.path.lexists(file) and name not in earlier):
        raise OpsmithError(
            f"{file} is in the way, and opsmith did not write it; move it, or choose another folder"
        )


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C and requests to end until the block is over."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _swap(out: Path, staging: Path, changed: list[str], deleted: list[str]) -> None:
    """Each step comes with its undoing. A changed file is never absent, and the manifest is last."""
    with ExitStack() as undo:
        for number, name in enumerate(deleted):
            os.replace(out / name, staging / f"gone{number}")
            undo.callback(os.replace, staging / f"gone{number}", out / name)
        for number, name in enumerate(changed):
            file, old = out / name, staging / f"old{number}"
            for folder in reversed(file.parents):
                if not folder.is_dir():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            existed = os.path.lexists(file)
            if existed:
                shutil.copy2(file, old, follow_symlinks=False)
            os.replace(staging / f"new{number}", file)
            undo.callback(partial(os.replace, old, file) if existed else file.unlink)
        undo.pop_all()
    for name in deleted:
        for emptied in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (out / emptied).rmdir()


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
