"""Writes files into a user's folder, all or none, and replaces or deletes only those that it wrote."""

import fcntl
import os
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from opsmith.errors import OpsmithError


@dataclass(frozen=True)
class Written:
    changed: tuple[str, ...]
    deleted: tuple[str, ...]


@dataclass(frozen=True)
class OutputFolder:
    """The file `manifest` lists what the last run wrote, below the line `title` if there is one."""

    root: Path
    manifest: str
    title: str = ""

    def with_manifest(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        lines = filter(None, (self.title, *sorted(files)))
        return {**files, self.manifest: "".join(f"{line}\n" for line in lines).encode()}

    def own_files(self) -> list[str]:
        """What the last run wrote, its manifest included."""
        if self.root.exists() and not self.root.is_dir():
            raise OpsmithError(f"{self.root} is not a folder")
        lines = (read_file(self.root / self.manifest) or b"").decode(errors="replace").splitlines()
        if self.title and lines[:1] != [self.title]:
            return []
        return [name for name in dict.fromkeys([*lines, self.manifest]) if name != self.title]

    def changes(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Those files that differ from the folder's. It raises if one cannot take its place."""
        root, own = self.root, self.own_files()
        changed = {name: content for name, content in files.items() if read_file(root / name) != content}
        for name in changed:
            if not is_inside(root, name):
                raise OpsmithError(f"{root / name} would lie outside {root}, behind a symbolic link")
            if (root / name).is_dir() or (os.path.lexists(root / name) and name not in own):
                raise in_the_way(root / name)
        return changed

    def write(self, files: Mapping[str, bytes]) -> Written:
        """Files that are already right keep their times, and a library that is loaded keeps its old bytes."""
        root, wanted = self.root, self.with_manifest(files)
        with self.locked():
            changed = self.changes(wanted)
            stale = (name for name in self.own_files() if name not in wanted and is_inside(root, name))
            deleted = [name for name in stale if (root / name).is_file()]
            if changed or deleted:
                with TemporaryDirectory(prefix=".opsmith-", dir=root) as staging:
                    for number, content in enumerate(changed.values()):
                        Path(staging, f"new{number}").write_bytes(content)
                    with _uninterrupted():
                        _swap(root, Path(staging), list(changed), deleted)
        return Written(tuple(changed), tuple(deleted))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Without it, a run would take the files of one that is under way for a stranger's."""
        if not self.root.exists():
            self.root.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)


def in_the_way(file: Path) -> OpsmithError:
    return OpsmithError(f"{file} is in the way, and opsmith did not write it; move it, or write elsewhere")


def read_file(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None


def is_inside(out: Path, name: str) -> bool:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        return False
    return (out / path).parent.resolve().is_relative_to(out.resolve())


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
