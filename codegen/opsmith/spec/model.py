"""A parsed spec: frozen, checked data that every later stage reads."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from sympy import Expr

from opsmith.dtypes import ELEMENT_TYPES, PARAM_TYPES
from opsmith.errors import Location
from opsmith.ir.expr import Axes, axes_of, names_in
from opsmith.ir.forms import At, Form, Partner, Reduce
from opsmith.spec.entries import CTypes, Entry, Function


def gradient_name(name: str) -> str:
    return f"d{name}"


@dataclass(frozen=True)
class Bound:
    """An integer that is known by the time of a call: `param + offset`, or the offset alone."""

    param: str | None
    offset: int


@dataclass(frozen=True)
class Run:
    """`tensor.shape[start:stop]`.

    A literal bound is clamped as in Python. A param must lie in [-rank, rank]; a negative one counts
    from the end, the offset is added after that, and the result must lie in [0, rank].
    """

    tensor: str
    start: Bound | None
    stop: Bound | None


@dataclass(frozen=True)
class Split:
    """An axis as `outer * inner`, of which one has a given size.

    A sized outer part divides the run's first dimension, and a sized inner part its last. The sized part
    has one dimension; the other keeps the run's dimensions, with the quotient in place of the divided one.
    """

    outer: str
    inner: str
    sized: str
    size: Bound


@dataclass(frozen=True)
class Clip:
    """The op sees only [start, start + length) of a one-dimensional run, as far as that lies inside it.

    Tensors keep the whole length, and results are 0 outside. Indices and `Size` refer to the window.
    """

    start: Bound
    length: Bound


@dataclass(frozen=True)
class Axis:
    """It has a `run`, or else it is one dimension of the computed `size`.

    That is an integer expression of params and of the `Size` of earlier axes' loops.
    """

    name: str
    run: Run | None
    split: Split | None
    clip: Clip | None
    location: Location = field(compare=False)
    size: Expr | None = None
    size_text: str = field(default="", compare=False)

    @property
    def loops(self) -> tuple[str, ...]:
        """The axes that expressions know it by: its two parts, or else itself."""
        return (self.split.outer, self.split.inner) if self.split else (self.name,)


@dataclass(frozen=True)
class Tensor:
    """`axes` is the list as written, which gives the shape; `loops` has each split axis as its two parts.

    `dtype` is None for the floating-point type of the call. A `broadcast` input may lack leading dimensions
    or have length 1 in any. An input with a `default` may be left out, and then holds that value everywhere.
    A result is written over the input that it `updates`, and has its axes and type.
    In a call over lists, the items lie end to end along the axis that a tensor `joins`.
    """

    name: str
    axes: tuple[str, ...]
    loops: tuple[str, ...]
    dtype: str | None
    broadcast: bool
    default: float | None
    doc: str
    location: Location = field(compare=False)
    updates: str | None = None
    joins: str | None = None

    @property
    def is_float(self) -> bool:
        return self.dtype is None or ELEMENT_TYPES[self.dtype].is_float


@dataclass(frozen=True)
class Param:
    name: str
    type: str
    default: float | int | bool | None
    assume: Literal["positive", "nonnegative"] | None
    doc: str
    location: Location = field(compare=False)

    @property
    def is_float(self) -> bool:
        return PARAM_TYPES[self.type].is_float


@dataclass(frozen=True)
class Mode:
    """A choice among named variants of an op. A value's number is its position."""

    name: str
    values: tuple[str, ...]
    default: str | None
    location: Location = field(compare=False)


@dataclass(frozen=True)
class Statement:
    """`name = expr`. A tensor's or gradient's `axes` are its loops, and `expr` broadcasts to them.

    `text` is the line as its author wrote it, and is empty for a derived statement. `dtype` is that of
    the tensor that it assigns or computes again. `written` is the text's tree before SymPy cancelled anything
    in it; a copy made by `replace` has none. `rewrites` names the rules that led from the text to `expr`.
    `is_shift` says that no result changes with it, so that it takes no gradient.
    """

    name: str
    expr: Expr
    axes: Axes
    text: str = field(default="", compare=False)
    location: Location | None = field(default=None, compare=False)
    dtype: str | None = None
    rewrites: tuple[str, ...] = field(default=(), compare=False)
    is_shift: bool = False
    written: Expr | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def is_float(self) -> bool:
        return self.dtype is None or ELEMENT_TYPES[self.dtype].is_float

    def with_written(self, written: Expr) -> "Statement":
        statement = replace(self)
        object.__setattr__(statement, "written", written)
        return statement


def wording_of(lines: tuple[Statement, ...]) -> object:
    """For a cache's key: statements compare equal whatever their text and place, but results carry both."""
    return tuple((line.text, line.location) for line in lines)


@dataclass(frozen=True)
class Documented:
    """Gradients as someone wrote them down. `gradients` names the statements that are not helper lines.

    Helper lines never share a name with anything in the forward. `use` makes it the kernel's backward.
    """

    source: str
    statements: tuple[Statement, ...]
    gradients: tuple[str, ...]
    expect_wrong: bool
    use: bool
    location: Location = field(compare=False)


@dataclass(frozen=True)
class Variant:
    """A program: the op with every mode chosen, or a derivative of that.

    `forward` assigns each name once, before its first use. `wrt` and `reads` say how to differentiate it.
    """

    op: str
    choices: tuple[tuple[str, str], ...]
    axes: tuple[Axis, ...]
    params: tuple[Param, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    saved: tuple[Tensor, ...]
    forward: tuple[Statement, ...]
    wrt: tuple[str, ...]
    reads: tuple[str, ...]
    documented: tuple[Documented, ...]
    location: Location = field(compare=False)
    reads_location: Location = field(compare=False)
    rewrite: bool = True  # Whether it may be computed in stabler forms than it is written in.

    @property
    def label(self) -> str:
        chosen = ", ".join(f"{mode}={value}" for mode, value in self.choices)
        return f"{self.op}[{chosen}]" if chosen else self.op

    @cached_property
    def loops(self) -> tuple[str, ...]:
        return tuple(loop for axis in self.axes for loop in axis.loops)

    def is_partial(self, tensor: Tensor) -> bool:
        """Whether it is a weight, a statistic or a table, which may be float32 in a call of any type."""
        return tensor.broadcast or frozenset(tensor.loops) not in self._full_shapes

    @cached_property
    def _full_shapes(self) -> set[Axes]:
        """Where values move between axes no tensor need have all, so the largest input and output count."""
        if not self._moves_values:
            return {frozenset(self.loops)}
        inputs, outputs = (
            [frozenset(t.loops) for t in tensors if t.dtype is None and not t.broadcast]
            for tensors in (self.inputs, self.outputs)
        )
        output = max(outputs, key=len, default=frozenset())
        largest = {output, max(inputs, key=lambda shape: (len(shape), shape == output), default=output)}
        return {own for own in largest if not any(own < set(t.loops) for t in self.tensors.values())}

    @property
    def _moves_values(self) -> bool:
        """Whether it does more across axes than to reduce them, pick from them and swap pairs."""
        forms = (form for statement in self.forward for form in statement.expr.atoms(Form))
        return any(axis.run is None for axis in self.axes) or any(
            not axes_of(form.index, self.scope).isdisjoint(form.axes)
            if isinstance(form, At)
            else not isinstance(form, Reduce | Partner)
            for form in forms
        )

    @property
    def results(self) -> tuple[Tensor, ...]:
        return self.outputs + self.saved

    @property
    def used_formula(self) -> Documented | None:
        return next((formula for formula in self.documented if formula.use), None)

    @cached_property
    def shape_params(self) -> set[str]:
        bounds = [bound for axis in self.axes if axis.run for bound in (axis.run.start, axis.run.stop)]
        bounds += [axis.split.size for axis in self.axes if axis.split]
        bounds += [bound for axis in self.axes if axis.clip for bound in (axis.clip.start, axis.clip.length)]
        in_sizes = (names_in(axis.size) for axis in self.axes if axis.size is not None)
        return {bound.param for bound in bounds if bound and bound.param}.union(*in_sizes)

    @cached_property
    def pair_loops(self) -> tuple[str, ...]:
        """The parts whose size is the literal 2: those that `Partner` can read along."""
        return tuple(a.split.sized for a in self.axes if a.split and a.split.size == Bound(None, 2))

    @cached_property
    def upstream(self) -> tuple[str, ...]:
        """The outputs whose gradients the backward is given. New state has none."""
        return tuple(tensor.name for tensor in self.outputs if tensor.is_float and not tensor.updates)

    @cached_property
    def overwritten(self) -> dict[str, str]:
        """For each input that is updated, the result that is written over it."""
        return {tensor.updates: tensor.name for tensor in self.results if tensor.updates}

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """Every tensor by name. A gradient's name leads to the tensor that it belongs to."""
        declared = {tensor.name: tensor for tensor in (*self.inputs, *self.results)}
        return declared | {gradient_name(name): declared[name] for name in (*self.upstream, *self.wrt)}

    @cached_property
    def scope(self) -> dict[str, Axes]:
        """The axes of every name: indices, params, intermediates, tensors and gradients."""
        return (
            {loop: frozenset([loop]) for loop in self.loops}
            | {param.name: frozenset() for param in self.params}
            | {statement.name: statement.axes for statement in self.forward}
            | {name: frozenset(tensor.loops) for name, tensor in self.tensors.items()}
        )


@dataclass(frozen=True)
class Spec:
    """One op. `variants` has one entry for each combination of the modes' values, the last mode fastest.

    `blend` names the outputs and gradients that a call may write as `alpha * result + beta * old`.
    `files` are those that it was read from: its own and what that includes. `texts` has their text, each
    with its path from the spec's folder.
    """

    name: str
    summary: str
    params: tuple[Param, ...]
    modes: tuple[Mode, ...]
    variants: tuple[Variant, ...]
    blend: tuple[str, ...]
    entries: tuple[Entry, ...]
    location: Location = field(compare=False)
    files: tuple[Path, ...] = field(default=(), compare=False)
    texts: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    c_types: CTypes = field(default_factory=CTypes)
    host_functions: tuple[Function, ...] = ()

    @cached_property
    def slots(self) -> tuple[str, ...]:
        """Every variant's tensors and gradients, in the order in which a call lists them."""
        return tuple(dict.fromkeys(name for variant in self.variants for name in variant.tensors))
