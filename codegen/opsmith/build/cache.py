"""Files that take long to make, kept under a hash of all that went into them and shared between processes."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opsmith.errors import BuildError

KEEP_SECONDS = 30 * 24 * 3600


def cache_root() -> Path:
    """OPSMITH_CACHE_DIR, or else the user's cache folder."""
    if named := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "opsmith"


def lookup(key: str) -> Path | None:
    """The file kept under a key, unless it is absent or damaged. Looking at it puts off its pruning."""
    entry, checksum = _folder() / key, _folder() / f"{key}.sha256"
    with suppress(OSError):  # absent, or in a cache that is read-only
        os.utime(entry)
        os.utime(checksum)
    with suppress(OSError):
        if entry.is_file() and checksum.is_file() and checksum.read_bytes() == _checksum(entry):
            return entry
    return None


def fetch_or_make(key: str, make: Callable[[], Path]) -> Path:
    """The file kept under a key. Of the processes that miss it, one calls `make` and the rest wait."""
    files = [_folder() / f"{key}{suffix}" for suffix in ("", ".sha256", ".partial", ".lock")]
    entry, checksum, partial, lock_file = files
    with writing():
        for file in files:
            if file.is_symlink() or file.is_fifo():
                file.unlink(missing_ok=True)
            elif file.is_dir():
                shutil.rmtree(file, ignore_errors=True)
        lock = lock_file.open("w")
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not lookup(key):
            made = make()
            with writing():
                partial.unlink(missing_ok=True)
                shutil.copyfile(made, partial)
                partial.replace(entry)
                partial.write_bytes(_checksum(entry))
                partial.replace(checksum)
    return entry


@contextmanager
def writing() -> Iterator[Path]:
    """Gives the folder of the entries, and reports a failure to write there as the cache's."""
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        yield _folder()
    except OSError as error:
        raise BuildError(
            f"cannot write the cache in {cache_root()} ({error.strerror}); "
            "set OPSMITH_CACHE_DIR to a writable folder that has room"
        ) from error


def prune() -> None:
    """Delete the entries that no build has wanted for a month."""
    oldest = time.time() - KEEP_SECONDS
    for file in _folder().iterdir():
        with suppress(OSError):  # another process may be pruning too
            if file.stat().st_mtime < oldest:
                file.unlink()


def _checksum(entry: Path) -> bytes:
    with entry.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {entry.name}\n".encode()


def _folder() -> Path:
    # Named so that pruning is safe even if the root is a folder that holds other things.
    return cache_root() / "opsmith-entries"
