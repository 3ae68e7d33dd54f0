"""A generated tree, held in memory so that what is hashed is what is compiled."""

import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from opsmith.errors import BuildError
from opsmith.paths import GENERATED, runtime_files

Sources = Mapping[str, bytes]
"""Contents by path, relative to the tree's root."""

_INCLUDE_FOLDERS = ("hip", "include")
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def read_sources(root: Path) -> Sources:
    if not (root / "hip").is_dir():
        raise BuildError(f"{root} holds no generated sources; run `opsmith generate` first")
    found = (file for folder in _INCLUDE_FOLDERS for file in (root / folder).rglob("*") if file.is_file())
    files = {file.relative_to(root).as_posix(): file for file in found}
    if root.resolve() == GENERATED:
        files = runtime_files() | files
    return {name: files[name].read_bytes() for name in sorted(files)}


def write_sources(sources: Sources, root: Path) -> None:
    for name, content in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def included_files(sources: Sources, roots: list[str]) -> list[str]:
    """The roots and all files of the tree that they may include, whatever the macros."""
    found, waiting = set(roots), list(roots)
    while waiting:
        file = waiting.pop()
        for name in _INCLUDE.findall(sources[file]):
            for folder in (posixpath.dirname(file), *_INCLUDE_FOLDERS):
                header = posixpath.normpath(posixpath.join(folder, name.decode(errors="replace")))
                if header in sources and header not in found:
                    found.add(header)
                    waiting.append(header)
    return sorted(found)
