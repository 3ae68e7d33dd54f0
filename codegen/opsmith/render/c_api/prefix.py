"""Renames the C API, so that a library can share a process, and a source file, with the real MIOpen."""

import re
from dataclasses import dataclass

from opsmith.errors import OpsmithError

STEMS = ("miopen", "opsmith")

# The calls with which Python reaches device memory are no part of the API, and a renamed library hides them.
_STEM = re.compile(rf"\b(?:{'|'.join(STEMS)})(?=[A-Z])(?!Device(?:Get|Set|Allocate|Free|Copy)\b)")


@dataclass(frozen=True)
class Prefix:
    """With `acme`, miopenCreate is acmeCreate, MIOPEN_WEIGHT_BIAS is ACME_WEIGHT_BIAS, and so on."""

    text: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", self.text):
            raise OpsmithError(
                f"the prefix {self.text!r} must be a letter and up to 63 letters, digits or underscores"
            )
        if self._bare.lower() == STEMS[0]:
            raise OpsmithError(f"the prefix {self.text!r} would keep MIOpen's names; choose another")

    @property
    def _bare(self) -> str:
        return self.text.rstrip("_")

    def rename(self, source: str) -> str:
        source = source.replace("miopen/miopen.h", f"{self._bare}/{self._bare}.h")
        return _STEM.sub(self.text, re.sub(r"\bMIOPEN_", f"{self._bare.upper()}_", source))


def with_stem(name: str) -> str:
    """A function's name in a form that a prefix renames: `myNorm` gives `opsmithMyNorm`."""
    return name if _STEM.match(name) else f"{STEMS[1]}{name[0].upper()}{name[1:]}"
