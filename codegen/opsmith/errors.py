"""The exceptions that opsmith raises on purpose, and the source positions that they point at."""

import warnings
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A position in a spec. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    source_line: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class OpsmithError(Exception):
    """The base of every error whose message is meant for the user."""


class SpecError(OpsmithError):
    """A mistake in a spec, worded as a compiler would word it."""

    def __init__(self, cause: str, location: Location | None = None, hint: str = "") -> None:
        super().__init__(cause, location, hint)
        self.cause = cause
        self.location = location
        self.hint = hint

    def __str__(self) -> str:
        where = self.location
        lines = [f"{where}: error: {self.cause}" if where else f"error: {self.cause}"]
        if where and where.source_line:
            lines += [f"    {where.source_line}", f"    {' ' * (where.column - 1)}^"]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class SpecWarning(UserWarning):
    """Something in a spec that is accepted, but that its author should know of."""


def warn(location: Location, text: str) -> None:
    warnings.warn(f"{location}: warning: {text}", SpecWarning, stacklevel=1)


class BuildError(OpsmithError):
    """A toolchain is missing, or its compiler failed."""


class CallError(OpsmithError, ValueError):
    """An op refused its arguments."""
