"""YAML as located nodes. Every scalar is text until its reader says which type it expects.

PyYAML's own typing is never used: it reads `1e-5` as a string and `no` as False, and drops repeated keys.
"""

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import yaml

from opsmith.errors import Location, SpecError
from opsmith.spec import limits
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.composer import KEEP_LINES_HINT, compose
from opsmith.spec.yaml.source import Source

Choice = TypeVar("Choice", bound=str)

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MERGE_KEY = "<<"


@dataclass(frozen=True, eq=False)
class Node:
    """A scalar, a list or a mapping. Each reader raises a located `SpecError` if it finds something else."""

    raw: yaml.Node
    source: Source
    key: "Node | None" = None  # The key that this is the value of.

    @property
    def location(self) -> Location:
        return self.source.locate(self.raw.start_mark.index)

    @property
    def key_location(self) -> Location:
        return (self.key or self).location

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.raw, yaml.SequenceNode)

    @property
    def is_null(self) -> bool:
        raw = self.raw
        return isinstance(raw, yaml.ScalarNode) and raw.style is None and raw.value in ("", "~", "null")

    def error(self, cause: str, hint: str = "") -> SpecError:
        return SpecError(cause, self.location, hint)

    def key_error(self, cause: str, hint: str = "") -> SpecError:
        return SpecError(cause, self.key_location, hint)

    def text(self) -> str:
        if not isinstance(self.raw, yaml.ScalarNode):
            raise self._expected("text")
        return str(self.raw.value)

    def code(self) -> str:
        """Text in which `#` starts a comment. YAML may have folded later lines of code into one."""
        text, style = self.text(), getattr(self.raw, "style", None)
        for comment in () if style == "|" else re.finditer(r"#.*", text):
            start = self.locate(comment.start())
            line = start.line
            for word in re.finditer(r"\S+", comment.group()):
                previous, line = line, self.locate(comment.start() + word.start()).line
                if line > previous and not word.group().startswith("#"):
                    kind = "a folded block (`>`)" if style == ">" else "a quoted or plain value"
                    cause = f"YAML joins the lines of {kind}, so this comment swallows line {line}"
                    raise SpecError(cause, start, KEEP_LINES_HINT)
        return text

    def line(self) -> str:
        """Prose, as one line of printable characters."""
        return " ".join("".join(c if c.isprintable() else " " for c in self.text()).split())

    def identifier(self) -> str:
        name = self.text()
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
            hint = "a name starts with an ASCII letter, and goes on with letters, digits and underscores"
            raise self.error(f"{quoted(name)} is not a valid name", hint)
        if len(name) > limits.NAME_LENGTH:
            raise self.error(f"this name is longer than the limit of {limits.NAME_LENGTH} characters")
        return name

    def integer(self) -> int:
        if not re.fullmatch(r"[-+]?[0-9][0-9_]{0,30}", self.text()):
            raise self._expected("an integer")
        return int(self.text().replace("_", ""))

    def number(self) -> float:
        with suppress(ValueError):
            if not math.isnan(value := float(re.sub(r"(?i)^([-+]?)(\.inf|oo)$", r"\1inf", self.text()))):
                return value
        raise self._expected("a number")

    def boolean(self) -> bool:
        if self.text().lower() not in _TRUTH:
            raise self._expected("true or false")
        return _TRUTH[self.text().lower()]

    def choice(self, choices: Iterable[Choice], what: str) -> Choice:
        """The one of `choices` that this names. `what` says what they are, as in "unknown dtype"."""
        known = {str(choice): choice for choice in choices}
        if self.text() not in known:
            raise self.error(f"unknown {what} {quoted(self.text())}", suggestion(self.text(), known))
        return known[self.text()]

    def items(self) -> list["Node"]:
        """A list's items. A lone item stands for a list of one, and no value for an empty list."""
        if self.is_list:
            return [Node(item, self.source) for item in self.raw.value]
        return [] if self.is_null else [self]

    def entries(self) -> dict[str, "Node"]:
        """A mapping's values by key, in the order written. No value stands for an empty mapping."""
        if self.is_null:
            return {}
        if not self.is_mapping:
            raise self._expected("a mapping of `key: value` entries")
        found: dict[str, Node] = {}
        for raw_key, raw_value in self.raw.value:
            key = Node(raw_key, self.source)
            if first := found.get(key.text()):
                hint = f"it is first given on line {first.key_location.line}"
                raise key.error(f"the key {quoted(key.text())} is repeated", hint)
            found[key.text()] = Node(raw_value, self.source, key)
        for merged in found.pop(_MERGE_KEY).items() if _MERGE_KEY in found else ():
            found |= {name: value for name, value in merged.entries().items() if name not in found}
        return found

    def named_entries(self) -> dict[str, "Node"]:
        """`entries`, where every key is an identifier."""
        return {(value.key or value).identifier(): value for value in self.entries().values()}

    def fields(self, required: Collection[str] = (), optional: Collection[str] = ()) -> dict[str, "Node"]:
        """`entries`, where the keys are fixed."""
        found = self.entries()
        for name, value in found.items():
            if name not in required and name not in optional:
                raise value.key_error(f"unknown key {quoted(name)}", suggestion(name, [*required, *optional]))
        for name in required:
            if name not in found:
                raise self.key_error(f"the key {quoted(name)} is missing")
        return found

    def locate(self, offset: int) -> Location:
        """Where the character `text()[offset]` stands in the file."""
        return self.source.locate(self._offsets[min(offset, len(self._offsets) - 1)])

    @cached_property
    def _offsets(self) -> list[int]:
        # Quotes, indentation and folding only add characters or change white space, so the value's other
        # characters appear in the file in the same order.
        file, at, end = self.source.text, self.raw.start_mark.index, self.raw.end_mark.index
        if getattr(self.raw, "style", None) in ("|", ">"):
            at = max(at, file.find("\n", at, end))
        offsets = []
        for character in self.text():
            found = -1 if character.isspace() else file.find(character, at, min(end, at + 256))
            offsets.append(at if found < 0 else found)
            at = max(at, found + 1)
        return [*offsets, at]

    def _expected(self, what: str) -> SpecError:
        if isinstance(self.raw, yaml.ScalarNode):
            found = quoted(self.raw.value) if self.raw.value else "nothing"
        else:
            found = "a list" if self.is_list else "a mapping"
        owner = f" for {quoted(self.key.text())}" if self.key else ""
        return self.error(f"expected {what}{owner}, but found {found}")


def read_document(source: Source) -> Node:
    return Node(compose(source), source)


def text_node(text: str, file: str) -> Node:
    """Text that is not YAML, such as a formula on the command line, as a scalar with locations."""
    source = Source.of(text, file)
    start, end = (yaml.Mark(file, index, 0, 0, None, 0) for index in (0, len(source.text)))
    return Node(yaml.ScalarNode("", source.text, start, end, style="'"), source)
