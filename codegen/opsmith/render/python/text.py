"""Python literals and docstrings, laid out as a formatter would leave them."""

import dataclasses
import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any

WIDTH = 110
_INDENT = "    "


class Code(str):
    """Text that stands in a literal as it is."""


def literal(value: Any, depth: int = 0, lead: str = "") -> str:
    """`lead` and the value, on one line if they fit at that depth, and else with one item a line."""
    line = lead + _one_line(value)
    if len(_INDENT * depth + line) < WIDTH or not (parts := _parts(value)):
        return line
    opening, items, closing = parts
    return bracketed(lead + opening, [literal(item, depth + 1, key) for key, item in items], closing, depth)


def bracketed(opening: str, items: Sequence[str], closing: str, depth: int) -> str:
    return "\n".join(
        [opening, *(f"{_INDENT * (depth + 1)}{item}," for item in items), _INDENT * depth + closing]
    )


def _one_line(value: Any) -> str:
    if parts := _parts(value):
        opening, items, closing = parts
        comma = "," if opening == "(" and len(items) == 1 else ""
        return opening + ", ".join(key + _one_line(item) for key, item in items) + comma + closing
    if isinstance(value, str):
        return value if isinstance(value, Code) else json.dumps(value)
    if isinstance(value, float):
        return repr(value).replace("e+", "e") if math.isfinite(value) else f'float("{value}")'
    return repr(value)


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """A container's brackets, and each item with what precedes it. Fields at their default are left out."""
    if isinstance(value, dict):
        return "{", [(f"{json.dumps(key)}: ", item) for key, item in value.items()], "}"
    if dataclasses.is_dataclass(value):
        fields = [(f.name, getattr(value, f.name), f.default) for f in dataclasses.fields(value)]
        items = [(f"{name}=", item) for name, item, default in fields if item != default]
        return f"{type(value).__name__}(", items, ")"
    if hasattr(value, "_field_defaults"):
        defaults = value._field_defaults
        items = [
            (f"{name}=" if name in defaults else "", item)
            for name, item in value._asdict().items()
            if name not in defaults or item is not defaults[name]
        ]
        return f"{type(value).__name__}(", items, ")"
    return ("(", [("", item) for item in value], ")") if isinstance(value, tuple) else None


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
    return (
        '"""'
        + "\n".join([escaped[0], *(margin + line if line else "" for line in escaped[1:]), margin])
        + '"""'
    )
