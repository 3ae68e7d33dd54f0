"""PyYAML's composer, held to the limits and with its errors worded as ours."""

import re
from typing import Any

import yaml

from opsmith.errors import SpecError
from opsmith.spec import limits
from opsmith.spec.wording import quoted
from opsmith.spec.yaml.source import Source

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
KEEP_LINES_HINT = "write it as a literal block (`|`), which keeps its line breaks"
# Each is tried on the line of the error, with the line before it.
_HINTS = (
    (r"\n```", "remove the Markdown fence"),
    (r"\n *\t", "indent with spaces, not tabs"),
    (r"[{,].*\.shape\[.*\Z", 'inside braces, quote a run: "x.shape[:-1]"'),
    (r": .*: .*\Z", "quote text that holds a colon"),
    (r"(=.* |^ *)#.*\n[^:]*$", f"a comment ends a plain YAML value; {KEEP_LINES_HINT}"),
)


class _Composer(yaml.BaseLoader):
    def __init__(self, source: Source) -> None:
        super().__init__(source.text)
        self._source = source
        self._depth = 0
        self._nodes = 0
        self._anchored_nodes: dict[str, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        is_alias = isinstance(event, yaml.AliasEvent)
        if is_alias and event.anchor not in self._anchored_nodes:
            raise self._error(
                f"the alias {quoted(event.anchor)} refers to no earlier, complete anchor", event
            )
        if not is_alias and event.tag is not None and event.tag not in _PLAIN_TAGS:
            raise self._error(f"a spec is plain data, and cannot use the tag {quoted(event.tag)}", event)
        before = self._nodes
        own_nodes = 1 + len(getattr(event, "value", "")) // limits.CHARACTERS_PER_NODE
        self._nodes += self._anchored_nodes[event.anchor] if is_alias else own_nodes
        if self._nodes > limits.YAML_NODES:
            cause = (
                f"with its aliases expanded, the file passes the limit of {limits.YAML_NODES:,} YAML nodes"
            )
            raise self._error(cause, event)
        if self._depth == limits.YAML_NESTING:
            raise self._error(f"the YAML is nested deeper than the limit of {limits.YAML_NESTING}", event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor is not None:
            self._anchored_nodes[event.anchor] = self._nodes - before
        return node

    def _error(self, cause: str, event: Any) -> SpecError:
        return SpecError(cause, self._source.locate(event.start_mark.index))


def compose(source: Source) -> yaml.Node:
    try:
        root = _Composer(source).get_single_node()
    except yaml.reader.ReaderError as error:
        cause = f"the character U+{error.character:04X} cannot stand in a YAML file"
        raise SpecError(cause, source.locate(error.position)) from None
    except yaml.MarkedYAMLError as error:
        where = source.locate(error.problem_mark.index if error.problem_mark else 0)
        hint = next((hint for pattern, hint in _HINTS if re.search(pattern, _lines(source, where.line))), "")
        context = ""
        if error.context and error.context_mark:
            context = f"{error.context} on line {error.context_mark.line + 1}, "
        raise SpecError(f"invalid YAML: {context}{error.problem}", where, hint) from None
    except (ValueError, OverflowError):
        raise SpecError("invalid YAML: an escape or a directive is out of range", source.locate(0)) from None
    if root is None:
        raise SpecError("the file is empty", source.locate(0), "`opsmith new NAME` starts a spec")
    return root


def _lines(source: Source, number: int) -> str:
    """The start of a line and of the one before it, tabs and all."""
    return "\n".join(line[:200] for line in ["", *source.text.split("\n")][number - 1 : number + 1])
