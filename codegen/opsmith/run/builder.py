"""Builds the library behind some bindings when it is first wanted, and keeps it in the cache."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from opsmith import build
from opsmith.build.cache import cached_file, digest, folder_digest
from opsmith.build.library import compile_library
from opsmith.build.on_demand import Batch, Specialisation, compile_specialised, compile_with_kernels
from opsmith.build.sources import Sources, read_sources
from opsmith.console import Progress
from opsmith.paths import GENERATED, PACKAGE
from opsmith.run.growing import GrowingLibrary
from opsmith.run.library import Library
from opsmith.run.specialiser import Specialiser, fewest_elements


class Builder:
    """One set of generated sources, and its library for each target.

    With `on_demand`, a GPU's kernels are compiled pass by pass and type by type, as calls need them.
    """

    def __init__(self, read: Callable[[], Sources], sanitize: bool = False, on_demand: bool = True) -> None:
        self._read = read
        self._sanitize = sanitize
        self._on_demand = on_demand and not sanitize
        self._libraries: dict[str, Library] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Builder, (partial(dict, self._sources), self._sanitize, self._on_demand)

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
            # The emulator's compiler is quick enough to take all kernels at once.
            grows = self._on_demand and chosen != "emulator"
            fewest = fewest_elements(chosen)
            library = self.growing(chosen) if grows else self._whole(chosen, progress)
            if fewest is not None:
                library.specialiser = self._specialiser(chosen, fewest)
            self._libraries[chosen] = library
        return self._libraries[chosen]

    def growing(self, target: str) -> GrowingLibrary:
        return GrowingLibrary(partial(self._with_kernels, target), partial(self._whole, target))

    def specialising_all(self, target: str) -> Library:
        """A library that specialises calls of any size, so that small ones can check those kernels."""
        library = self._whole(target) if target == "emulator" else self.growing(target)
        library.specialiser = self._specialiser(target, 0)
        return library

    def _specialiser(self, target: str, fewest: int) -> Specialiser:
        return Specialiser(partial(self._specialised, target), fewest)

    def _whole(self, target: str, progress: Progress | None = None) -> Library:
        make = partial(compile_library, self._sources, target, (), self._sanitize, progress)
        return Library(cached_file(self._key(target, "whole"), make), target)

    def _with_kernels(self, target: str, batches: Sequence[Batch]) -> Library:
        make = partial(compile_with_kernels, self._sources, target, batches)
        return Library(cached_file(self._key(target, repr(batches)), make), target)

    def _specialised(self, target: str, wanted: Specialisation) -> Path:
        make = partial(compile_specialised, self._sources, target, self._sanitize, wanted)
        return cached_file(self._key(target, repr(wanted)), make)

    def _key(self, target: str, contents: str) -> str:
        tools = (folder_digest(PACKAGE / "build"), build.compiler_identity(target), str(self._sanitize))
        return digest(["library", self.identity, target, contents, *tools])
