"""Computes statements at many probes at once, in the order of operations in which kernels are printed.

An array has one dimension for the probes and then one for each loop.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, Mul, exp

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.ir.algebra import LONGEST_PRODUCT, is_reciprocal, terms_in_order
from opsmith.ir.ordering import factors_in_order
from opsmith.spec.model import Statement
from opsmith.verify.floats import indexing
from opsmith.verify.floats.functions import function_of, widened
from opsmith.verify.numeric.points import Point
from opsmith.verify.program import INDEXING, NOT_REAL

Array = NDArray[Any]
Float = type[np.floating[Any]]
# Takes a sum and its terms, weighted and with the summed dimensions first. Gives the sum to go on with.
SumHook = Callable[[Array, Array], Array]

_LOGIC: dict[type, Callable[..., Array]] = {
    nodes.Less: np.less,
    nodes.LessEqual: np.less_equal,
    nodes.Equal: np.equal,
    nodes.Both: lambda *sides: reduce(np.logical_and, sides),
    nodes.Either: lambda *sides: reduce(np.logical_or, sides),
    nodes.Negation: np.logical_not,
}
# How a monoid combines two values, and what it makes of an element that stands for several.
_MONOIDS: dict[forms.Monoid, tuple[np.ufunc, Callable[[Array, Array], Array]]] = {
    forms.SUM: (np.add, np.multiply),
    forms.PRODUCT: (np.multiply, np.power),
    forms.MAXIMUM: (np.maximum, lambda element, _: element),
}


class Tape:
    """Each step is a function of earlier steps. Equal subexpressions share one.

    Floats are rounded after each step, and functions are correctly rounded. Integers stay exact.
    """

    def __init__(
        self, lines: Iterable[Statement], loops: Sequence[str], layout: Point, *, as_written: bool = False
    ) -> None:
        self._loops, self._layout = list(loops), layout
        self._steps: list[tuple[Callable[..., Array], tuple[int, ...]]] = []
        self._known: dict[Expr, int] = {}
        self._leaves: dict[int, str | Array] = {}
        self._sums: dict[int, Callable[..., Array]] = {}
        self._slots: dict[str, int] = {}
        self.ranks: list[int] = []  # The steps that are an `ArgTop`.
        self.lines = {line.name: line for line in lines}
        self._definitions = {name: line.expr for name, line in self.lines.items()}
        for name, line in self.lines.items():
            slot = self._node(line.written if as_written and line.written is not None else line.expr)
            self._slots[name] = slot if line.is_float else self._step(partial(_stored, str(line.dtype)), slot)

    def __len__(self) -> int:
        return len(self._steps)

    def run(
        self, given: Mapping[str, Array], dtype: Float, on_sum: SumHook | None = None
    ) -> dict[str, Array]:
        """The value of each line."""
        values = self.trace(given, dtype, on_sum)
        return {name: values[slot].astype(dtype, copy=False) for name, slot in self._slots.items()}

    def trace(self, given: Mapping[str, Array], dtype: Float, on_sum: SumHook | None = None) -> list[Array]:
        """The value of each step."""
        values: list[Array] = []
        for slot, (function, arguments) in enumerate(self._steps):
            operands = [values[argument] for argument in arguments]
            if not operands:
                leaf = self._leaves[slot]
                value = given[leaf] if isinstance(leaf, str) else leaf
            elif any(operand.dtype.kind == "f" for operand in operands):
                operands = [operand.astype(dtype, copy=False) for operand in operands]
                value = function(*operands)
                if on_sum and slot in self._sums:
                    value = on_sum(value, self._sums[slot](*operands))
            else:
                value = function(*(operand.astype(np.longdouble) for operand in operands))
                if ((value == np.rint(value)) & (np.abs(value) < 2.0**63)).all():
                    value = value.astype(np.int64)
            values.append(value.astype(dtype, copy=False) if value.dtype.kind == "f" else value)
        return values

    def _step(self, function: Callable[..., Array], *operands: int) -> int:
        self._steps.append((function, operands))
        return len(self._steps) - 1

    def _leaf(self, value: str | Array) -> int:
        if not isinstance(value, str) and not value.ndim:
            value = value.reshape(self._shape(()))
        self._leaves[len(self._steps)] = value
        return self._step(np.asarray)

    def _node(self, expr: Expr) -> int:
        if expr.is_Symbol and expr.name in self._slots:
            return self._slots[expr.name]
        if expr not in self._known:
            self._known[expr] = self._new_node(expr)
        return self._known[expr]

    def _new_node(self, expr: Expr) -> int:
        if expr.is_Symbol:
            return self._leaf(self._indices(expr.name) if expr.name in self._loops else expr.name)
        if (constant := _constant(expr)) is not None:
            return self._leaf(constant)
        if isinstance(expr, INDEXING):
            return self._by_index(expr)
        if isinstance(expr, nodes.AxisNode):
            return self._across_axes(expr)
        # The rounding that a cast asks for is no fault.
        if isinstance(expr, nodes.Group | fn.Cast | fn.StopGradient):
            return self._node(expr.args[0])
        if expr.is_Add:
            return self._sum(expr)
        if expr.is_Mul or is_reciprocal(expr):
            return self._product(factors_in_order(expr, self._definitions))
        if expr.is_Pow:
            return self._power(*expr.args)
        function = np.where if isinstance(expr, nodes.Select) else _LOGIC.get(expr.func)
        return self._step(function or function_of(expr.func), *map(self._node, expr.args))

    def _sum(self, expr: Expr) -> int:
        slot = reduce(partial(self._step, np.add), map(self._node, terms_in_order(expr)))
        powers = (factor for term in expr.args for factor in Mul.make_args(term) if isinstance(factor, exp))
        read = (self.lines.get(name) for power in powers for name in nodes.names_in(power))
        # Shifted exponentials round alike, whether they are written out or summed along an axis.
        if any(line and line.is_shift for line in read):
            self._sums[slot] = lambda *terms: np.stack(np.broadcast_arrays(*terms))
        return slot

    def _product(self, factors: Sequence[Expr]) -> int:
        constants = [factor for factor in factors if _constant(factor) is not None]
        others = [factor for factor in factors if factor not in constants]
        above = [factor for factor in others if not is_reciprocal(factor)]
        above = [Mul(*constants), *above] if constants or not above else above
        below = [self._power(factor.base, -factor.exp) for factor in others if is_reciprocal(factor)]
        product = reduce(partial(self._step, np.multiply), map(self._node, above))
        return reduce(partial(self._step, np.divide), below, product)

    def _power(self, base: Expr, exponent: Expr) -> int:
        if not (exponent.is_Rational and exponent.q <= 2 and 0 < exponent <= LONGEST_PRODUCT):
            return self._step(widened(np.power), self._node(base), self._node(exponent))
        factor = self._step(np.sqrt, self._node(base)) if exponent.q == 2 else self._node(base)
        return reduce(partial(self._step, np.multiply), [factor] * exponent.p)

    def _by_index(self, expr: Expr) -> int:
        def line(axes: Sequence[str]) -> indexing.Line:
            dims = tuple(1 + self._loops.index(axis) for axis in axes)
            return indexing.Line(dims, tuple(self._layout.lengths[axis] for axis in axes))

        body, along = self._node(expr.body), line(expr.axes)
        if isinstance(expr, forms.At):
            return self._step(partial(indexing.read, along), body, self._node(expr.index))
        if isinstance(expr, forms.ArgTop):
            self.ranks.append(self._step(partial(indexing.ranked, along), body, self._node(expr.rank)))
            return self.ranks[-1]
        if isinstance(expr, forms.Scan):
            terms = partial(indexing.scanned_sizes, along)
            slot = self._step(partial(indexing.scan, along), body, self._node(expr.factor))
        else:
            terms = partial(indexing.scattered_terms, line(expr.sources), line(expr.targets))
            slot = self._step(
                lambda *operands: reduce(np.add, terms(*operands)), body, self._node(expr.index)
            )
        self._sums[slot] = terms
        return slot

    def _across_axes(self, expr: nodes.AxisNode) -> int:
        axes, layout = expr.axes, self._layout
        dims = tuple(sorted(1 + self._loops.index(axis) for axis in axes))
        if isinstance(expr, nodes.Size):
            return self._leaf(np.array(layout.sizes[axes[0]]))
        if isinstance(expr, nodes.Uniform):
            return self._leaf(self._laid_along(axes, draws(expr, layout)))
        if isinstance(expr, forms.Partner):
            return self._step(partial(np.flip, axis=dims), self._node(expr.body))
        combine, repeat = _MONOIDS[expr.monoid]
        weights = self._laid_along(axes, layout.weights(axes))

        def terms(body: Array) -> Array:
            whole = repeat(body, weights.astype(body.dtype)) + np.zeros(weights.shape, body.dtype)
            kept = [1 if dim in dims else length for dim, length in enumerate(whole.shape)]
            return np.moveaxis(whole, dims, range(len(dims))).reshape(weights.size, *kept)

        slot = self._step(lambda body: reduce(combine, terms(body)), self._node(expr.body))
        if expr.monoid is forms.SUM:
            self._sums[slot] = terms
        return slot

    def _indices(self, axis: str) -> Array:
        return self._laid_along([axis], [*self._layout.starts[axis][:-1], self._layout.sizes[axis] - 1])

    def _laid_along(self, axes: Sequence[str], items: Sequence[float]) -> Array:
        """`items` are in the order of a `Point`'s values."""
        names = sorted(axes)
        array = np.reshape(items, [self._layout.lengths[axis] for axis in names])
        order = [names.index(loop) for loop in self._loops if loop in names]
        return array.transpose(order).reshape(self._shape(axes))

    def _shape(self, axes: Sequence[str]) -> tuple[int, ...]:
        return (1, *(self._layout.lengths[loop] if loop in axes else 1 for loop in self._loops))


def draws(node: nodes.Uniform, layout: Point) -> list[float]:
    """Any numbers of [0, 1) will do for a `Uniform`, if every evaluation has the same."""
    count = math.prod(layout.lengths[axis] for axis in node.axes)
    first = sum(str(node).encode())
    return [((first + i) * 10_368_889 % 2**24) / 2**24 for i in range(count)]


def rounded(values: Array, dtype: str | None) -> Array:
    """As a tensor that declares this float type holds them. One that quantises counts as exact."""
    return values.astype(float_type(dtype)).astype(values.dtype) if dtype and not quantises(dtype) else values


def quantises(dtype: str | None) -> bool:
    return dtype is not None and ELEMENT_TYPES[dtype].bytes == 1


def unseen_in(dtype: str | None) -> float:
    """An error that is too small to show in a float that quantises, even beside 0."""
    if not dtype or not quantises(dtype):
        return 0
    import ml_dtypes

    return float(ml_dtypes.finfo(float_type(dtype)).smallest_subnormal) / 4  # type: ignore[no-untyped-call]


def float_type(name: str) -> Float:
    if hasattr(np, name):
        return getattr(np, name)  # type: ignore[no-any-return]
    import ml_dtypes

    return getattr(ml_dtypes, name)  # type: ignore[no-any-return]


def _stored(dtype: str, values: Array) -> Array:
    if dtype == "bool":
        return np.asarray(values != 0)
    whole = np.clip(np.trunc(np.nan_to_num(values.astype(np.longdouble))), *ELEMENT_TYPES[dtype].limits)
    return np.asarray(whole.astype(np.int64))


@lru_cache(maxsize=4096)
def _constant(expr: Expr) -> Array | None:
    if expr.is_Integer and abs(expr.p) < 2**63:
        return np.array(expr.p)
    if expr in NOT_REAL:
        return np.array(np.nan)
    if expr.is_number and (value := expr.evalf(25)).is_Number:
        return np.array(np.longdouble(str(value).replace("oo", "inf")))
    return None
