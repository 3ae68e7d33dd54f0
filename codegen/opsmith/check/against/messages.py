"""What passes between the checker and the process that runs the function."""

from dataclasses import dataclass, field

from opsmith.check.formats import Array, Shape

CPU = "the CPU"


@dataclass(frozen=True)
class Strided:
    """A tensor inside a buffer of bytes. `offset` and `strides` count elements."""

    buffer: Array
    dtype: str
    shape: Shape
    strides: tuple[int, ...]
    offset: int


@dataclass(frozen=True)
class Request:
    """`upstream` holds the gradients of some outputs, by their names. Without any, no backward is run."""

    inputs: dict[str, Strided]
    scalars: dict[str, float | str]
    outputs: tuple[str, ...]
    wrt: tuple[str, ...]
    upstream: dict[str, Strided]


@dataclass(frozen=True)
class Failure:
    """`is_deliberate` if the code checked its arguments and said no. `is_fatal` if its process is lost."""

    text: str
    is_deliberate: bool = False
    is_fatal: bool = False
    is_exception: bool = True


@dataclass
class Reply:
    """As far as the call got. Floats come as float64, and a gradient that autograd lacks as None."""

    outputs: dict[str, Array] | None = None
    changed_inputs: list[str] = field(default_factory=list)
    gradients: dict[str, Array | None] | None = None
    failure: Failure | None = None


@dataclass(frozen=True)
class Greeting:
    """The names that the function takes, which is None for any, and those that it must be given."""

    device: str
    takes: frozenset[str] | None
    needs: frozenset[str]
