"""Writes out the axes of size 2, so that a partner is just another name."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from sympy import Add, Expr, Integer, Symbol

from opsmith.spec import expr as nodes
from opsmith.spec.expr import Axes
from opsmith.spec.model import Statement, Variant

Sides = Mapping[str, int]

_DECIDED: dict[type, Callable[..., object]] = {
    nodes.Less: lambda a, b: a < b,
    nodes.LessEqual: lambda a, b: a <= b,
    nodes.Equal: lambda a, b: a == b,
    nodes.Both: lambda a, b: a != 0 and b != 0,
    nodes.Either: lambda a, b: a != 0 or b != 0,
    nodes.Negation: lambda a: a == 0,
}


@dataclass(frozen=True)
class Unrolled:
    """Statements free of pair loops and `Partner`, and the axes of their names, such as `x[0]` and `x[1]`."""

    statements: tuple[Statement, ...]
    scope: dict[str, Axes]


def components(variant: Variant, name: str, axes: Axes) -> Iterator[tuple[str, Sides]]:
    """The names that `name` turns into, each with its index along every pair loop in `axes`."""
    loops = [loop for loop in variant.pair_loops if loop in axes]
    for indices in product((0, 1), repeat=len(loops)):
        yield name + "".join(f"[{index}]" for index in indices), dict(zip(loops, indices, strict=True))


def unroll_pairs(variant: Variant, statements: Iterable[Statement]) -> Unrolled:
    statements = tuple(statements)
    scope = variant.scope | {statement.name: statement.axes for statement in statements}
    pairs = variant.pair_loops
    if not pairs:
        return Unrolled(statements, scope)
    unroller = _Unroller(pairs, scope)
    return Unrolled(
        tuple(
            replace(
                statement, name=name, expr=unroller.at(statement.expr, sides), axes=statement.axes - {*pairs}
            )
            for statement in statements
            for name, sides in components(variant, statement.name, statement.axes)
        ),
        {
            component: axes - {*pairs}
            for name, axes in scope.items()
            for component, _ in components(variant, name, axes)
            if name not in pairs
        },
    )


@dataclass(frozen=True)
class _Unroller:
    pairs: tuple[str, ...]
    scope: Mapping[str, Axes]

    def at(self, expr: Expr, sides: Sides) -> Expr:
        if expr.is_Symbol:
            if expr.name in self.pairs:
                return Integer(sides[expr.name])
            indices = (sides[loop] for loop in self.pairs if loop in self.scope[expr.name])
            return Symbol(expr.name + "".join(f"[{index}]" for index in indices))
        if isinstance(expr, nodes.Size):
            return Integer(2) if expr.axes[0] in self.pairs else expr
        if isinstance(expr, nodes.Partner):
            (loop,) = expr.axes
            return nodes.group(self.at(expr.args[0], {**sides, loop: 1 - sides.get(loop, 0)}))
        if isinstance(expr, nodes.Reduction):
            return self._reduction(expr, sides)
        if isinstance(expr, nodes.Uniform):
            return self.at(nodes.draw_of(expr), sides)
        if not expr.args:
            return expr
        operands = [self.at(operand, sides) for operand in expr.args]
        if expr.func in _DECIDED and all(operand.is_Rational for operand in operands):
            return Integer(bool(_DECIDED[expr.func](*operands)))
        return nodes.group(operands[0]) if isinstance(expr, nodes.Group) else expr.func(*operands)

    def _reduction(self, expr: nodes.Reduction, sides: Sides) -> Expr:
        loops = [loop for loop in self.pairs if loop in expr.axes]
        first, *others = (
            self.at(expr.body, {**sides, **dict(zip(loops, indices, strict=True))})
            for indices in product((0, 1), repeat=len(loops))
        )
        for other in others:
            if isinstance(expr, nodes.MaxOver):
                first = nodes.Maximum(first, other)
            else:
                first = nodes.group(Add(nodes.group(first), nodes.group(other)))
        return expr.of(first, frozenset(expr.axes).difference(loops))
