"""Reads a spec's `c_types` and `c_api` keys. docs/c-api.md has the syntax."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TypeVar

from opsmith.signature import DIRECTIONS
from opsmith.spec.c_api.declared_types import known_types, read_types
from opsmith.spec.c_api.signature import (
    DESCRIPTOR_SUFFIX,
    REAL_TYPES,
    SCALAR_TYPES,
    EntryReader,
    HostReader,
    counts_in,
    items_of,
    read_signature,
)
from opsmith.spec.c_api.steps import read_steps
from opsmith.spec.entries import (
    Argument,
    Assign,
    Entry,
    Function,
    Local,
    Repeat,
    Require,
    Step,
    When,
    arguments_in,
)
from opsmith.spec.model import Spec
from opsmith.spec.passes import all_pass_tensors
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

_FUNCTION_KEYS = ("host", "with", "doc", "const_descriptors", "pointer_types", "defaults")
ENTRY_KEYS = (*DIRECTIONS, *_FUNCTION_KEYS, "query", "allocates", "then_forward")

_QUERY = re.compile(r"\s*([A-Za-z]\w*)\s*(?:\((.*)\)\s*)?", re.ASCII | re.DOTALL)
_POINTER_TYPES = [f"{const}{name}*" for const in ("", "const ") for name in ("void", *SCALAR_TYPES)]

_AnyFunction = TypeVar("_AnyFunction", bound=Function)


def with_c_api(spec: Spec, types: dict[str, Node], listed: Node | None) -> Spec:
    """The spec with the types and the functions that it lists, each query before its call."""
    spec = replace(spec, c_types=read_types(types))
    nodes = listed.named_entries() if listed else {}
    functions = [function for name, node in nodes.items() for function in _read_function(name, node, spec)]
    return replace(
        spec,
        entries=tuple(function for function in functions if isinstance(function, Entry)),
        host_functions=tuple(function for function in functions if not isinstance(function, Entry)),
    )


def query_for(entry: Entry, name: str, arguments: tuple[Argument, ...] | None = None) -> Entry:
    """The workspace query of an entry point. By default it takes all that can affect the size."""
    if arguments is None:
        arguments = tuple(argument for argument in entry.arguments if _affects_size(argument))
    described = tuple(replace(a, kind="descriptor") if a.kind == "tensor" else a for a in arguments)
    steps = _steps_within(entry.steps, {argument.name for argument in arguments})
    return replace(
        entry, name=name, arguments=described, steps=steps, doc="", query_of=entry.name, sequel=None
    )


def _affects_size(argument: Argument) -> bool:
    is_memory = argument.kind in ("workspace", "host_float", "pointer", "output")
    return not is_memory and argument.c_type not in REAL_TYPES


def _read_function(name: str, node: Node, spec: Spec) -> Iterator[Function]:
    fields = node.fields(optional=ENTRY_KEYS)
    if sum(key in fields for key in (*DIRECTIONS, "host")) != 1:
        hint = "one that calls no op lists them under `host`"
        raise node.key_error("an entry point lists its parameters under either `forward` or `backward`", hint)
    types, blocks = known_types(spec), fields["with"].items() if "with" in fields else []
    if "host" in fields:
        node.fields(optional=_FUNCTION_KEYS)
        arguments = read_signature(fields["host"], HostReader(types))
        steps = read_steps(blocks, types, arguments)
        yield _with_options(Function(name, arguments, steps, "", node.key_location), fields)
        return

    (direction,) = (direction for direction in DIRECTIONS if direction in fields)
    if not all_pass_tensors(spec, direction).results:
        raise fields[direction].key_error("this op has no backward")
    later = fields["then_forward"].items() if "then_forward" in fields else []
    used = {word for block in (*blocks, *later) for word in re.findall(r"\w+", block.text())}
    used.update(counts_in(fields[direction]))
    arguments = read_signature(fields[direction], EntryReader(types, spec, direction, used))
    steps = read_steps(blocks, types, arguments, (spec, direction))
    entry = _with_options(Entry(name, arguments, steps, "", node.key_location, direction=direction), fields)
    entry = replace(entry, allocates="allocates" in fields and fields["allocates"].boolean())
    if later:
        unbound = tuple(replace(argument, target=None) for argument in arguments)
        steps = read_steps(later, types, unbound, (spec, "forward"))
        entry = replace(entry, sequel=replace(entry, direction="forward", arguments=unbound, steps=steps))
    if entry.takes_workspace != ("query" in fields):
        hint = "name the function that gives its size under `query`, and list `workspace` as a parameter"
        raise node.key_error("a workspace and its query go together", hint)
    if entry.takes_workspace:
        yield _read_query(fields["query"], entry)
    yield entry


def _with_options(function: _AnyFunction, fields: dict[str, Node]) -> _AnyFunction:
    def of_parameters(key: str, what: str, known: list[str]) -> Iterator[tuple[str, Node]]:
        for name, node in fields[key].named_entries().items() if key in fields else ():
            if name not in known:
                raise node.key_error(f"{quoted(name)} is not {what}", suggestion(name, known))
            yield name, node

    arguments = function.arguments
    pointers = [a.name for a in arguments if a.kind in ("tensor", "host_float", "pointer")]
    last = arguments[len(arguments) - len(fields["defaults"].entries()) :] if "defaults" in fields else ()
    scalars = [a.name for a in last if a.kind == "scalar"]
    return replace(
        function,
        doc=fields["doc"].line() if "doc" in fields else "",
        const_descriptors="const_descriptors" not in fields or fields["const_descriptors"].boolean(),
        pointer_types=tuple(
            (name, node.choice(_POINTER_TYPES, "pointer type"))
            for name, node in of_parameters("pointer_types", "a tensor or a factor", pointers)
        ),
        defaults=tuple(
            (name, node.integer()) for name, node in of_parameters("defaults", "a last scalar", scalars)
        ),
    )


def _read_query(node: Node, entry: Entry) -> Entry:
    match = _QUERY.fullmatch(node.text())
    if not match:
        raise node.error("expected the name of a function, and perhaps its parameters in parentheses")
    chosen: dict[str, Argument] = {}
    offered = {
        argument.name + DESCRIPTOR_SUFFIX * _has_own_descriptor(argument): argument
        for argument in entry.arguments
        if argument.kind != "workspace"
    }
    for text, error in items_of(node, *match.span(2)) if match[2] else ():
        if text not in offered:
            raise error(f"{quoted(entry.name)} has no parameter {quoted(text)}", suggestion(text, offered))
        chosen[text] = offered[text]
        chosen |= {a.name: a for a in entry.arguments if a.kind == "tensor" and a.descriptor == text}
    query = query_for(entry, match[1], tuple(chosen.values()) if match[2] else None)
    return replace(query, location=node.location, defaults=())


def _has_own_descriptor(argument: Argument) -> bool:
    return argument.kind in ("tensor", "descriptor") and not argument.descriptor


def _steps_within(steps: tuple[Step, ...], names: Collection[str]) -> tuple[Step, ...]:
    """The steps that need no more than these arguments, and none of their data."""

    names = set(names)

    def known(code: str | None) -> bool:
        return arguments_in(code).issubset(names) and "::address(" not in (code or "")

    kept: list[Step] = []
    for step in steps:
        match step:
            case When(condition, chosen, otherwise) if known(condition):
                kept.append(When(condition, _steps_within(chosen, names), _steps_within(otherwise, names)))
            case Repeat(counter, count, repeated) if known(count):
                kept.append(Repeat(counter, count, _steps_within(repeated, names)))
            case Local(name, code, c_type) if known(code) and (c_type or name in names):
                names.add(name)
                kept.append(step)
            case Require(condition=code) | Assign(value=code) if known(code):
                kept.append(step)
    return tuple(kept)
