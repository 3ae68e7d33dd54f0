"""The one Jinja environment. Templates get finished data, and an undefined name is an error."""

import re
from functools import cache

import jinja2

from opsmith.paths import TEMPLATES


def comment(text: str) -> str:
    """One line that cannot end, nest or prolong the C comment that it stands in."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    line = re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", line)
    return f"{line}." if line.endswith("\\") else line


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = comment
    return environment


def render_template(template: str, /, **data: object) -> str:
    return _environment().get_template(template).render(**data)
