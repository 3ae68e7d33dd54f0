"""Writes out the axes of size 2, so that a partner is just another name."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

from sympy import Expr, Integer, Symbol

from opsmith.ir.expr import Condition, Group, Size, group
from opsmith.ir.folding import folded
from opsmith.ir.forms import At, Form, Partner, Reduce
from opsmith.spec.model import Statement, Variant

Sides = Mapping[str, int]


def pairs_of(variant: Variant, statements: Sequence[Statement]) -> tuple[str, ...]:
    """The axes of size 2 that can be written out. One that is scanned, sorted or indexed stays a loop."""
    forms = (form for line in statements for form in line.expr.atoms(Form))
    walked = {loop for form in forms if not isinstance(form, Reduce | Partner) for loop in form.axes}
    return tuple(loop for loop in variant.pair_loops if loop not in walked)


def components(pairs: Sequence[str], name: str, axes: Collection[str]) -> Iterator[tuple[str, Sides]]:
    """The names that `name` turns into, each with its index along every pair loop in `axes`."""
    loops = [loop for loop in pairs if loop in axes]
    for indices in product((0, 1), repeat=len(loops)):
        yield name + "".join(f"[{index}]" for index in indices), dict(zip(loops, indices, strict=True))


def unrolled(variant: Variant, pairs: Sequence[str], statements: Sequence[Statement]) -> Sequence[Statement]:
    """Statements free of these pair loops and of `Partner`, with names such as `x[0]` and `x[1]`."""
    scope = variant.scope | {statement.name: statement.axes for statement in statements}

    def at(expr: Expr, sides: Sides) -> Expr:
        if expr.is_Symbol:
            if expr.name in pairs:
                return Integer(sides[expr.name])
            return Symbol(expr.name + "".join(f"[{sides[n]}]" for n in pairs if n in scope[expr.name]))
        if isinstance(expr, Size):
            return Integer(2) if expr.axes[0] in pairs else expr
        if isinstance(expr, Partner):
            (loop,) = expr.axes
            if loop not in pairs:
                return At(at(expr.body, sides), expr.index, Symbol(loop))
            return group(at(expr.body, {**sides, loop: 1 - sides.get(loop, 0)}))
        if isinstance(expr, Reduce):
            parts = (at(expr.body, {**sides, **own}) for _, own in components(pairs, "", expr.axes))
            body = reduce(lambda a, b: group(expr.monoid.combine(a, b)), parts)
            return expr.of(body, frozenset(expr.axes).difference(pairs))
        if not expr.args:
            return expr
        operands = [at(operand, sides) for operand in expr.args]
        if isinstance(expr, Condition) and all(operand.is_Rational for operand in operands):
            return folded(expr.func(*operands))
        return group(operands[0]) if isinstance(expr, Group) else expr.func(*operands)

    if not variant.pair_loops:
        return statements
    return [
        replace(statement, name=name, expr=at(statement.expr, sides), axes=statement.axes - {*pairs})
        for statement in statements
        for name, sides in components(pairs, statement.name, statement.axes)
    ]
