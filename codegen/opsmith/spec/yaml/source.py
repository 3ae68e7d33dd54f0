"""A spec file's text, and the way from an offset in it to a line and a column."""

import json
import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opsmith.errors import Location, SpecError
from opsmith.spec import limits

_SHOWN_COLUMNS = 400


@dataclass(frozen=True)
class Source:
    """Text whose lines end in a line feed, whatever the file had."""

    file: str
    text: str

    @classmethod
    def of(cls, text: str, file: str) -> "Source":
        if len(text) > limits.FILE_BYTES:
            raise _too_large(file)
        # Text that is pasted from a web page has no-break spaces, which YAML does not take for spaces.
        spaced = re.sub("[\u00a0\u2009\u202f]", " ", text.removeprefix("\ufeff"))
        return cls(file, re.sub("\r\n?|[\x85\u2028\u2029]", "\n", spaced))

    @classmethod
    def read(cls, path: Path, wanted_at: Location | None = None) -> "Source":
        try:
            if path.exists() and not path.is_file():
                raise SpecError(f"cannot read {path}: it is not a file", wanted_at)
            with path.open("rb") as file:
                data = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise SpecError(f"cannot read {path}: {error.strerror}", wanted_at) from None
        if len(data) > limits.FILE_BYTES:
            raise _too_large(str(path))
        encoding = json.detect_encoding(data).removesuffix("-sig")  # YAML and JSON have the same rule
        try:
            return cls.of(data.decode(encoding), str(path))
        except UnicodeDecodeError as error:
            readable = cls.of(data[: error.start].decode(encoding, "replace"), str(path))
            cause = f"this is not {encoding.upper()} text"
            raise SpecError(cause, readable.locate(len(readable.text)), "save the file as UTF-8") from None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def locate(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset)
        start = self._line_starts[line - 1]
        column = offset - start + 1
        shown = self.text[start : start + _SHOWN_COLUMNS].partition("\n")[0]
        if not shown.isprintable():
            shown = "".join(character if character.isprintable() else " " for character in shown)
        return Location(self.file, line, column, shown if column <= _SHOWN_COLUMNS else "")


def _too_large(file: str) -> SpecError:
    return SpecError(
        f"the file is larger than the limit of {limits.FILE_BYTES:,} bytes", Location(file, 1, 1)
    )
