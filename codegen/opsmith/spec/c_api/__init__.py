"""Reads a spec's `c_api` key into entry points. docs/c-api.md has the syntax."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from opsmith.signature import DIRECTIONS
from opsmith.spec.c_api.signature import DESCRIPTOR_SUFFIX, REAL_TYPES, items_of, read_signature
from opsmith.spec.c_api.steps import read_steps
from opsmith.spec.entries import Argument, Assign, Entry, Require, Step, When, arguments_in
from opsmith.spec.model import Spec
from opsmith.spec.passes import all_pass_tensors
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

ENTRY_KEYS = (*DIRECTIONS, "query", "with", "doc", "const_descriptors")

_QUERY = re.compile(r"\s*([A-Za-z]\w*)\s*(?:\((.*)\)\s*)?", re.ASCII | re.DOTALL)


def parse_entries(node: Node | None, spec: Spec) -> tuple[Entry, ...]:
    """The entry points that a spec lists, each query before its call."""
    if node is None:
        return ()
    return tuple(
        entry for name, item in node.named_entries().items() for entry in _read_entry(name, item, spec)
    )


def query_for(entry: Entry, name: str, arguments: tuple[Argument, ...] | None = None) -> Entry:
    """The workspace query of an entry point. By default it takes all that can affect the size."""
    if arguments is None:
        arguments = tuple(argument for argument in entry.arguments if _affects_size(argument))
    described = tuple(replace(a, kind="descriptor") if a.kind == "tensor" else a for a in arguments)
    steps = _steps_within(entry.steps, {argument.name for argument in arguments})
    return replace(entry, name=name, arguments=described, steps=steps, doc="", query_of=entry.name)


def _affects_size(argument: Argument) -> bool:
    return argument.kind not in ("workspace", "host_float") and argument.c_type not in REAL_TYPES


def _read_entry(name: str, node: Node, spec: Spec) -> Iterator[Entry]:
    fields = node.fields(optional=ENTRY_KEYS)
    given = [direction for direction in DIRECTIONS if direction in fields]
    if len(given) != 1:
        raise node.key_error("an entry point lists its parameters under either `forward` or `backward`")
    direction, signature = given[0], fields[given[0]]
    if not all_pass_tensors(spec, direction).results:
        raise signature.key_error("this op has no backward")

    blocks = fields["with"].items() if "with" in fields else []
    used = {word for block in blocks for word in re.findall(r"\w+", block.text())}
    arguments = read_signature(signature, spec, direction, used)
    entry = Entry(
        name,
        direction,
        arguments,
        tuple(step for block in blocks for step in read_steps(block, spec, direction, arguments)),
        fields["doc"].line() if "doc" in fields else "",
        node.key_location,
        const_descriptors="const_descriptors" not in fields or fields["const_descriptors"].boolean(),
    )
    if entry.takes_workspace != ("query" in fields):
        hint = "name the function that gives its size under `query`, and list `workspace` as a parameter"
        raise node.key_error("a workspace and its query go together", hint)
    if entry.takes_workspace:
        yield _read_query(fields["query"], entry)
    yield entry


def _read_query(node: Node, entry: Entry) -> Entry:
    match = _QUERY.fullmatch(node.text())
    if not match:
        raise node.error("expected the name of a function, and perhaps its parameters in parentheses")
    chosen: dict[str, Argument] = {}
    offered = {
        argument.name + (DESCRIPTOR_SUFFIX if argument.kind in ("tensor", "descriptor") else ""): argument
        for argument in entry.arguments
        if argument.kind != "workspace"
    }
    for text, error in items_of(node, *match.span(2)) if match[2] else ():
        if text not in offered:
            raise error(f"{quoted(entry.name)} has no parameter {quoted(text)}", suggestion(text, offered))
        chosen[text] = offered[text]
    query = query_for(entry, match[1], tuple(chosen.values()) if match[2] else None)
    return replace(query, location=node.location)


def _steps_within(steps: tuple[Step, ...], names: Collection[str]) -> tuple[Step, ...]:
    """The steps that need no more than these arguments, and none of their data."""

    def known(code: str | None) -> bool:
        return arguments_in(code).issubset(names) and "::address(" not in (code or "")

    kept: list[Step] = []
    for step in steps:
        match step:
            case When(condition, chosen, otherwise) if known(condition):
                kept.append(When(condition, _steps_within(chosen, names), _steps_within(otherwise, names)))
            case Require(condition=code) | Assign(value=code) if known(code):
                kept.append(step)
    return tuple(kept)
