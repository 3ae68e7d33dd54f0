"""A C entry point as data: its parameters, and the steps that turn them into a call of the op."""

from dataclasses import dataclass, field
from typing import Literal

from opsmith.errors import Location

PassName = Literal["forward", "backward"]
ArgumentKind = Literal[
    "tensor", "descriptor", "scalar", "enum", "host_float", "activation_descriptor", "workspace"
]
TermKind = Literal["constant", "argument", "field", "function", "operator", "enum", "view", "all"]

PASSES: tuple[PassName, ...] = ("forward", "backward")


@dataclass(frozen=True)
class Argument:
    """One item of a signature. A tensor and a workspace each stand for two C parameters.

    `target` is the op's tensor, param or mode that it is handed to. `c_type` is that of a scalar or an enum,
    and is empty for the enum that is made for one of the op's own modes.
    """

    name: str
    kind: ArgumentKind
    target: str | None = None
    c_type: str = ""
    nullable: bool = False


@dataclass(frozen=True)
class Term:
    """A value computed from an entry point's arguments. `text` is its name, constant or C operator.

    An `enum` reads its operand, of the enum type `text`, as a mode's value. A `view` is a tensor and its
    subscripts, where `all` stands for a whole dimension.
    """

    kind: TermKind
    text: str = ""
    operands: tuple["Term", ...] = ()


@dataclass(frozen=True)
class Require:
    condition: Term
    status: str
    message: str


@dataclass(frozen=True)
class Assign:
    """Gives the op's tensor, param or mode a value; None leaves a tensor out.

    With `factor`, it sets the alpha or beta of a blended result. A str is the name of a mode's value.
    """

    target: str
    value: Term | str | None
    factor: Literal["alpha", "beta"] | None = None


@dataclass(frozen=True)
class When:
    condition: Term
    steps: tuple["Step", ...]
    otherwise: tuple["Step", ...]


Step = Require | Assign | When


@dataclass(frozen=True)
class Entry:
    """A C function. With `query_of`, it reports the workspace size of the entry point of that name."""

    name: str
    pass_name: PassName
    arguments: tuple[Argument, ...]
    steps: tuple[Step, ...]
    doc: str
    location: Location = field(compare=False)
    query_of: str | None = None
    const_descriptors: bool = True

    @property
    def takes_workspace(self) -> bool:
        return any(argument.kind == "workspace" for argument in self.arguments)
