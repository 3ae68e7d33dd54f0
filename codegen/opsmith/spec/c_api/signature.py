"""Reads the parameter list of a C entry point, such as `mode, workspace, [dy], epsilon, [dw=dweight]?`."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from opsmith.dtypes import PARAM_TYPES
from opsmith.errors import SpecError
from opsmith.signature import Direction
from opsmith.spec import limits
from opsmith.spec.c_api.enums import enumerators_for, enums
from opsmith.spec.entries import Argument
from opsmith.spec.model import Mode, Spec
from opsmith.spec.passes import all_pass_tensors, may_be_left_out
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

ErrorAt = Callable[[str, str], SpecError]

C_TYPES = {name: f"{name}_t" if row.python_type == "int" else name for name, row in PARAM_TYPES.items()}
REAL_TYPES = ("float", "double")
ACTIVATION_TYPE = "miopenActivationDescriptor_t"
DESCRIPTOR_SUFFIX = "Desc"
_SCALAR_TYPES = (*C_TYPES.values(), "int", "unsigned int", "uint32_t", "uint64_t", "size_t")
_UNUSED = "None"
_MOST_ITEMS = 2 * (limits.SLOTS + limits.PARAMS)

_NAME = rf"[A-Za-z]\w{{0,{limits.NAME_LENGTH + len(DESCRIPTOR_SUFFIX)}}}"
_BOUND_NAME = rf"(?P<name>{_NAME})(?: ?= ?(?P<target>{_NAME}))?"
_TENSOR = re.compile(rf"\[ ?{_BOUND_NAME} ?\] ?(?P<nulls>\?{{0,2}})(?: ?\* ?(?P<count>{_NAME}))?", re.ASCII)
_SCALAR = re.compile(rf"(?:(?P<type>(?:unsigned )?{_NAME}) )?{_BOUND_NAME}", re.ASCII)
_HOST_FLOAT = re.compile(rf"({_NAME}) ?\*", re.ASCII)
_FORMS = "write `[tensor]`, `tensorDesc`, `param`, `TYPE name`, `alpha*` or `workspace`"


def items_of(node: Node, start: int = 0, stop: int | None = None) -> Iterator[tuple[str, ErrorAt]]:
    """The comma-separated items of a text, each with a way to make an error that points at it."""

    def error(offset: int, cause: str, hint: str) -> SpecError:
        return SpecError(cause, node.locate(offset), hint)

    for count, match in enumerate(re.finditer(r"[^,\s][^,]*", node.text()[start:stop])):
        if count == _MOST_ITEMS:
            raise node.error(f"there are more parameters than the limit of {_MOST_ITEMS}")
        yield " ".join(match.group().split()), partial(error, start + match.start())


def check_enum(mode: Mode, enum: str, error: ErrorAt) -> None:
    if not any(enumerators_for(mode, enum)):
        cause = f"no enumerator of {quoted(enum)} is named like a value of the mode {quoted(mode.name)}"
        raise error(cause, "choose the value in `with` instead")


def read_signature(node: Node, spec: Spec, direction: Direction, used: set[str]) -> tuple[Argument, ...]:
    """`used` holds the words of the entry's `with`: a name that is neither there nor in the op is a slip."""
    arguments: dict[str, Argument] = {}
    used = used | {*re.findall(rf"[\]?]\s*\*\s*({_NAME})", node.text())}
    for position, (text, error) in enumerate(items_of(node)):
        if text == "handle" and position == 0:
            continue
        argument = _ParameterReader(spec, direction, used, error).read(text)
        if argument.name in arguments:
            raise error(f"there are two parameters named {quoted(argument.name)}", "")
        if argument.target and any(other.target == argument.target for other in arguments.values()):
            raise error(f"two parameters give {quoted(argument.target)}", "")
        if argument.count and not _is_integer(arguments.get(argument.count)):
            raise error(f"{quoted(argument.count)} is not an earlier parameter of an integer type", "")
        arguments[argument.name] = argument
    return tuple(arguments.values())


def _is_integer(argument: Argument | None) -> bool:
    return argument is not None and argument.kind == "scalar" and argument.c_type not in REAL_TYPES


class _ParameterReader:
    def __init__(self, spec: Spec, direction: Direction, used: set[str], error: ErrorAt) -> None:
        self.direction = direction
        self.used = used
        self.error = error
        self.spec = spec
        self.tensors = list(all_pass_tensors(spec, direction).names)
        self.params = {param.name: param for param in spec.params}
        self.modes = {mode.name: mode for mode in spec.modes}

    def read(self, text: str) -> Argument:
        if text == "workspace":
            return Argument(text, "workspace")
        if match := _HOST_FLOAT.fullmatch(text):
            if match[1] not in self.used:
                raise self.error(
                    f"nothing uses {quoted(match[1])}", f"in `with`, write `y.alpha = {match[1]}`"
                )
            return Argument(match[1], "host_float")
        if match := _TENSOR.fullmatch(text):
            return self._tensor(match["name"], match["target"], len(match["nulls"]), match["count"])
        if not (match := _SCALAR.fullmatch(text)):
            raise self.error(f"{quoted(text)} is not a parameter", _FORMS)
        name, target, c_type = match["name"], match["target"], match["type"]
        if c_type is None and name.endswith(DESCRIPTOR_SUFFIX) and (target or name) not in self.params:
            name = name.removesuffix(DESCRIPTOR_SUFFIX)
            return Argument(name, "descriptor", self._target(name, target, list(self.spec.slots), "tensor"))
        return self._scalar(name, target, c_type)

    def _target(self, name: str, target: str | None, known: list[str], what: str) -> str | None:
        if target == _UNUSED:
            return None
        if (target or name) in known:
            return target or name
        if target is None and name in self.used:
            return None
        cause = f"the {self.direction} has no {what} {quoted(target or name)}"
        raise self.error(cause, suggestion(target or name, known))

    def _tensor(self, name: str, target: str | None, nulls: int, count: str | None) -> Argument:
        target = self._target(name, target, self.tensors, "tensor")
        if nulls and target and not may_be_left_out(self.spec, self.direction, target):
            raise self.error(f"{quoted(name)} cannot be null", f"give the input {quoted(target)} a `default`")
        return Argument(name, "tensor", target, nullable=nulls > 0, omittable=nulls > 1, count=count)

    def _scalar(self, name: str, target: str | None, c_type: str | None) -> Argument:
        if c_type is None and (target or name) in self.spec.slots:
            raise self.error(f"{quoted(target or name)} is a tensor", "write it in square brackets")
        target = self._target(name, target, [*self.params, *self.modes], "param or mode")
        if c_type is None:
            if target is None:
                raise self.error(f"{quoted(name)} needs a C type", f"write it as in `double {name}`")
            if target in self.modes:
                return Argument(name, "enum", target)
            return Argument(name, "scalar", target, C_TYPES[self.params[target].type])

        types = [*_SCALAR_TYPES, *enums(), ACTIVATION_TYPE]
        if c_type not in types:
            raise self.error(f"unknown type {quoted(c_type)}", suggestion(c_type, types))
        if target in self.modes and c_type in enums():
            check_enum(self.modes[target], c_type, self.error)
        elif target and not self._fits(c_type, target):
            raise self.error(f"a {quoted(c_type)} cannot give {quoted(target)}", "convert it in `with`")
        if c_type == ACTIVATION_TYPE:
            return Argument(name, "activation_descriptor")
        return Argument(name, "enum" if c_type in enums() else "scalar", target, c_type)

    def _fits(self, c_type: str, target: str) -> bool:
        if target not in self.params or c_type not in _SCALAR_TYPES:
            return False
        return self.params[target].is_float or c_type not in REAL_TYPES
