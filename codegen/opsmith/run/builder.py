"""Builds the library behind some bindings when it is first wanted, and keeps it in the cache."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from opsmith import build
from opsmith.build.cache import cached_file, digest, folder_digest
from opsmith.build.library import compile_library
from opsmith.build.sources import Sources, read_sources
from opsmith.console import Progress
from opsmith.paths import GENERATED, PACKAGE
from opsmith.run.library import Library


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
        if chosen not in self._libraries:
            tools = (folder_digest(PACKAGE / "build"), build.compiler_identity(chosen), str(self._sanitize))
            key = digest(["library", self.identity, chosen, *tools])
            make = partial(compile_library, self._sources, chosen, (), self._sanitize, progress)
            self._libraries[chosen] = Library(cached_file(key, make), chosen)
        return self._libraries[chosen]
