"""The table that an op's bindings carry: what a caller needs to know of a spec, without its formulas."""

import keyword
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

from opsmith.dtypes import ELEMENT_TYPES, PARAM_TYPES

Direction = Literal["forward", "backward"]
# A pass's position is its code in the C ABI.
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)
Number = float | int | bool
# An integer; ("param", name); ("length", axis), unsplit and unclipped; or an operator and its operands.
Formula = int | tuple[Any, ...]


def unused_name(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores after it as it takes to be neither a keyword nor taken."""
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def python_name(name: str, names: Collection[str]) -> str:
    """How one of `names` is spelt as an argument or attribute: `lambda` becomes `lambda_`."""
    return unused_name(name, names) if keyword.iskeyword(name) else name


class Axis(NamedTuple):
    """`tensor` or `size` defines it. No value passes along an `independent` axis, so it can be sharded."""

    name: str
    tensor: str | None
    independent: bool = False
    size: Formula | None = None


class Tensor(NamedTuple):
    """`dtype` is None for the type of the call, in which case a `partial` tensor may be float32 instead."""

    name: str
    axes: tuple[str, ...]
    dtype: str | None = None
    partial: bool = False
    broadcast: bool = False
    optional: bool = False
    updates: str | None = None
    joins: str | None = None

    @property
    def is_float(self) -> bool:
        return self.dtype is None or ELEMENT_TYPES[self.dtype].is_float


class Param(NamedTuple):
    name: str
    type: str
    default: Number | None = None

    @property
    def is_float(self) -> bool:
        return PARAM_TYPES[self.type].is_float


class Mode(NamedTuple):
    name: str
    values: tuple[str, ...]
    default: str | None = None


@dataclass(frozen=True, eq=False)
class Variant:
    """The op with every mode chosen. The last two fields name the params that each pass must be given."""

    axes: tuple[Axis, ...] = ()
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    saved: tuple[Tensor, ...] = ()
    wrt: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    forward_params: tuple[str, ...] = ()
    backward_params: tuple[str, ...] = ()

    @cached_property
    def upstream(self) -> tuple[str, ...]:
        return tuple(f"d{tensor.name}" for tensor in self.outputs if tensor.is_float and not tensor.updates)

    @cached_property
    def overwritten(self) -> dict[str, str]:
        """For each input that is updated, the result that is written over it."""
        return {tensor.updates: tensor.name for tensor in (*self.outputs, *self.saved) if tensor.updates}

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """Every tensor by name. A gradient's name leads to the tensor that it belongs to."""
        declared = {tensor.name: tensor for tensor in (*self.inputs, *self.outputs, *self.saved)}
        return declared | {name: declared[name[1:]] for name in (*self.upstream, *self.results["backward"])}

    @cached_property
    def operands(self) -> dict[Direction, tuple[str, ...]]:
        """The tensors whose elements each pass reads."""
        return {"forward": tuple(t.name for t in self.inputs), "backward": (*self.reads, *self.upstream)}

    @cached_property
    def results(self) -> dict[Direction, tuple[str, ...]]:
        return {
            "forward": tuple(tensor.name for tensor in (*self.outputs, *self.saved)),
            "backward": tuple(f"d{name}" for name in self.wrt),
        }

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The inputs whose shapes define the axes."""
        return tuple(dict.fromkeys(axis.tensor for axis in self.axes if axis.tensor))


@dataclass(frozen=True, eq=False)
class Signature:
    """`variants` has one entry for each combination of the modes' values, the last mode fastest.

    Shapes, and with them the size of the workspace, depend on the `shape_params`.
    """

    name: str
    slots: tuple[str, ...]
    variants: tuple[Variant, ...]
    params: tuple[Param, ...] = ()
    modes: tuple[Mode, ...] = ()
    blend: tuple[str, ...] = ()
    shape_params: tuple[str, ...] = ()

    @cached_property
    def results(self) -> dict[Direction, tuple[str, ...]]:
        """The fields of each pass's named tuple: outputs before saved tensors, over all variants."""
        tensors = [t for v in self.variants for t in v.outputs] + [t for v in self.variants for t in v.saved]
        gradients = [name for variant in self.variants for name in variant.results["backward"]]
        return {
            "forward": tuple(dict.fromkeys(tensor.name for tensor in tensors)),
            "backward": tuple(dict.fromkeys(gradients)),
        }

    @cached_property
    def accepted(self) -> dict[Direction, tuple[str, ...]]:
        """The tensors that each pass may be given. The backward needs only the shapes of some."""
        inputs = [tensor.name for variant in self.variants for tensor in variant.inputs]
        upstream = [name for variant in self.variants for name in variant.upstream]
        return {
            "forward": tuple(dict.fromkeys(inputs)),
            "backward": tuple(dict.fromkeys([*upstream, *inputs, *self.results["forward"]])),
        }

    @cached_property
    def scalars(self) -> tuple[Param | Mode, ...]:
        return (*self.params, *self.modes)

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The Python spelling of every tensor's, param's and mode's name."""
        names = [*self.slots, *(scalar.name for scalar in self.scalars)]
        return {name: python_name(name, names) for name in names}

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The name that each spelling stands for, where the two differ."""
        return {spelling: name for name, spelling in self.spellings.items() if spelling != name}
