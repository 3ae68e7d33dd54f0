"""Reads the parameter list of a C function, such as `mode, workspace, [dy], epsilon, [dw=dweight]?`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from opsmith.dtypes import PARAM_TYPES
from opsmith.errors import SpecError
from opsmith.signature import Direction
from opsmith.spec import limits
from opsmith.spec.c_api.enums import enumerators_for
from opsmith.spec.entries import Argument, ArgumentKind, CTypes, Enum
from opsmith.spec.model import Mode, Spec
from opsmith.spec.passes import all_pass_tensors, may_be_left_out
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

ErrorAt = Callable[[str, str], SpecError]

C_TYPES = {name: f"{name}_t" if row.python_type == "int" else name for name, row in PARAM_TYPES.items()}
REAL_TYPES = ("float", "double")
TENSOR_DESCRIPTOR = "miopenTensorDescriptor_t"
DESCRIPTOR_SUFFIX = "Desc"
_MORE_INTEGERS = ("int", "long", "unsigned int", "unsigned long long", "uint32_t", "uint64_t", "size_t")
SCALAR_TYPES = (*C_TYPES.values(), *_MORE_INTEGERS)
POINTER = "void*"
_UNUSED = "None"
_MOST_ITEMS = 2 * (limits.SLOTS + limits.PARAMS)

NAME = rf"[A-Za-z]\w{{0,{limits.NAME_LENGTH + len(DESCRIPTOR_SUFFIX)}}}"
_BOUND_NAME = rf"(?P<name>{NAME})(?: ?= ?(?P<target>{NAME}))?"
_TENSOR = re.compile(
    rf"(?P<descriptor>{NAME})? ?\[ ?{_BOUND_NAME} ?\] ?(?P<nulls>\?{{0,2}})(?: ?\* ?(?P<count>{NAME}))?",
    re.ASCII,
)
_SCALAR = re.compile(rf"(?:(?P<type>{NAME}(?: {NAME}){{0,2}}) )?{_BOUND_NAME}", re.ASCII)
_POINTER = re.compile(
    rf"(?P<const>const )?(?P<type>{NAME}(?: {NAME}){{0,2}}) ?\* ?(?P<name>{NAME})", re.ASCII
)
_HOST_FLOAT = re.compile(rf"({NAME}) ?\*", re.ASCII)
_FORMS = "write `[tensor]`, `tensorDesc`, `param`, `TYPE name`, `alpha*` or `workspace`"


def items_of(node: Node, start: int = 0, stop: int | None = None) -> Iterator[tuple[str, ErrorAt]]:
    """The comma-separated items of a text, each with a way to make an error that points at it."""

    def error(offset: int, cause: str, hint: str) -> SpecError:
        return SpecError(cause, node.locate(offset), hint)

    for count, match in enumerate(re.finditer(r"[^,\s][^,]*", node.text()[start:stop])):
        if count == _MOST_ITEMS:
            raise node.error(f"there are more parameters than the limit of {_MOST_ITEMS}")
        yield " ".join(match.group().split()), partial(error, start + match.start())


def check_enum(mode: Mode, enum: Enum, error: ErrorAt) -> None:
    if not any(enumerators_for(mode, enum)):
        cause = f"no enumerator of {quoted(enum.name)} is named like a value of the mode {quoted(mode.name)}"
        raise error(cause, "choose the value in `with` instead")


def check_type(c_type: str, known: list[str], error: ErrorAt) -> None:
    if c_type not in known:
        raise error(f"unknown type {quoted(c_type)}", suggestion(c_type, known))


def value_types(types: CTypes) -> list[str]:
    return [*SCALAR_TYPES, *(enum.name for enum in types.enums)]


def add_argument(arguments: dict[str, Argument], argument: Argument, error: ErrorAt) -> None:
    if argument.name in arguments:
        raise error(f"there are two parameters named {quoted(argument.name)}", "")
    if argument.target and any(other.target == argument.target for other in arguments.values()):
        raise error(f"two parameters give {quoted(argument.target)}", "")
    arguments[argument.name] = argument


def read_signature(node: Node, reader: "HostReader") -> tuple[Argument, ...]:
    items = list(items_of(node))
    shared = {match["descriptor"] for text, _ in items if (match := _TENSOR.fullmatch(text))}
    arguments: dict[str, Argument] = {}
    for position, (text, error) in enumerate(items):
        if text == "handle" and position == 0 and isinstance(reader, EntryReader):
            continue
        argument = reader.read(f"{TENSOR_DESCRIPTOR} {text}" if text in shared else text, error)
        name = argument.descriptor if argument.kind == "tensor" else None
        if (
            name
            and arguments.setdefault(name, Argument(name, "descriptor", descriptor=name)).descriptor != name
        ):
            raise error(f"{quoted(name)} is not a tensor descriptor", "")
        if argument.count and not _is_integer(arguments.get(argument.count)):
            raise error(f"{quoted(argument.count)} is not an earlier parameter of an integer type", "")
        add_argument(arguments, argument, error)
    return tuple(arguments.values())


def _is_integer(argument: Argument | None) -> bool:
    return argument is not None and argument.kind == "scalar" and argument.c_type not in REAL_TYPES


def counts_in(node: Node) -> list[str]:
    """The parameters that give the lengths of a signature's lists."""
    return re.findall(rf"[\]?]\s*\*\s*({NAME})", node.text())


class HostReader:
    """Reads the parameters of a function that calls no op."""

    def __init__(self, types: CTypes) -> None:
        self.types = types

    def read(self, text: str, error: ErrorAt) -> Argument:
        if text == "handle":
            return Argument(text, "handle")
        if match := _POINTER.fullmatch(text):
            return self._pointer(match, error)
        if (match := _TENSOR.fullmatch(text)) and match["count"]:
            return Argument(match["name"], "descriptor", count=match["count"])
        if not (match := _SCALAR.fullmatch(text)) or match["target"]:
            raise error(f"{quoted(text)} is not a parameter", "write `TYPE name`, `TYPE* name` or `xDesc`")
        if match["type"] is None and text.endswith(DESCRIPTOR_SUFFIX):
            return Argument(text.removesuffix(DESCRIPTOR_SUFFIX), "descriptor")
        return self._typed(match["name"], match["type"], error)

    def _pointer(self, match: re.Match[str], error: ErrorAt) -> Argument:
        if match["type"] == "void":
            return Argument(match["name"], "pointer", c_type=(match["const"] or "") + POINTER)
        check_type(match["type"], value_types(self.types), error)
        return Argument(match["name"], "array" if match["const"] else "output", c_type=match["type"])

    def _typed(self, name: str, c_type: str | None, error: ErrorAt) -> Argument:
        if c_type is None:
            raise error(f"{quoted(name)} needs a C type", f"write it as in `double {name}`")
        if c_type == TENSOR_DESCRIPTOR:
            return Argument(name, "descriptor", descriptor=name)
        settings = [descriptor.name for descriptor in self.types.descriptors]
        check_type(c_type, [*value_types(self.types), TENSOR_DESCRIPTOR, *settings], error)
        kind: ArgumentKind = (
            "settings" if c_type in settings else "enum" if self.types.enum(c_type) else "scalar"
        )
        return Argument(name, kind, c_type=c_type)


class EntryReader(HostReader):
    """`used` holds the words of the entry's `with`: a name that is neither there nor in the op is a slip."""

    def __init__(self, types: CTypes, spec: Spec, direction: Direction, used: set[str]) -> None:
        super().__init__(types)
        self.direction = direction
        self.used = used
        self.spec = spec
        self.tensors = list(all_pass_tensors(spec, direction).names)
        self.params = {param.name: param for param in spec.params}
        self.modes = {mode.name: mode for mode in spec.modes}

    def read(self, text: str, error: ErrorAt) -> Argument:
        if text == "workspace":
            return Argument(text, "workspace")
        if match := _HOST_FLOAT.fullmatch(text):
            if match[1] not in self.used:
                raise error(f"nothing uses {quoted(match[1])}", f"in `with`, write `y.alpha = {match[1]}`")
            return Argument(match[1], "host_float")
        if match := _POINTER.fullmatch(text):
            return self._pointer(match, error)
        if match := _TENSOR.fullmatch(text):
            return self._tensor(match, error)
        if not (match := _SCALAR.fullmatch(text)):
            raise error(f"{quoted(text)} is not a parameter", _FORMS)
        name, target, c_type = match["name"], match["target"], match["type"]
        if c_type == TENSOR_DESCRIPTOR:
            given = target and self._target(name, target, list(self.spec.slots), "tensor", error)
            return replace(self._typed(name, c_type, error), target=given)
        if c_type is None and name.endswith(DESCRIPTOR_SUFFIX) and (target or name) not in self.params:
            name = name.removesuffix(DESCRIPTOR_SUFFIX)
            target = self._target(name, target, list(self.spec.slots), "tensor", error)
            return Argument(name, "descriptor", target)
        return self._scalar(name, target, c_type, error)

    def _target(
        self, name: str, target: str | None, known: list[str], what: str, error: ErrorAt
    ) -> str | None:
        if target == _UNUSED:
            return None
        if (target or name) in known:
            return target or name
        if target is None and name in self.used:
            return None
        cause = f"the {self.direction} has no {what} {quoted(target or name)}"
        raise error(cause, suggestion(target or name, known))

    def _tensor(self, match: re.Match[str], error: ErrorAt) -> Argument:
        name, nullable = match["name"], bool(match["nulls"])
        target = self._target(name, match["target"], self.tensors, "tensor", error)
        if nullable and target and not may_be_left_out(self.spec, self.direction, target):
            raise error(f"{quoted(name)} cannot be null", f"give the input {quoted(target)} a `default`")
        if match["descriptor"] and (match["count"] or match["nulls"] == "??"):
            raise error("a list, or a tensor whose descriptor may be null, cannot share a descriptor", "")
        argument = Argument(name, "tensor", target, nullable=nullable, descriptor=match["descriptor"])
        return replace(argument, omittable=match["nulls"] == "??", count=match["count"])

    def _scalar(self, name: str, target: str | None, c_type: str | None, error: ErrorAt) -> Argument:
        if c_type is None and (target or name) in self.spec.slots:
            raise error(f"{quoted(target or name)} is a tensor", "write it in square brackets")
        target = self._target(name, target, [*self.params, *self.modes], "param or mode", error)
        if c_type is None and target in self.modes:
            return Argument(name, "enum", target)
        if c_type is None and target:
            return Argument(name, "scalar", target, C_TYPES[self.params[target].type])

        argument = self._typed(name, c_type, error)
        if target in self.modes and (enum := self.types.enum(argument.c_type)):
            check_enum(self.modes[target], enum, error)
        elif target and not self._fits(argument.c_type, target):
            cause = f"a {quoted(argument.c_type)} cannot give {quoted(target)}"
            raise error(cause, "convert it in `with`")
        return replace(argument, target=target)

    def _fits(self, c_type: str, target: str) -> bool:
        if target not in self.params or c_type not in SCALAR_TYPES:
            return False
        return self.params[target].is_float or c_type not in REAL_TYPES
