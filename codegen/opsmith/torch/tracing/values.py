"""Tensors as terms over axes, and the steps that all lowerings are made of: align, read and reduce."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import sympy
import torch

from opsmith.torch.tracing.axes import Axes, Axis, Size, example_of, free_loops, joined, loops_of
from opsmith.torch.tracing.sizes import term_of
from opsmith.torch.tracing.terms import Inexpressible, Operand, Term, as_term, call, where

# The axes of one dimension, outermost first. It has none where the value does not vary along it.
Dim: TypeAlias = tuple[Axis, ...]
SYMBOLIC = (torch.SymInt, torch.SymFloat)


@dataclass(frozen=True, eq=False)
class Param:
    name: str
    expr: sympy.Expr
    default: float


@dataclass(frozen=True)
class Value:
    term: Term
    dims: tuple[Dim, ...]
    shape: tuple[Size, ...]
    dtype: torch.dtype | None = None  # The recorder sets it.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> Dim:
        return tuple(axis for dim in self.dims for axis in dim)

    def having(self, term: Term) -> "Value":
        return replace(self, term=term)

    def spliced(self, dim: int, term: Term, *new: tuple[Dim, Size]) -> "Value":
        """With another term, and any number of dimensions in the place of one."""
        dims = (*self.dims[:dim], *(axes for axes, _ in new), *self.dims[dim + 1 :])
        shape = (*self.shape[:dim], *(size for _, size in new), *self.shape[dim + 1 :])
        return Value(term, dims, shape, self.dtype)

    def permuted(self, order: Sequence[int]) -> "Value":
        dims, shape = tuple(self.dims[i] for i in order), tuple(self.shape[i] for i in order)
        return replace(self, dims=dims, shape=shape)

    def unsqueezed(self, dim: int) -> "Value":
        dims, shape = (*self.dims[:dim], (), *self.dims[dim:]), (*self.shape[:dim], 1, *self.shape[dim:])
        return replace(self, dims=dims, shape=shape)

    def with_rank(self, rank: int) -> "Value":
        return self if self.rank >= rank else self.unsqueezed(0).with_rank(rank)


def is_one(size: Size) -> bool:
    """Asks as PyTorch does, so a size such as n - 1 leaves a guard."""
    return bool(size == 1)


def size_of(axes: Iterable[Axis]) -> Term:
    axes = tuple(axes)
    return call("Size", axes=axes) if axes else as_term(1)


def index_along(dim: Dim) -> Term:
    index = as_term(0)
    for position, axis in enumerate(joined(dim)):
        own = call("index", axes=[axis])
        index = index * size_of([axis]) + own if position else own
    return index


class Builder:
    """What a lowering works with. `result` is what its op returns, as fake tensors.

    With `hoists`, what Python would compute from floats becomes a param, and so keeps Python's precision.
    """

    def __init__(self, hoists: bool) -> None:
        self.hoists = hoists
        self.hoisted: dict[sympy.Expr, Term] = {}
        self.axes = Axes()
        self.symbols: dict[sympy.Symbol, Term] = {}
        self.names: dict[Term, str] = {}
        self.variables: dict[Term, str] = {}  # The names that the user's code gives.
        self.checked: list[tuple[Size, Size]] = []  # Sizes that PyTorch would compare, and no more.
        self.result: Any = None

    def named(self, name: str, term: Term) -> Term:
        """Suggests a name, should the term get a line of its own."""
        self.names.setdefault(term, name)
        return term

    def scalar(self, number: Any) -> Term:
        if not isinstance(number, SYMBOLIC):
            return as_term(number)
        expr = number.node.expr
        if self.hoists and expr.free_symbols and isinstance(number, torch.SymFloat):
            return self.hoisted.setdefault(
                expr, call("param", detail=Param("scalar", expr, example_of(number)))
            )
        return term_of(expr, self.symbols)

    def filled(self, number: Any, shape: Sequence[Size] = ()) -> Value:
        return Value(self.scalar(number), ((),) * len(shape), tuple(shape))

    def new_axis(self, size: Size, label: str = "") -> Axis:
        return self.axes.add(Axis(size, formula=self.scalar(size), label=label))

    def dim_of(self, size: Size, taken: Iterable[Axis], label: str = "") -> Dim:
        """Axes for a dimension that stands beside the taken ones."""
        return () if is_one(size) else (self.axes.find(size, taken) or self.new_axis(size, label),)

    def spread(self, value: Value, dims: Iterable[int]) -> Value:
        """Gives axes to those of the dimensions along which the value is only repeated."""
        for dim in dims:
            if not value.dims[dim]:
                size = value.shape[dim]
                value = value.spliced(dim, value.term, (self.dim_of(size, value.axes), size))
        self.axes.keep_distinct(value.axes)
        return value

    def along_one_axis(self, value: Value, dim: int) -> tuple[Value, Axis]:
        """For the forms that take exactly one axis."""
        value = self.spread(value, [dim])
        if len(axes := joined(value.dims[dim])) == 1:
            return value, axes[0]
        axis = self.new_axis(value.shape[dim])
        term = self.read(value, {dim: index_along((axis,))})
        value = value.spliced(dim, term, ((axis,), value.shape[dim]))
        self.axes.keep_distinct(value.axes)
        return value, axis

    def read(self, value: Value, indices: Mapping[int, Operand]) -> Term:
        """The value at an index in each of some dimensions, all at once. The indices must be in range."""
        wanted: dict[Axis, Term] = {}
        for dim, given in indices.items():
            axes = joined(value.dims[dim])
            for position, axis in enumerate(axes):
                index = (
                    as_term(given) // size_of(inner) if (inner := axes[position + 1 :]) else as_term(given)
                )
                index = index % size_of([axis]) if position else index
                if not (index.op == "index" and index.axes[0].root is axis):
                    wanted[axis] = index
        free = free_loops([value.term, *wanted.values()])
        wanted = {a: index for a, index in wanted.items() if not free[value.term].isdisjoint(a.loops)}
        varying = frozenset().union(*(free[index] for index in wanted.values()))
        term = value.term
        if len(wanted) > 1:
            self.axes.keep_distinct([*value.axes, *varying])
        # Reads nest, so an outer one would also bind its axis in the indices of the inner ones.
        for axis in list(wanted)[1:]:
            if any(not free[index].isdisjoint(axis.loops) for a, index in wanted.items() if a is not axis):
                twin = self.new_axis(axis.size)
                self.axes.keep_distinct([twin, *value.axes, *varying])
                term = call("At", term, index_along((twin,)), axes=[axis])
                wanted[twin] = wanted.pop(axis)
        for axis, index in wanted.items():
            term = call("At", term, index, axes=[axis])
        return term

    def read_or(self, value: Value, dim: int, index: Term, outside: Operand) -> Term:
        """Like `read`, for an index that may be out of range."""
        term = self.read(value, {dim: index})
        if term.op == "At" and term.args == (value.term, index):
            return term if as_term(outside).is_number(0) else call("At", *term.args, outside, axes=term.axes)
        return where((index >= 0) & (index < self.scalar(value.shape[dim])), term, outside)

    def remap(self, value: Value, dim: int, size: Size, source: Callable[[Term], Term]) -> Value:
        """A dimension of another size, whose element i is the old one's element source(i)."""
        if not value.dims[dim]:
            return value.spliced(dim, value.term, ((), size))
        axes = self.dim_of(size, value.spliced(dim, value.term).axes)
        return value.spliced(dim, self.read(value, {dim: source(index_along(axes))}), (axes, size))

    def moved(self, value: Value, dims: Sequence[Dim]) -> Term:
        """The term of a value whose dimensions are to have these axes."""
        pairs = enumerate(zip(value.dims, dims, strict=True))
        return self.read(value, {i: index_along(b) for i, (a, b) in pairs if loops_of(a) != loops_of(b)})

    def align(self, operands: Sequence[Any]) -> list[Value]:
        """Broadcasts values and numbers, so that all have the same dimensions on the same axes."""
        values = [value if isinstance(value, Value) else self.filled(value) for value in operands]
        rank = max(value.rank for value in values)
        values = [value.with_rank(rank) for value in values]
        for value in values:
            self.axes.keep_distinct(value.axes)
        shape = [next((v.shape[i] for v in values if not is_one(v.shape[i])), 1) for i in range(rank)]
        dims: list[Dim] = [()] * rank
        for value in values:
            for i, own in enumerate(value.dims):
                if own and not dims[i] and not is_one(value.shape[i]):
                    taken = [axis for dim in dims for axis in dim]
                    is_free = set(loops_of(taken)).isdisjoint(loops_of(own))
                    dims[i] = own if is_free else self.dim_of(shape[i], [*taken, *value.axes])
                    self.axes.keep_distinct([*taken, *dims[i]])
        for value in values:
            for target, own in zip(dims, value.dims, strict=True):
                self._unify(joined(target), joined(own))
        return [Value(self.moved(value, dims), tuple(dims), tuple(shape), value.dtype) for value in values]

    def _unify(self, a: Dim, b: Dim) -> None:
        if len(a) == len(b) and all(
            example_of(x.size) == example_of(y.size) for x, y in zip(a, b, strict=True)
        ):
            for x, y in zip(a, b, strict=True):
                if x.size == y.size:  # True, and from now on a guard.
                    self.axes.unify(x, y)

    def pointwise(self, function: Callable[..., Operand], *operands: Any) -> Value:
        values = self.align(operands)
        return values[0].having(as_term(function(*(value.term for value in values))))

    def reduce(
        self, value: Value, dims: Any, keepdim: bool, function: Callable[[Term, "Over"], Term]
    ) -> Value:
        """`dims` is as PyTorch's reductions take it: one, several, or none for all."""
        listed = [dims] if isinstance(dims, int) else dims or range(value.rank)
        chosen = sorted({dim % value.rank for dim in listed}) if value.rank else []
        value = self.spread(value, chosen)
        over = Over(
            tuple(a for dim in chosen for a in value.dims[dim]), math.prod(value.shape[d] for d in chosen)
        )
        term = function(value.term, over)
        for dim in reversed(chosen):
            value = value.spliced(dim, term, *[((), 1)] * keepdim)
        return value.having(term)


@dataclass(frozen=True)
class Over:
    """Applies a reduction by its name. Over no axes, it changes nothing."""

    axes: Dim
    count: Size

    def __call__(self, form: str, body: Operand) -> Term:
        return call(form, body, axes=self.axes) if self.axes else as_term(body)

    @property
    def size(self) -> Term:
        return size_of(self.axes)


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise Inexpressible(cause)
