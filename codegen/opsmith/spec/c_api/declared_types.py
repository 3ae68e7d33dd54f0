"""Reads the enums and descriptor types under `c_types`, and those that every library has."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from opsmith.paths import RUNTIME
from opsmith.spec.c_api.enums import core_types
from opsmith.spec.c_api.signature import (
    NAME,
    POINTER,
    SCALAR_TYPES,
    ErrorAt,
    HostReader,
    add_argument,
    check_type,
    items_of,
    value_types,
)
from opsmith.spec.c_api.steps import read_steps
from opsmith.spec.entries import Argument, CTypes, Descriptor, Enum, Enumerator, Field, Function, Store
from opsmith.spec.model import Spec
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node, read_document
from opsmith.spec.yaml.source import Source

ENUM_KEYS = ("values", "doc")
DESCRIPTOR_KEYS = ("fields", "parameter", "functions", "doc")
ACCESSOR_KEYS = ("set", "get", "with", "doc", "const_descriptors")

_LONGEST_ARRAY = 64
_NUMBER = r"-?(?:0|[1-9]\d{0,8})"
_ENUMERATOR = re.compile(rf"({NAME})(?: ?= ?(0|[1-9]\d{{0,8}}))?", re.ASCII)
_FIELD = re.compile(
    rf"(?P<type>{NAME}(?: {NAME}){{0,2}}\*?) (?P<name>{NAME})(?:\[(?P<length>\d{{1,9}})\])?"
    rf"(?: ?= ?(?P<initial>{NAME}|{_NUMBER}(?:\.\d+)?(?:e-?\d\d?)?))?",
    re.ASCII,
)
_BOUND_FIELD = re.compile(
    rf"(?:(?P<name>{NAME}) ?= ?)?(?P<field>{NAME})(?:\[(?P<index>\d{{1,9}})\])?", re.ASCII
)


@cache
def standard_types() -> CTypes:
    declarations = read_document(Source.read(RUNTIME / "host/api/miopen_types.yaml")).named_entries()
    return _read_types(declarations, core_types())


def known_types(spec: Spec) -> CTypes:
    return core_types() + standard_types() + spec.c_types


def read_types(declarations: dict[str, Node]) -> CTypes:
    return _read_types(declarations, core_types() + standard_types())


def _read_types(declarations: dict[str, Node], known: CTypes) -> CTypes:
    for name, node in declarations.items():
        if not name.endswith("_t"):
            raise node.key_error("the name of a type ends in `_t`")
        if name in value_types(known) or known.descriptor(name):
            raise node.key_error(f"every library has the type {quoted(name)} already")
    enums = {name: node for name, node in declarations.items() if "values" in node.entries()}
    own = CTypes(enums=tuple(_read_enum(name, node) for name, node in enums.items()))
    descriptors = (
        _read_descriptor(n, node, known + own) for n, node in declarations.items() if n not in enums
    )
    return replace(own, descriptors=tuple(descriptors))


def _doc(fields: dict[str, Node], otherwise: str) -> str:
    return fields["doc"].line() if "doc" in fields else otherwise


def _read_enum(name: str, node: Node) -> Enum:
    fields = node.fields(["values"], ENUM_KEYS)
    enumerators: list[Enumerator] = []
    for item in fields["values"].items():
        documented = (
            [(value.key or value, value.line()) for value in item.entries().values()]
            if item.is_mapping
            else [(item, "")]
        )
        for key, doc in documented:
            if not (match := _ENUMERATOR.fullmatch(key.text())):
                raise key.error(f"{quoted(key.text())} is not an enumerator", "write `NAME` or `NAME = 1`")
            following = enumerators[-1].number + 1 if enumerators else 0
            enumerators.append(Enumerator(match[1], int(match[2] or following), doc))
    if not enumerators:
        raise fields["values"].key_error("an enum has at least one value")
    return Enum(name, tuple(enumerators), _doc(fields, "A choice."), node.key_location)


def _read_descriptor(name: str, node: Node, types: CTypes) -> Descriptor:
    keys = node.fields(["fields"], DESCRIPTOR_KEYS)
    fields: dict[str, Field] = {}
    for text, error in items_of(keys["fields"]):
        field = _read_field(text, types, error)
        if fields.setdefault(field.name, field) is not field:
            raise error(f"there are two fields named {quoted(field.name)}", "")

    def named(verb: str) -> str:
        """`miopenLRNDescriptor_t` gives `miopenCreateLRNDescriptor`."""
        return re.sub(r"^[a-z0-9_]*", lambda stem: stem[0] + verb, name.removesuffix("_t"), count=1)

    parameter = keys["parameter"].identifier() if "parameter" in keys else "descriptor"
    doc = _doc(keys, "The settings of an op.")
    made = Descriptor(
        name, parameter, (*fields.values(),), named("Create"), named("Destroy"), doc, node.key_location
    )
    reader = _Accessors(made, types + CTypes(descriptors=(made,)))
    if "functions" in keys:
        functions = [reader.read(*entry) for entry in keys["functions"].named_entries().items()]
    else:
        functions = [
            reader.of_all_fields(named(verb.title()), verb, keys["fields"]) for verb in ("set", "get")
        ]
    return replace(made, functions=tuple(functions))


def _read_field(text: str, types: CTypes, error: ErrorAt) -> Field:
    if not (match := _FIELD.fullmatch(text)):
        raise error(f"{quoted(text)} is not a field", "write `TYPE name`, `int name[3]` or `TYPE name = 1`")
    c_type, length = match["type"], int(match["length"]) if match["length"] else None
    check_type(c_type, [*value_types(types), POINTER], error)
    if length is not None and not 1 <= length <= _LONGEST_ARRAY:
        raise error(f"an array has at least 1 element, and the limit is {_LONGEST_ARRAY}", "")
    enum = types.enum(c_type)
    names = [enumerator.name for enumerator in enum.enumerators] if enum else []
    initial = match["initial"] or (names[0] if names else "0")
    if c_type in SCALAR_TYPES:
        fits = re.fullmatch(r"-?\d.*" if c_type in ("float", "double") else _NUMBER, initial) is not None
    else:
        fits = initial in (names or ["0"])
    if not fits:
        raise error(f"a {quoted(c_type)} cannot start as {quoted(initial)}", suggestion(initial, names))
    return Field(match["name"], c_type, length, initial)


class _Accessors:
    """Reads a descriptor's functions. A parameter that names a field is copied into it, or out of it."""

    def __init__(self, descriptor: Descriptor, types: CTypes) -> None:
        self.descriptor = descriptor
        self.types = types
        self.fields = {field.name: field for field in descriptor.fields}

    def read(self, name: str, node: Node) -> Function:
        keys = node.fields(optional=ACCESSOR_KEYS)
        verbs = [verb for verb in ("set", "get") if verb in keys]
        if len(verbs) != 1:
            raise node.key_error("a descriptor's function lists its parameters under either `set` or `get`")
        function = self._function(name, verbs[0], items_of(keys[verbs[0]]), node)
        steps = read_steps(keys["with"].items() if "with" in keys else [], self.types, function.arguments)
        return replace(
            function,
            steps=steps + function.steps,
            doc=_doc(keys, function.doc),
            const_descriptors="const_descriptors" not in keys or keys["const_descriptors"].boolean(),
        )

    def of_all_fields(self, name: str, verb: str, node: Node) -> Function:
        errors = (error for _, error in items_of(node))
        return self._function(name, verb, zip(self.fields, errors, strict=True), node)

    def _function(self, name: str, verb: str, items: Iterator[tuple[str, ErrorAt]], node: Node) -> Function:
        own = self.descriptor.parameter
        arguments = {own: Argument(own, "settings", c_type=self.descriptor.name)}
        stores = []
        for text, error in items:
            match = _BOUND_FIELD.fullmatch(text)
            if not match or text == "handle" or (text.endswith("Desc") and text not in self.fields):
                add_argument(arguments, HostReader(self.types).read(text, error), error)
                continue
            field, place = self._place(match, error)
            argument = Argument(match["name"] or field.name, "output", c_type=field.c_type)
            if verb == "get":
                stores.append(Store(argument.name, f"*${argument.name}", place))
            else:
                argument = HostReader(self.types).read(f"{field.c_type} {argument.name}", error)
                stores.append(Store(own, place, f"${argument.name}"))
            add_argument(arguments, argument, error)
        doc = "Gives what the descriptor holds. No output may be null."
        if verb == "set":
            doc = "Stores settings in the descriptor. They are checked when an op uses them."
        return Function(name, tuple(arguments.values()), tuple(stores), doc, node.key_location)

    def _place(self, match: re.Match[str], error: ErrorAt) -> tuple[Field, str]:
        if (field := self.fields.get(match["field"])) is None:
            raise error(f"unknown field {quoted(match['field'])}", suggestion(match["field"], self.fields))
        place = f"${self.descriptor.parameter}.{field.name}"
        if match["index"] is None and field.length is None:
            return field, place
        if match["index"] is None or int(match["index"]) >= (field.length or 0):
            cause = f"takes an index below {field.length}" if field.length else "is not an array"
            raise error(f"the field {quoted(field.name)} {cause}", "list the parameters under `functions`")
        return field, f"{place}[{int(match['index'])}]"
