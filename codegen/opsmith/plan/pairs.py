"""Writes out the axes of size 2, so that a partner is just another name."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

from sympy import Expr, Integer, Symbol

from opsmith.ir.expr import Condition, Group, Size, group
from opsmith.ir.folding import folded
from opsmith.ir.forms import Read, Reduce
from opsmith.spec.model import Statement, Variant

Sides = Mapping[str, int]


def components(variant: Variant, name: str, axes: Collection[str]) -> Iterator[tuple[str, Sides]]:
    """The names that `name` turns into, each with its index along every pair loop in `axes`."""
    loops = [loop for loop in variant.pair_loops if loop in axes]
    for indices in product((0, 1), repeat=len(loops)):
        yield name + "".join(f"[{index}]" for index in indices), dict(zip(loops, indices, strict=True))


def unrolled(variant: Variant, statements: Sequence[Statement]) -> Sequence[Statement]:
    """Statements free of pair loops and `Partner`, with names such as `x[0]` and `x[1]`."""
    pairs = variant.pair_loops
    scope = variant.scope | {statement.name: statement.axes for statement in statements}

    def at(expr: Expr, sides: Sides) -> Expr:
        if expr.is_Symbol:
            if expr.name in pairs:
                return Integer(sides[expr.name])
            return Symbol(expr.name + "".join(f"[{sides[n]}]" for n in pairs if n in scope[expr.name]))
        if isinstance(expr, Size):
            return Integer(2) if expr.axes[0] in pairs else expr
        if isinstance(expr, Read):
            (loop,) = expr.axes
            return group(at(expr.body, {**sides, loop: int(at(expr.index, {loop: 0, **sides}))}))
        if isinstance(expr, Reduce):
            parts = (at(expr.body, {**sides, **own}) for _, own in components(variant, "", expr.axes))
            body = reduce(lambda a, b: group(expr.monoid.combine(a, b)), parts)
            return expr.of(body, frozenset(expr.axes).difference(pairs))
        if not expr.args:
            return expr
        operands = [at(operand, sides) for operand in expr.args]
        if isinstance(expr, Condition) and all(operand.is_Rational for operand in operands):
            return folded(expr.func(*operands))
        return group(operands[0]) if isinstance(expr, Group) else expr.func(*operands)

    if not pairs:
        return statements
    return [
        replace(statement, name=name, expr=at(statement.expr, sides), axes=statement.axes - {*pairs})
        for statement in statements
        for name, sides in components(variant, statement.name, statement.axes)
    ]
