"""A C entry point as data: its parameters, and the steps that turn them into a call of the op."""

from dataclasses import dataclass, field
from string import Template
from typing import Literal

from opsmith.errors import Location
from opsmith.signature import Direction

ArgumentKind = Literal[
    "tensor", "descriptor", "scalar", "enum", "host_float", "activation_descriptor", "workspace"
]


@dataclass(frozen=True)
class Argument:
    """One item of a signature. A tensor and a workspace each stand for two C parameters.

    `target` is the op's tensor, param or mode that it is handed to. `c_type` is that of a scalar or an enum,
    and is empty for the enum that is made for one of the op's own modes. An `omittable` tensor's descriptor
    may be null as well. A list of tensors has the name of the argument that gives their `count`.
    """

    name: str
    kind: ArgumentKind
    target: str | None = None
    c_type: str = ""
    nullable: bool = False
    omittable: bool = False
    count: str | None = None


def arguments_in(code: str | None) -> set[str]:
    """A step's values are C++ expressions, in which `$name` is an argument and `$_call` the call builder."""
    return set(Template(code or "").get_identifiers()) - {"_call"}


@dataclass(frozen=True)
class Require:
    condition: str
    status: str
    message: str


@dataclass(frozen=True)
class Assign:
    """Gives the op's tensor, param or mode a value; None leaves a tensor out.

    With `factor`, it sets the alpha or beta of a blended result. A mode gets the name of one of its values,
    or an expression of the type `enum`.
    """

    target: str
    value: str | None
    factor: str | None = None
    enum: str | None = None


@dataclass(frozen=True)
class When:
    condition: str
    steps: tuple["Step", ...]
    otherwise: tuple["Step", ...]


Step = Require | Assign | When


@dataclass(frozen=True)
class Entry:
    """A C function. With `query_of`, it reports the workspace size of the entry point of that name."""

    name: str
    direction: Direction
    arguments: tuple[Argument, ...]
    steps: tuple[Step, ...]
    doc: str
    location: Location = field(compare=False)
    query_of: str | None = None
    const_descriptors: bool = True

    @property
    def takes_workspace(self) -> bool:
        return any(argument.kind == "workspace" for argument in self.arguments)
