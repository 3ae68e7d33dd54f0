"""From specs to callable ops, by way of the cache. A hit parses nothing and imports no generator."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, cast

from opsmith.build import resolve_target
from opsmith.build.cache import cached_file, digest, folder_digest
from opsmith.console import Progress
from opsmith.errors import Location, SpecError, warn
from opsmith.paths import PACKAGE, RUNTIME, TEMPLATES, catalogue_paths
from opsmith.run import Builder, Op
from opsmith.run.bindings import op_class

if TYPE_CHECKING:
    from opsmith.plan.tuning import Tuning
    from opsmith.spec.model import Spec

SpecSource: TypeAlias = "str | os.PathLike[str] | Spec"

# Far more than a spec may be long; a longer file is refused by the parser, and so is never cached.
_MOST_BYTES_HASHED = 1 << 26


class _Warning(TypedDict):
    """`file` is a path from the spec's folder, since a copy of the spec elsewhere has the same entry."""

    file: str
    line: int
    column: int
    text: str


class _Generated(TypedDict):
    """`read` and `warnings` have an item for each spec.

    That of `read` holds the digests of its files, by their paths from its folder.
    """

    ops: list[str]
    files: dict[str, str]
    read: list[dict[str, str]]
    warnings: list[list[_Warning]]


def load(spec: SpecSource, target: str | None = None) -> Op[Any, Any]:
    """Generate and build the op of a spec file or of `opsmith.declare`, or find it in the cache.

    `target` is where NumPy arrays are computed: "emulator", "amd" or "nvidia", by default the GPU if there
    is one. Other tensors are computed where they lie.
    """
    (op,) = load_specs([spec], target, on_demand=True).values()
    return op


def load_specs(
    specs: Sequence[SpecSource],
    target: str | None = None,
    *,
    sanitize: bool = False,
    on_demand: bool = False,
    tuning: "Tuning | None" = None,
    progress: Progress | None = None,
) -> dict[str, Op[Any, Any]]:
    """Several ops in one library, by name. No specs means the catalogue."""
    target = resolve_target(target)
    generator = [folder_digest(PACKAGE), folder_digest(TEMPLATES, "*"), folder_digest(RUNTIME, "*")]
    key = digest([*generator, *_describe(tuning)])
    sources = list(specs or catalogue_paths())
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(paths) == len(sources):
        generated = _generate_from_files(paths, key, tuning)
    else:
        parsed = [_parsed(source) for source in sources]
        paths = [Path(spec.location.file) for spec in parsed]
        key = digest(["specs", key, *_describe(parsed)])
        generated = _cached(key, lambda: _render(parsed, tuning, []))
    for path, own in zip(paths, generated["warnings"], strict=True):
        for warning in own:
            file = os.path.normpath(path.parent / warning["file"])
            warn(Location(file, warning["line"], warning["column"]), warning["text"])

    files = generated["files"]
    compiled = {name: text.encode() for name, text in files.items() if name.startswith(("hip/", "include/"))}
    builder = Builder(lambda: compiled, sanitize, on_demand)
    builder.library(target, progress)
    return {op: op_class(files[f"python/opsmith/ops/_{op}.py"])(builder, target) for op in generated["ops"]}


def _file_digest(path: Path) -> str:
    with suppress(OSError):  # the parser words the error
        if path.is_file():
            with path.open("rb") as file:
                return digest([file.read(_MOST_BYTES_HASHED)])
    return ""


def _describe(value: Any) -> Iterator[str]:
    """All of a spec or a tuning but its folders, in an order that no hash seed changes."""
    yield type(value).__name__
    if isinstance(value, Location):
        yield f"{Path(value.file).name}:{value.line}:{value.column}"
    if isinstance(value, Location | Path):
        return
    if dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, frozenset | set | Mapping):
        parts = sorted(value.items() if isinstance(value, Mapping) else value, key=repr)
    else:
        parts = list(value if isinstance(value, tuple | list) else getattr(value, "args", ()))
    yield str(len(parts)) if parts else repr(value)
    for part in parts:
        yield from _describe(part)


def _parsed(source: SpecSource) -> "Spec":
    from opsmith.spec import load_spec
    from opsmith.spec.model import Spec

    if isinstance(source, str | os.PathLike):
        return load_spec(Path(source))
    if not isinstance(source, Spec):
        raise SpecError(
            f"expected a spec's path or the result of opsmith.declare, not {type(source).__name__}"
        )
    return source


def _render(specs: Sequence["Spec"], tuning: "Tuning | None", read: list[dict[str, str]]) -> bytes:
    from opsmith.compile import compile_specs

    files = compile_specs(specs, tuning=tuning)
    ops, warnings = [spec.name for spec in specs], list(map(_warnings, specs))
    return json.dumps(_Generated(ops=ops, files=files, read=read, warnings=warnings)).encode()


def _warnings(spec: "Spec") -> list[_Warning]:
    from opsmith.verify import warnings_on

    folder = Path(spec.location.file).parent
    return [
        _Warning(file=os.path.relpath(at.file, folder), line=at.line, column=at.column, text=text)
        for at, text in warnings_on(spec)
    ]


def _cached(key: str, make: Callable[[], bytes]) -> _Generated:
    return cast(_Generated, json.loads(cached_file(key, make).read_bytes()))


def _generate_from_files(paths: Sequence[Path], key: str, tuning: "Tuning | None") -> _Generated:
    folders = [path.resolve().parent for path in paths]

    def digests(names: Sequence[Any]) -> list[dict[str, str]]:
        return [
            {n: _file_digest(folder / n) for n in own} for folder, own in zip(folders, names, strict=True)
        ]

    def make() -> bytes:
        from opsmith.spec import load_specs as parse

        # Until the files are the same after parsing as before: the digests must be of what was parsed.
        read = digests([[path.resolve().name] for path in paths])
        while True:
            specs, before = parse(paths), read
            pairs = zip(specs, folders, strict=True)
            read = digests([[os.path.relpath(f.resolve(), folder) for f in s.files] for s, folder in pairs])
            if read == before:
                return _render(specs, tuning, read)

    # Which files a spec includes is known only from an entry. If they have changed since it was made,
    # their new digests lead to the next.
    key = digest(["files", key, *(part for path in paths for part in (path.name, _file_digest(path)))])
    while True:
        generated = _cached(key, make)
        now = digests(generated["read"])
        if now == generated["read"]:
            return generated
        key = digest([key, json.dumps(now)])
