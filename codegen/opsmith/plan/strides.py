"""Spares the gradient of a strided window the taps that fall between its outputs.

`Sum(At(g, o, (e - k) // s) if (e - k) % s == 0 else 0, k)` tries every tap k, though only one in s counts.
Here the sum counts the outputs that cover an element instead, from the last one down. It keeps its axis, but
a specialised kernel knows that all terms after the first few are 0.
"""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Expr, S, Symbol, expand_mul

from opsmith.ir.algebra import rebuilt, size_of, ungroup
from opsmith.ir.expr import Axes, Both, Equal, Group, Less, Select, axes_of, group
from opsmith.ir.forms import At, SumOver
from opsmith.ir.functions import FloorDivide, Minimum, Remainder
from opsmith.spec.model import Variant


def is_positive_whole(stride: Expr, variant: Variant) -> bool:
    positive = {Symbol(p.name) for p in variant.params if p.assume == "positive" and not p.is_float}
    return stride in positive or bool(stride.is_Integer and stride > 0)


def with_covering_outputs(program: Variant) -> Variant:
    def counted_by_outputs(body: Expr, read: At, taps: Axes, bound: Axes, tests: set[Expr]) -> Expr:
        index = ungroup(read.index)
        if not isinstance(index, FloorDivide) or Equal(Remainder(*index.args), 0) not in tests:
            return body
        distance, stride = map(ungroup, index.args)
        own = axes_of(distance, program.scope) & taps
        if len(own) != 1 or not is_positive_whole(stride, program):
            return body
        tap = Symbol(*own)
        reach = expand_mul(distance + tap)
        if axes_of(reach, program.scope) & (taps | bound):
            return body
        outputs = size_of(read.axes)
        output = Minimum(FloorDivide(reach, stride), outputs - 1) - tap
        may_count = Both(Less(tap, outputs), Less(stride * tap, size_of(own)))
        return Select(may_count, At(body, reach - stride * group(output), tap), S.Zero)

    def rewritten(expr: Expr) -> Expr:
        expr = rebuilt(expr, rewritten)
        if not isinstance(expr, SumOver):
            return expr
        body, parts = expr.body, list(_vital_parts(expr.body, frozenset()))
        taps = frozenset(expr.axes).difference(program.pair_loops)
        tests = {part for part, bound in parts if bound.isdisjoint(axes_of(part, program.scope))}
        for part, bound in parts:
            if isinstance(part, At) and bound.isdisjoint(taps):
                changed = counted_by_outputs(body, part, taps, bound, tests)
                taps -= axes_of(part.index, program.scope) if changed is not body else frozenset()
                body = changed
        return SumOver.of(body, frozenset(expr.axes))

    return replace(
        program, forward=tuple(replace(line, expr=rewritten(line.expr)) for line in program.forward)
    )


def _vital_parts(expr: Expr, bound: Axes) -> Iterator[tuple[Expr, Axes]]:
    """The tests and the reads without which it is 0, each with the axes that the reads around it move."""
    if isinstance(expr, Select) and expr.args[2] == 0:
        yield from ((test, bound) for test in _conjuncts(expr.args[0]))
        yield from _vital_parts(expr.args[1], bound)
    elif isinstance(expr, At):
        yield expr, bound
        yield from _vital_parts(expr.body, bound.union(expr.axes))
    elif expr.is_Mul or isinstance(expr, Group):
        for factor in expr.args:
            yield from _vital_parts(factor, bound)


def _conjuncts(test: Expr) -> list[Expr]:
    return [part for side in test.args for part in _conjuncts(side)] if isinstance(test, Both) else [test]
