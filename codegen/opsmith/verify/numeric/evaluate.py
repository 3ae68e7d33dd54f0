"""Evaluates a program's expressions at a point."""

import random
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy
from mpmath.libmp import mpf_neg
from sympy import Expr, Symbol

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.verify.budget import spend
from opsmith.verify.numeric import indexing
from opsmith.verify.numeric.arithmetic import INFINITY, NAN, ONE, ZERO, Arithmetic, Real, is_finite, sign
from opsmith.verify.numeric.arrays import Array, elementwise
from opsmith.verify.numeric.points import Point, Shape, positions
from opsmith.verify.program import COMPARISONS, INDEXING, NOT_REAL, Program, domain_of

# The nodes whose `margin` decides which way they go.
BRANCHES: Any = (*COMPARISONS, *fn.KINKED, *fn.JUMPING, forms.MaxOver, forms.ArgTop)
_TRUE_FOR = {nodes.Less: (-1,), nodes.LessEqual: (-1, 0), nodes.Equal: (0,)}
_OPERATORS = {sympy.Add: "add", sympy.Mul: "multiply", sympy.Pow: "power"}
_METHODS = _OPERATORS | {node: function.cpp for node, function in fn.FUNCTIONS.items()}
_CONSTANTS: dict[Expr, Callable[[Arithmetic], Real]] = {
    sympy.pi: Arithmetic.pi,
    sympy.E: lambda math: math.exp(ONE),
    sympy.oo: lambda _: INFINITY,
    -sympy.oo: lambda _: mpf_neg(INFINITY),
}
# A kinked function's values where its margin is positive and where it is negative.
_PIECES: dict[type, Callable[..., Any]] = {
    fn.Magnitude: lambda x: (x, elementwise(mpf_neg, x)),
    fn.Maximum: lambda a, b: (a, b),
    fn.Minimum: lambda a, b: (b, a),
}
_CONNECTIVES: dict[type, Callable[..., Real]] = {
    nodes.Both: lambda *sides: _truth(ZERO not in sides),
    nodes.Either: lambda *sides: _truth(set(sides) != {ZERO}),
    nodes.Negation: lambda *sides: _truth(ZERO in sides),
}


def watched(expressions: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The nodes that pick a branch, and the operands whose sign decides whether a node has a value."""
    flags = [node.args[0] for node in expressions if isinstance(node, nodes.Select)]
    flags += [flag for node in expressions if node.func in _CONNECTIVES for flag in node.args]
    branches = [node for node in expressions if isinstance(node, BRANCHES)]
    branches += dict.fromkeys(flag for flag in flags if not isinstance(flag, nodes.Condition))
    return branches, [operand for operand, _ in filter(None, map(domain_of, expressions))]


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
        value, shape = self.value(Symbol(prefix + name)), self.point.shape(self.program.variant.scope[name])
        # As written it may have more axes, as with `+ 0 * x`. Along those it can only lack a value.
        if extra := tuple(axis for axis in value.shape if axis not in shape):
            items, count = value.spread(shape + extra), len(positions(extra))
            return [NAN if NAN in items[i : i + count] else items[i] for i in range(0, len(items), count)]
        return value.spread(shape)

    def is_in_domain(self) -> bool:
        outputs = (item for output in self.program.outputs for item in self.value(output).items)
        return ZERO not in self.value(self.program.admitted).items and all(map(is_finite, outputs))

    def has_tied_comparison(self) -> bool:
        forward = (node for node in self.program.forward_nodes if isinstance(node, COMPARISONS))
        return any(ZERO in self.margin(node).items for node in forward)

    def at(self, point: Point) -> "Evaluation":
        return Evaluation(self.program, point, Arithmetic(self.arithmetic.bits))

    def stepped(self, point: Point, *, keep_branches: bool, widening: int) -> "Evaluation":
        """The other end of a difference quotient. What is under a `StopGradient` stays as it is here."""
        math = Arithmetic(self.arithmetic.bits * widening)
        held = {n: self.value(n) for n in self.program.forward_nodes if isinstance(n, fn.StopGradient)}
        return Evaluation(self.program, point, math, branches_of=self if keep_branches else None, given=held)

    def margin(self, node: Expr) -> Array:
        """The value whose sign decides a branch. Of any other node, its own."""
        if not isinstance(node, BRANCHES):
            return self.value(node)
        if isinstance(node, forms.ArgTop):
            self.value(node)
        elif node not in self._margins and isinstance(node, fn.JUMPING):
            self._margins[node] = elementwise(self._from_jump, self.value(fn.jump_position(node)))
        elif node not in self._margins:
            sides = (node.body, node) if isinstance(node, forms.MaxOver) else node.args
            first, *other = map(self.value, sides)
            self._margins[node] = elementwise(self.arithmetic.difference, first, *other) if other else first
        return self._margins[node]

    def _value(self, expr: Expr) -> Array:
        math = self.arithmetic
        if expr.is_Symbol:
            return self._name(expr)
        if expr.is_Rational:
            return Array((), [math.number(Fraction(expr.p, expr.q))])
        if expr.is_Atom:
            return Array((), [NAN if expr in NOT_REAL else _CONSTANTS[expr](math)])
        if isinstance(expr, INDEXING):
            return self._by_index(expr)
        if isinstance(expr, nodes.AxisNode):
            return self._across_axes(expr)
        if isinstance(expr, nodes.Condition) and self._decider is not self:
            return self._decider.value(expr)
        if isinstance(expr, COMPARISONS):
            return elementwise(lambda m: _truth(sign(m) in _TRUE_FOR[type(expr)]), self.margin(expr))
        operands = [self.value(operand) for operand in expr.args]
        if isinstance(expr, nodes.Group | fn.StopGradient):
            return operands[0]
        if isinstance(expr, nodes.Select):
            condition = self._decider.value(expr.args[0])
            return elementwise(lambda c, yes, no: no if c == ZERO else yes, condition, *operands[1:])
        if isinstance(expr, fn.Remainder) and self._decider is not self:
            whole = self._decider.value(fn.FloorDivide(*expr.args, evaluate=False))
            return elementwise(lambda n, a, b: math.subtract(a, math.multiply(n, b)), whole, *operands)
        if isinstance(expr, fn.JUMPING) and self._decider is not self:
            return self._decider.value(expr)
        if isinstance(expr, fn.KINKED):
            return elementwise(self._chosen, self._decider.margin(expr), *_PIECES[expr.func](*operands))
        return elementwise(_CONNECTIVES.get(expr.func) or getattr(math, _METHODS[expr.func]), *operands)

    def _name(self, symbol: Expr) -> Array:
        name, number = symbol.name, self.arithmetic.number
        if name in self.program.truncated:
            return elementwise(self.arithmetic.truncate, self._decider.value(self.program.definitions[name]))
        if name in self.program.definitions:
            return self.value(self.program.definitions[name])
        point = self.point
        # The last stored index stands for the end of its axis, until `long_axes` has cut that into runs.
        values = point.values.get(name) or [*point.starts[name][:-1], point.sizes[name] - 1]
        spend(len(values))
        return Array(point.shape(self.program.variant.scope[name]), [number(value) for value in values])

    def _from_jump(self, position: Real) -> Real:
        """A zigzag, which changes its sign at each whole number."""
        whole, rest = self.arithmetic.nearest_whole(position)
        return mpf_neg(rest) if whole[1] and whole[2] == 0 else rest

    def _chosen(self, margin: Real, if_above: Real, if_below: Real) -> Real:
        side = sign(margin)
        if side == 0:
            return self.arithmetic.mean([if_above, if_below])
        return NAN if side is None else if_above if side > 0 else if_below

    def _by_index(self, expr: Expr) -> Array:
        def listed(axes: Sequence[str]) -> Shape:
            return tuple((axis, self.point.lengths[axis]) for axis in axes)

        if isinstance(expr, forms.ArgTop) and self._decider is not self:
            return self._decider.value(expr)
        math, body, axes = self.arithmetic, self.value(expr.body), listed(expr.axes)
        if isinstance(expr, forms.ArgTop):
            index, self._margins[expr] = indexing.ranked(math, body, self.value(expr.rank), axes)
            return index
        if isinstance(expr, forms.Scan):
            return indexing.scan(math, body, self.value(expr.factor), axes)
        index = self._decider.value(expr.index)
        if isinstance(expr, forms.Scatter):
            return indexing.scatter(math, body, index, listed(expr.sources), listed(expr.targets))
        return indexing.read(body, index, axes)

    def _across_axes(self, expr: nodes.AxisNode) -> Array:
        math, axes = self.arithmetic, self.point.shape(expr.axes)
        if isinstance(expr, nodes.Size):
            return Array((), [math.multiply(*(math.number(self.point.sizes[axis]) for axis in expr.axes))])
        if isinstance(expr, nodes.Uniform):
            return self._draws(expr, axes)
        body = self.value(expr.args[0])
        kept, rows = body.rows(axes)
        if isinstance(expr, forms.Partner):
            swapped = Array(kept + axes, [item for row in rows for item in reversed(row)])
            return Array(body.shape, swapped.spread(body.shape)) if axes[0] in body.shape else body
        # Each element has a weight: how many it stands for, or 0 if it was not the maximum before.
        weights = Array(axes, [math.number(weight) for weight in self.point.weights(expr.axes)])
        combine = {forms.SumOver: self._sum, forms.MaxOver: self._largest, forms.ProdOver: self._product}[
            expr.func
        ]
        if isinstance(expr, forms.MaxOver) and self._decider is not self:
            weights = elementwise(lambda m, w: w if m == ZERO else ZERO, self._decider.margin(expr), weights)
            combine = self._mean
        return Array(kept, list(map(combine, rows, weights.rows(axes).spread(kept))))

    def _sum(self, row: list[Real], weights: list[Real]) -> Real:
        math, pairs = self.arithmetic, zip(row, weights, strict=True)
        return math.add(ZERO, *(x if w == ONE else math.multiply(x, w) for x, w in pairs if w != ZERO))

    def _product(self, row: list[Real], weights: list[Real]) -> Real:
        math, pairs = self.arithmetic, zip(row, weights, strict=True)
        return math.multiply(ONE, *(x if w == ONE else math.power(x, w) for x, w in pairs))

    def _mean(self, row: list[Real], weights: list[Real]) -> Real:
        return self.arithmetic.divide(self._sum(row, weights), self.arithmetic.add(*weights))

    def _largest(self, row: list[Real], weights: list[Real]) -> Real:
        return reduce(lambda a, b: self._chosen(self.arithmetic.difference(a, b), a, b), row)

    def _draws(self, expr: nodes.Uniform, axes: Shape) -> Array:
        """A gradient has to be right for any draws, so these need not be the kernel's."""

        def draw(seed: Real, offset: Real, index: tuple[int, ...]) -> Real:
            word = random.Random(f"{seed} {offset} {expr.axes} {index}").getrandbits(24)
            return self.arithmetic.number(Fraction(word, 2**24))

        return elementwise(draw, *map(self._decider.value, expr.operands), Array(axes, positions(axes)))


def _truth(holds: bool) -> Real:
    return ONE if holds else ZERO
