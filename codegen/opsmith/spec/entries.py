"""A spec's C API as data: its types, and its functions with their parameters and steps."""

from dataclasses import dataclass, field
from string import Template
from typing import Literal

from opsmith.errors import Location
from opsmith.signature import Direction

ArgumentKind = Literal[
    "tensor",
    "descriptor",  # of a tensor, without the data
    "settings",  # a descriptor of a declared type
    "scalar",
    "enum",
    "host_float",
    "pointer",  # untyped
    "array",  # on the host, to be read
    "output",  # on the host, to be written
    "workspace",
    "handle",
]


@dataclass(frozen=True)
class Argument:
    """One item of a signature. A tensor and a workspace each stand for two C parameters.

    `target` is the op's tensor, param or mode that it is handed to. `c_type` is its type or what it points
    to, and is empty for the enum that is made for one of the op's own modes. `descriptor` is the C name of
    a tensor's descriptor where that is another argument, or is the argument itself. An `omittable` tensor's
    descriptor may be null as well. A list of tensors has the name of the argument that gives their `count`.
    """

    name: str
    kind: ArgumentKind
    target: str | None = None
    c_type: str = ""
    nullable: bool = False
    descriptor: str | None = None
    omittable: bool = False
    count: str | None = None


def arguments_in(code: str | None) -> set[str]:
    """A step's values are C++ expressions, in which `$name` is an argument and `$_views` makes views."""
    return set(Template(code or "").get_identifiers()) - {"_views"}


@dataclass(frozen=True)
class Require:
    condition: str
    status: str
    message: str


@dataclass(frozen=True)
class Assign:
    """Gives the op's tensor, param or mode a value; None leaves a tensor out.

    With `factor`, it sets the alpha or beta of a blended result. A mode gets the name of one of its values,
    or an expression of the type `enum`. A tensor lies in the `memory` of these arguments or variables.
    """

    target: str
    value: str | None
    factor: str | None = None
    enum: str | None = None
    memory: tuple[str, ...] = ()


@dataclass(frozen=True)
class When:
    condition: str
    steps: tuple["Step", ...]
    otherwise: tuple["Step", ...]


@dataclass(frozen=True)
class Store:
    """Writes to `place`, which is an output or a field of the argument `owner`."""

    owner: str
    place: str
    value: str


@dataclass(frozen=True)
class Repeat:
    counter: str
    count: str
    steps: tuple["Step", ...]


@dataclass(frozen=True)
class Local:
    """Sets a variable, which later steps read as `$name`. Its first setting has its `c_type`."""

    name: str
    value: str
    c_type: str = ""
    memory: tuple[str, ...] = ()


Step = Require | Assign | Store | Local | When | Repeat


@dataclass(frozen=True)
class Function:
    """A C function. One that is no `Entry` runs on the host alone, and calls no op.

    `pointer_types` replace the types that parameters would have, and `defaults` are C++'s default arguments.
    """

    name: str
    arguments: tuple[Argument, ...]
    steps: tuple[Step, ...]
    doc: str
    location: Location = field(compare=False)
    const_descriptors: bool = True
    pointer_types: tuple[tuple[str, str], ...] = ()
    defaults: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Entry(Function):
    """A call of the op. With `query_of`, it reports the workspace size of the entry point of that name.

    One that `allocates` takes its workspace from the handle. A `sequel` is a second pass of the same call.
    """

    direction: Direction
    query_of: str | None = None
    allocates: bool = False
    sequel: "Entry | None" = None

    @property
    def takes_workspace(self) -> bool:
        return any(argument.kind == "workspace" for argument in self.arguments)


@dataclass(frozen=True)
class Enumerator:
    name: str
    number: int
    doc: str = ""


@dataclass(frozen=True)
class Enum:
    name: str
    enumerators: tuple[Enumerator, ...]
    doc: str
    location: Location = field(compare=False)


@dataclass(frozen=True)
class Field:
    """With a `length` it is an array. Each element starts as `initial`."""

    name: str
    c_type: str
    length: int | None = None
    initial: str = "0"


@dataclass(frozen=True)
class Descriptor:
    """An opaque type that holds an op's settings. `parameter` is its name in its own functions."""

    name: str
    parameter: str
    fields: tuple[Field, ...]
    create: str
    destroy: str
    doc: str
    location: Location = field(compare=False)
    functions: tuple[Function, ...] = ()

    @property
    def tag(self) -> str:
        return self.name.removesuffix("_t")


@dataclass(frozen=True)
class CTypes:
    enums: tuple[Enum, ...] = ()
    descriptors: tuple[Descriptor, ...] = ()

    def __add__(self, other: "CTypes") -> "CTypes":
        return CTypes(self.enums + other.enums, self.descriptors + other.descriptors)

    def enum(self, name: str) -> Enum | None:
        return next((enum for enum in self.enums if enum.name == name), None)

    def descriptor(self, name: str) -> Descriptor | None:
        return next((descriptor for descriptor in self.descriptors if descriptor.name == name), None)
