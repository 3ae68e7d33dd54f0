"""Puts a finished build in place, so that a failure or an interruption leaves the earlier one whole."""

import errno
import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from opsmith.build.sources import write_sources

# Names the files of the last build: the only ones that the next may delete.
MANIFEST = "lib/libopsmith.files"


def install(files: Mapping[str, bytes], out: Path) -> None:
    """Files that are already right keep their times, and a library that is loaded keeps its old bytes."""
    manifest = out / MANIFEST
    earlier = manifest.read_text(errors="replace").splitlines() if manifest.is_file() else []
    wanted = {**files, MANIFEST: "".join(f"{name}\n" for name in sorted(files)).encode()}
    changed = {name: content for name, content in wanted.items() if not _holds(out / name, content)}
    for name in changed:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".opsmith-", dir=out) as staging:
        write_sources(changed, Path(staging))
        for name in changed:
            os.replace(Path(staging, name), out / name)
    for name in earlier:
        if name not in wanted and name.startswith(("include/", "lib/")) and ".." not in Path(name).parts:
            (out / name).unlink(missing_ok=True)


def _holds(file: Path, content: bytes) -> bool:
    if file.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(file))
    return file.is_file() and file.read_bytes() == content
