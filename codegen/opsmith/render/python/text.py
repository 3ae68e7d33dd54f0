"""Python literals and docstrings, laid out as a formatter would leave them."""

import inspect
import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

WIDTH = 110
_INDENT = "    "


class Code(str):
    """Text that stands in a literal as it is."""


class Brackets(NamedTuple):
    """Items, each with the text that precedes it."""

    opening: str
    items: list[tuple[str, Any]]
    closing: str


def literal(value: Any, depth: int = 0, lead: str = "") -> str:
    """`lead` and the value, on one line if they fit at that depth, and else with one item a line."""
    line, margin = lead + _one_line(value), _INDENT * depth
    if len(margin + line) < WIDTH or not (parts := _brackets(value)):
        return line
    items = (f"{margin}{_INDENT}{literal(item, depth + 1, key)}," for key, item in parts.items)
    return "\n".join([lead + parts.opening, *items, margin + parts.closing])


def _one_line(value: Any) -> str:
    if parts := _brackets(value):
        opening, items, closing = parts
        comma = "," if opening == "(" and len(items) == 1 else ""
        return opening + ", ".join(key + _one_line(item) for key, item in items) + comma + closing
    if isinstance(value, str):
        return value if isinstance(value, Code) else json.dumps(value)
    if isinstance(value, float):
        return repr(value).replace("e+", "e") if math.isfinite(value) else f'float("{value}")'
    return repr(value)


def _brackets(value: Any) -> Brackets | None:
    """A tuple, or a record as a call of its type. Fields at their default are left out."""
    if isinstance(value, Brackets):
        return value
    if type(value) is tuple:
        return Brackets("(", [("", item) for item in value], ")")
    if not hasattr(value, "__match_args__"):
        return None
    items = []
    for name, field in inspect.signature(type(value)).parameters.items():
        by_position = isinstance(value, tuple) and field.default is field.empty
        if getattr(value, name) != field.default:
            items.append(("" if by_position else f"{name}=", getattr(value, name)))
    return Brackets(f"{type(value).__name__}(", items, ")")


def string_pieces(text: str) -> list[str]:
    """Anyone's text as adjacent ASCII string literals: one for each line, and more for a long one."""
    pieces = []
    for line in text.splitlines(keepends=True):
        pieces.append("")
        for character in line:
            if len(pieces[-1]) > WIDTH - 26:
                pieces.append("")
            pieces[-1] += character.encode("unicode_escape").decode().replace('"', '\\"')
    return [f'"{piece}"' for piece in pieces or [""]]


def docstring(lines: Sequence[str], depth: int) -> str:
    """Lines of anyone's text. Their indentation is kept, and nothing in them can end the string."""
    margin = _INDENT * depth
    wrapped = []
    for line in lines:
        indent = line[: len(line) - len(line.lstrip(" "))]
        hanging = indent + _INDENT if indent else ""
        text = " ".join("".join(c if c.isprintable() else " " for c in line).split())
        room = WIDTH - len(margin) - len('""""""')
        wrapped += textwrap.wrap(text, room, initial_indent=indent, subsequent_indent=hanging) or [""]
    escaped = [line.replace("\\", "\\\\").replace('"', '\\"') for line in wrapped]
    if len(escaped) == 1:
        return f'"""{escaped[0]}"""'
    return "\n".join([f'"""{escaped[0]}', *(line and margin + line for line in escaped[1:]), f'{margin}"""'])
