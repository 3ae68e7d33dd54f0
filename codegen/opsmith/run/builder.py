"""Builds the library behind some bindings when it is first wanted, and keeps it in the cache."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from opsmith import build
from opsmith.build.cache import fetch_or_make, lookup
from opsmith.build.sources import Sources, read_sources, write_sources
from opsmith.console import Progress
from opsmith.paths import GENERATED, PACKAGE
from opsmith.run.library import Library


def digest(parts: Iterable[str | bytes]) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return state.hexdigest()


@cache
def folder_digest(folder: Path, pattern: str = "*.py") -> str:
    return digest(file.read_bytes() for file in sorted(folder.rglob(pattern)) if file.is_file())


def cached_file(key: str, make: Callable[[Path], Path]) -> Path:
    """The file kept under a key. If there is none, `make` writes it somewhere in the folder it is given."""
    if found := lookup(key):
        return found
    with TemporaryDirectory(prefix="opsmith-") as scratch:
        return fetch_or_make(key, lambda: make(Path(scratch)))


class Builder:
    """One set of generated sources, and its library for each target."""

    def __init__(self, read: Callable[[], Sources], sanitize: bool = False) -> None:
        self._read = read
        self._sanitize = sanitize
        self._libraries: dict[str, Library] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Builder, (partial(dict, self._sources), self._sanitize)

    @classmethod
    def beside(cls, bindings_file: str, op: str) -> "Builder":
        """For one op of the generated tree that holds the bindings, or else of the tree in the wheel."""

        def read() -> Sources:
            folder = Path(bindings_file).resolve().parent
            tree = GENERATED if folder.parent == PACKAGE else folder.parents[2]
            own = (f"hip/ops/{op}.hip", f"hip/ops/{op}_api.cpp")
            sources = read_sources(tree)
            return {name: sources[name] for name in sources if name in own or not name.startswith("hip/ops/")}

        return cls(read)

    @cached_property
    def _sources(self) -> Sources:
        return self._read()

    @cached_property
    def identity(self) -> str:
        """A text that changes with the sources."""
        return digest(part for item in sorted(self._sources.items()) for part in item)

    def library(self, target: str | None, progress: Progress | None = None) -> Library:
        chosen = build.resolve_target(target)

        def make(scratch: Path) -> Path:
            write_sources(self._sources, scratch)
            return build.build_library(scratch, scratch / "out", chosen, (), self._sanitize, progress)

        if chosen not in self._libraries:
            tools = (folder_digest(PACKAGE / "build"), build.compiler_identity(chosen), str(self._sanitize))
            key = digest(["library", self.identity, chosen, *tools])
            self._libraries[chosen] = Library(cached_file(key, make), chosen)
        return self._libraries[chosen]
