"""The tuning file: launch choices that were measured on one card, for ranges of shapes."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from opsmith.dtypes import CALL_TYPES
from opsmith.errors import OpsmithError
from opsmith.signature import DIRECTIONS

FORMAT = 1


@dataclass(frozen=True)
class Choice:
    """LaunchChoice of runtime/host/api/call.h. Zero keeps the default."""

    block_threads: int = 0
    grid_waves: int = 0
    prefetch_rows: int = 0
    row_lanes: int = 0


_LARGEST = Choice(block_threads=512, grid_waves=1024, prefetch_rows=4, row_lanes=512)


@dataclass(frozen=True)
class Tuned:
    """`op` is a variant's label. The choice serves sizes that round up to the same powers of two."""

    op: str
    direction: str
    dtype: str
    rows: int
    columns: int
    choice: Choice


@dataclass(frozen=True)
class Tuning:
    device: str
    entries: tuple[Tuned, ...]

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"


def load_tuning(path: Path) -> Tuning:
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and document.get("format", FORMAT) != FORMAT:
            raise ValueError(f"it has format {document['format']!r}, and this opsmith reads format {FORMAT}")
        _expect_keys(document, "the file", {"format", "device", "entries"})
        if not isinstance(document["entries"], list):
            raise ValueError("`entries` must be a list")
        return Tuning(str(document["device"]), tuple(map(_entry, document["entries"])))
    except (ValueError, RecursionError) as error:
        raise OpsmithError(f"{path} is not a tuning file that can be used: {error}") from None


def _entry(entry: Any) -> Tuned:
    _expect_keys(entry, "an entry", {field.name for field in fields(Tuned)})
    _expect_keys(entry["choice"], "a choice", set(asdict(_LARGEST)))
    for key, allowed in (("direction", DIRECTIONS), ("dtype", CALL_TYPES)):
        if entry[key] not in allowed:
            raise ValueError(f"`{key}` is {entry[key]!r}; it must be one of {', '.join(allowed)}")
    for key in ("rows", "columns"):
        _expect_count(entry, key, 2**62)
    for key, largest in asdict(_LARGEST).items():
        _expect_count(entry["choice"], key, largest)
    return Tuned(**entry | {"op": str(entry["op"]), "choice": Choice(**entry["choice"])})


def _expect_keys(mapping: Any, what: str, keys: set[str]) -> None:
    if not isinstance(mapping, dict) or set(mapping) != keys:
        raise ValueError(f"{what} must be an object with the keys {', '.join(sorted(keys))}")


def _expect_count(mapping: dict[str, Any], key: str, largest: int) -> None:
    if type(mapping[key]) is not int or not 0 <= mapping[key] <= largest:
        raise ValueError(f"`{key}` is {mapping[key]!r}; it must be a whole number from 0 to {largest}")
