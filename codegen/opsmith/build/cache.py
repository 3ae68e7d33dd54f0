"""Files that take long to make, kept under a hash of all that went into them and shared between processes."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

KEEP_SECONDS = 30 * 24 * 3600


def cache_root() -> Path:
    """OPSMITH_CACHE_DIR, or else the user's cache folder."""
    if named := os.environ.get("OPSMITH_CACHE_DIR"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "opsmith"


def lookup(key: str) -> Path | None:
    """The file kept under a key, if any. Looking at it puts off its pruning."""
    entry = _entry(key)
    with suppress(OSError):  # absent, or in a cache that is read-only
        os.utime(entry)
    return entry if entry.is_file() else None


def fetch_or_make(key: str, make: Callable[[], Path]) -> Path:
    """The file kept under a key. Of the processes that miss it, one calls `make` and the rest wait."""
    entry = _entry(key)
    _folder().mkdir(parents=True, exist_ok=True)
    with _entry(f"{key}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.is_file():
            partial = _entry(f"{key}.partial")
            shutil.copyfile(make(), partial)
            partial.replace(entry)
    return entry


def prune() -> None:
    """Delete the entries that no build has wanted for a month."""
    oldest = time.time() - KEEP_SECONDS
    for file in _folder().iterdir():
        with suppress(OSError):  # another process may be pruning too
            if file.stat().st_mtime < oldest:
                file.unlink()


def _entry(key: str) -> Path:
    return _folder() / key


def _folder() -> Path:
    # Named so that pruning is safe even if the root is a folder that holds other things.
    return cache_root() / "opsmith-entries"
