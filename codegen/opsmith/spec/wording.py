"""Phrases that the error messages share."""

import difflib
from collections.abc import Iterable

from opsmith.spec import limits

MOST_LISTED = 16


def quoted(text: str) -> str:
    """A user's text in backticks: short, and with nothing in it that a terminal would obey."""
    shown = text if len(text) <= limits.NAME_LENGTH else text[: limits.NAME_LENGTH] + "..."
    return "`" + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown) + "`"


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = [quoted(name) for name in names] or ["nothing"]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in reversed(list(known))}
    matches = difflib.get_close_matches(name.lower()[: limits.NAME_LENGTH], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint for a name that is not among `known`: the nearest one, or else all of them if they are few."""
    choices = list(dict.fromkeys(known))
    if meant := nearest(name, choices):
        return f"did you mean {quoted(meant)}?"
    return f"expected {listed(choices, 'or')}" if 0 < len(choices) <= MOST_LISTED else ""
