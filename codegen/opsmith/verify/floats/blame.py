"""Finds the line of the spec at which a value goes wrong."""

from collections.abc import Sequence

import numpy as np
from sympy import Expr

from opsmith.errors import Location
from opsmith.ir.algebra import names_read, nodes_of
from opsmith.ir.printing import to_text
from opsmith.spec.model import Statement, Variant, gradient_name
from opsmith.verify.floats.rules import LOST
from opsmith.verify.floats.screen import Screen, Suspect

_LONGEST_LINE = 120
_FORWARD, _BACKWARD = 0, 1


def blame(screen: Screen, suspect: Suspect) -> tuple[str, Location]:
    """The line in words, and its place."""
    side, line = _first_wrong(screen, suspect)
    if side == _FORWARD or line.location:
        return _as_written(screen.variant, line)
    origin, location = _as_written(
        screen.variant, _origin([*screen.forward.lines.values()], line, suspect.name)
    )
    return f"{_quoted(line)}, from the gradient of {origin}", location


def _first_wrong(screen: Screen, suspect: Suspect) -> tuple[int, Statement]:
    """Follows wrong values back from the result, to a line that has made one out of right ones."""
    found, right = (screen.passes(suspect.probe.values, dtype) for dtype in (screen.dtype, screen.wide))
    lines = screen.forward.lines, screen.backward.lines

    def is_wrong(side: int, name: str) -> bool:
        value, exact = found[side][name], right[side][name]
        return not ((np.abs(value - exact) <= LOST * np.abs(exact)) | (value == exact)).all()

    side, name = _FORWARD if suspect.name in lines[_FORWARD] else _BACKWARD, suspect.name
    while True:
        read = ((side if n in lines[side] else _FORWARD, n) for n in names_read(lines[side][name].expr))
        if not (cause := next(((s, n) for s, n in read if n in lines[s] and is_wrong(s, n)), None)):
            return side, lines[side][name]
        side, name = cause


def _origin(forward: Sequence[Statement], derived: Statement, gradient: str) -> Statement:
    """A derived line joins the slopes of several lines. This is the one that has most in common with it."""
    reached: set[str] = set()
    for line in forward:
        if any(name in reached or gradient_name(name) == gradient for name in names_read(line.expr)):
            reached.add(line.name)
    own = _parts(derived.expr)

    def likeness(line: Statement) -> tuple[bool, bool, int]:
        is_its_gradient = derived.name in map(gradient_name, names_read(line.expr))
        shared = len(own & _parts(line.expr))
        return line.name in reached, is_its_gradient and derived.name != gradient, shared

    return max(reversed(forward), key=likeness)


def _parts(expr: Expr) -> set[Expr]:
    return {node for node in nodes_of(expr) if not node.is_Number}


def _as_written(variant: Variant, line: Statement) -> tuple[str, Location]:
    """A line that rewriting has added has the place of the one that it serves."""
    own = next((written for written in variant.forward if written.location == line.location), line)
    return _quoted(own), line.location or variant.location


def _quoted(line: Statement) -> str:
    text = " ".join((line.text or f"{line.name} = {to_text(line.expr)}").split())
    return f"`{text}`" if len(text) <= _LONGEST_LINE else f"`{text[: _LONGEST_LINE - 3]}...`"
