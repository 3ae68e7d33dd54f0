"""Evaluates a program's expressions at a point."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple

import sympy
from sympy import Expr, Symbol

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.verify.budget import spend
from opsmith.verify.numeric.arithmetic import INFINITY, NAN, ONE, ZERO, Arithmetic, Real, is_finite, sign
from opsmith.verify.numeric.points import Point, Shape, positions
from opsmith.verify.program import COMPARISONS, Program

STEPS_PER_NODE = 3
BRANCHES = (*COMPARISONS, fn.Maximum, fn.Minimum, fn.Magnitude)
_TRUE_FOR = {nodes.Less: (-1,), nodes.LessEqual: (-1, 0), nodes.Equal: (0,)}
_FUNCTIONS = (
    *(sympy.exp, sympy.log, fn.tanh, sympy.erf, sympy.sin, sympy.cos),
    *(fn.Expm1, fn.Log1p, fn.Sigmoid, fn.Softplus),
)


class Array(NamedTuple):
    shape: Shape
    items: list[Real]

    def spread(self, shape: Shape) -> list[Real]:
        """The items, broadcast to a shape that has all of this one's axes, in any order."""
        return self.items if shape == self.shape else [self.items[i] for i in _sources(self.shape, shape)]


@lru_cache(maxsize=1024)
def _sources(shape: Shape, wider: Shape) -> list[int]:
    places = [wider.index(axis) for axis in shape]
    flat = {index: position for position, index in enumerate(positions(shape))}
    return [flat[tuple(index[place] for place in places)] for index in positions(wider)]


def elementwise(function: Callable[..., Real], *arrays: Array) -> Array:
    shape = arrays[0].shape
    if any(array.shape != shape for array in arrays):
        shape = tuple(sorted({axis for array in arrays for axis in array.shape}))
    columns = [array.spread(shape) for array in arrays]
    spend(STEPS_PER_NODE + len(columns[0]))
    return Array(shape, list(map(function, *columns)))


def partial_operands(candidates: Iterable[Expr]) -> list[Expr]:
    """The values at whose zeros a divisor, a root or a logarithm may lose its own."""
    found = [
        (node, node.args[0]) for node in candidates if node.is_Pow or isinstance(node, (sympy.log, fn.Log1p))
    ]
    return [1 + nodes.Group(operand) if isinstance(node, fn.Log1p) else operand for node, operand in found]


class Evaluation:
    """With `branches_of`, every branch goes as it went in that evaluation, which is at a point close by.

    The forward is then smooth, and its slope at a kink is the one that the spec language promises.
    `given` holds values that replace the definitions of some names.
    """

    def __init__(
        self,
        program: Program,
        point: Point,
        arithmetic: Arithmetic,
        *,
        branches_of: "Evaluation | None" = None,
        given: Mapping[Expr, Array] = {},
    ) -> None:
        self.program, self.point, self.arithmetic = program, point, arithmetic
        self._decider = branches_of or self
        self._values: dict[Expr, Array] = dict(given)
        self._margins: dict[Expr, Array] = {}

    def value(self, expr: Expr) -> Array:
        if expr not in self._values:
            if expr.is_Symbol and expr.name in self.program.definitions:
                # In order, and not by recursion: a chain of statements may be long.
                for name in self.program.needed_by(expr):
                    if name not in self._values:
                        self._values[name] = self._value(name)
            else:
                self._values[expr] = self._value(expr)
        return self._values[expr]

    def tensor(self, name: str, prefix: str = "") -> list[Real]:
        """Every element of a tensor or a gradient."""
        return self.value(Symbol(prefix + name)).spread(self.point.shape(self.program.variant.scope[name]))

    def is_in_domain(self) -> bool:
        return ZERO not in self.value(self.program.admitted).items and self.has_values(self.program.outputs)

    def has_values(self, names: Iterable[Expr]) -> bool:
        return all(is_finite(item) for name in names for item in self.value(name).items)

    def margin(self, node: Expr) -> Array:
        """The value whose sign decides a branch."""
        if node not in self._margins:
            if isinstance(node, forms.MaxOver):
                operands = [self.value(node.body), self.value(node)]
            else:
                operands = [self.value(operand) for operand in node.args]
            is_pair = len(operands) == 2
            self._margins[node] = (
                elementwise(self.arithmetic.difference, *operands) if is_pair else operands[0]
            )
        return self._margins[node]

    def _value(self, expr: Expr) -> Array:
        math = self.arithmetic
        if expr.is_Symbol:
            return self._name(expr)
        if expr.is_Atom:
            return Array((), [self._constant(expr)])
        if isinstance(expr, nodes.AxisNode):
            return self._across_axes(expr)
        if isinstance(expr, nodes.Condition) and self._decider is not self:
            return self._decider.value(expr)
        if isinstance(expr, COMPARISONS):
            return elementwise(lambda m: _truth(sign(m) in _TRUE_FOR[type(expr)]), self.margin(expr))
        operands = [self.value(operand) for operand in expr.args]
        if isinstance(expr, nodes.Group):
            return operands[0]
        if isinstance(expr, nodes.Select):
            condition = self._decider.value(expr.args[0])
            return elementwise(lambda c, yes, no: no if c == ZERO else yes, condition, *operands[1:])
        if isinstance(expr, fn.Magnitude):
            return elementwise(self._signed, self._decider.margin(expr), *operands)
        if isinstance(expr, (fn.Maximum, fn.Minimum)):
            operands = operands if isinstance(expr, fn.Maximum) else operands[::-1]
            return elementwise(self._chosen, self._decider.margin(expr), *operands)
        if isinstance(expr, _FUNCTIONS):
            return elementwise(getattr(math, type(expr).__name__.lower()), *operands)
        operations: dict[type, Callable[..., Real]] = {
            sympy.Add: math.add,
            sympy.Mul: math.multiply,
            sympy.Pow: math.power,
            nodes.Both: lambda *sides: _truth(ZERO not in sides),
            nodes.Either: lambda *sides: _truth(set(sides) != {ZERO}),
            nodes.Negation: lambda *sides: _truth(ZERO in sides),
        }
        return elementwise(operations[type(expr)], *operands)

    def _constant(self, expr: Expr) -> Real:
        math = self.arithmetic
        if expr.is_Rational:
            return math.number(Fraction(expr.p, expr.q))
        if expr in (sympy.oo, -sympy.oo):
            return math.multiply(INFINITY, math.number(1 if expr > 0 else -1))
        return math.pi() if expr is sympy.pi else math.exp(ONE) if expr is sympy.E else NAN

    def _name(self, symbol: Expr) -> Array:
        name, number = symbol.name, self.arithmetic.number
        if name in self.program.truncated:
            stored = partial(self.arithmetic.truncate, within=self.program.integer_range(name) or range(2))
            return elementwise(stored, self._decider.value(self.program.definitions[name]))
        if name in self.program.definitions:
            return self.value(self.program.definitions[name])
        shape = self.point.shape(self.program.variant.scope[name])
        values = self.point.values[name] if name in self.point.values else self._indices(name)
        spend(len(values))
        return Array(shape, [number(value) for value in values])

    def _indices(self, axis: str) -> Sequence[int]:
        """The last index of a long axis stands in for the rest, until `far` has cut those into runs."""
        indices = self.point.indices(axis)
        return indices if axis in self.point.runs else [*indices[:-1], self.point.sizes[axis] - 1]

    def _signed(self, margin: Real, x: Real) -> Real:
        side = sign(margin)
        return NAN if side is None else self.arithmetic.multiply(self.arithmetic.number(side), x)

    def _chosen(self, margin: Real, if_above: Real, if_below: Real) -> Real:
        side = sign(margin)
        if side == 0:
            return self.arithmetic.mean([if_above, if_below])
        return NAN if side is None else if_above if side > 0 else if_below

    def _across_axes(self, expr: nodes.AxisNode) -> Array:
        math, axes = self.arithmetic, self.point.shape(frozenset(expr.axes))
        if isinstance(expr, nodes.Size):
            return Array((), [math.multiply(*(math.number(self.point.sizes[axis]) for axis in expr.axes))])
        if isinstance(expr, nodes.Uniform):
            return self._draws(expr, axes)
        body = self.value(expr.args[0])
        kept = tuple(axis for axis in body.shape if axis not in axes)
        count = len(positions(axes))

        def rows(array: Array) -> list[list[Real]]:
            items = array.spread(kept + axes)
            spend(3 * STEPS_PER_NODE + len(items))
            return [items[start : start + count] for start in range(0, len(items), count)]

        if isinstance(expr, forms.Partner):
            swapped = Array(kept + axes, [item for row in rows(body) for item in reversed(row)])
            return Array(body.shape, swapped.spread(body.shape)) if axes[0] in body.shape else body
        weights = [math.number(weight) for weight in self.point.weights(axes)]
        if isinstance(expr, forms.SumOver):
            return Array(kept, [self._weighted(row, weights) for row in rows(body)])
        if self._decider is self:
            return Array(kept, [self._largest(row) for row in rows(body)])
        shares = [
            [weight if margin == ZERO else ZERO for weight, margin in zip(weights, row, strict=True)]
            for row in rows(self._decider.margin(expr))
        ]
        tied = zip(rows(body), shares, strict=True)
        return Array(kept, [math.divide(self._weighted(row, share), math.add(*share)) for row, share in tied])

    def _weighted(self, row: list[Real], weights: list[Real]) -> Real:
        pairs = [pair for pair in zip(row, weights, strict=True) if pair[1] != ZERO]
        return self.arithmetic.add(
            ZERO, *(x if w == ONE else self.arithmetic.multiply(x, w) for x, w in pairs)
        )

    def _largest(self, row: list[Real]) -> Real:
        largest = row[0]
        for item in row[1:]:
            largest = self._chosen(self.arithmetic.difference(largest, item), largest, item)
        return largest

    def _draws(self, expr: nodes.Uniform, axes: Shape) -> Array:
        """A gradient has to be right for any draws, so these need not be the kernel's."""

        def draw(seed: Real, offset: Real, index: tuple[int, ...]) -> Real:
            word = random.Random(f"{seed} {offset} {expr.axes} {index}").getrandbits(24)
            return self.arithmetic.number(Fraction(word, 2**24))

        return elementwise(draw, *map(self._decider.value, expr.operands), Array(axes, positions(axes)))


def _truth(holds: bool) -> Real:
    return ONE if holds else ZERO
