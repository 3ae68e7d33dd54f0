"""Literals and wrapped lists, as C source."""

import math
from collections.abc import Sequence

LINE_WIDTH = 110


def c_number(value: float) -> str:
    if isinstance(value, int):
        return "INT64_MIN" if value <= -(1 << 63) else str(min(int(value), (1 << 63) - 1))
    if math.isnan(value):
        return '__builtin_nan("")'
    return repr(value).replace("inf", "__builtin_inf()")


def c_string(text: str) -> str:
    """Octal escapes cannot run on into the next character, as hexadecimal ones can."""
    plain = range(ord(" "), ord("~") + 1)
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in plain and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data) + '"'


def wrapped(opening: str, items: Sequence[str], closing: str, margin: int = 0) -> str:
    """A comma-separated list on one line if it fits, and otherwise indented below its opening."""
    if len(line := f"{opening}{', '.join(items)}{closing}") <= LINE_WIDTH - margin:
        return line
    lines = [opening, "   "]
    for item in (*(f"{item}," for item in items[:-1]), items[-1] + closing):
        if lines[-1].strip() and len(lines[-1]) + 1 + len(item) > LINE_WIDTH - margin:
            lines.append("   ")
        lines[-1] += f" {item}"
    return "\n".join(lines)
