"""Files that take long to make, kept under a hash of all that went into them and shared between processes."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from opsmith.errors import BuildError
from opsmith.output_folder import read_file

KEEP_SECONDS = 30 * 24 * 3600


def cache_root() -> Path:
    """OPSMITH_CACHE_DIR, or else the user's cache folder."""
    if named := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "opsmith"


def digest(parts: Iterable[str | bytes]) -> str:
    hashes = (hashlib.sha256(part.encode() if isinstance(part, str) else part).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()


@cache
def folder_digest(folder: Path, pattern: str = "*.py") -> str:
    return digest(file.read_bytes() for file in sorted(folder.rglob(pattern)) if file.is_file())


def lookup(key: str) -> Path | None:
    """The file kept under a key, unless it is absent or damaged. Looking at it puts off its pruning."""
    entry, checksum = _folder() / key, _folder() / f"{key}.sha256"
    with suppress(OSError):  # absent, or in a cache that is read-only
        os.utime(entry)
        os.utime(checksum)
    with suppress(OSError):
        if (content := read_file(entry)) and read_file(checksum) == _checksum(content):
            return entry
    return None


def cached_file(key: str, make: Callable[[], bytes]) -> Path:
    """The file kept under a key. Of the processes that miss it, one calls `make` and the rest wait."""
    if found := lookup(key):
        return found
    files = [_folder() / f"{key}{suffix}" for suffix in ("", ".sha256", ".partial", ".lock")]
    entry, checksum, partial, lock_file = files
    with writing():
        for file in files:
            if file.is_symlink() or file.is_fifo():
                file.unlink(missing_ok=True)
            shutil.rmtree(file, ignore_errors=True)
        lock = lock_file.open("w")
        fcntl.flock(lock, fcntl.LOCK_EX)
    with lock:
        if not lookup(key):
            made = make()
            with writing():
                for file, content in ((entry, made), (checksum, _checksum(made))):
                    partial.write_bytes(content)
                    partial.replace(file)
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


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _folder() -> Path:
    # Named so that pruning is safe even if the root is a folder that holds other things.
    return cache_root() / "opsmith-entries"
