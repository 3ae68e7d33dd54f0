"""The value of an axis's size, where that is an expression of params and of other sizes."""

import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from math import prod
from typing import Any

import sympy
from sympy import Expr

from opsmith.ir import expr as nodes
from opsmith.ir import functions as fn

_OPERATIONS: dict[type, Callable[..., Any]] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: prod(factors),
    sympy.Pow: operator.pow,
    nodes.Group: operator.pos,
    nodes.Less: operator.lt,
    nodes.LessEqual: operator.le,
    nodes.Equal: operator.eq,
    nodes.Both: lambda *sides: all(sides),
    nodes.Either: lambda *sides: any(sides),
    nodes.Negation: operator.not_,
    fn.FloorDivide: operator.floordiv,
    fn.Remainder: operator.mod,
    fn.Minimum: min,
    fn.Maximum: max,
    fn.Magnitude: abs,
}


def size_value(
    expr: Expr, sizes: Mapping[str, int], values: Mapping[str, tuple[Fraction, ...]]
) -> int | None:
    """None if it divides by 0, or leaves a fraction."""

    def value(node: Expr) -> Fraction:
        if node.is_Rational:
            return Fraction(node.p, node.q)
        if node.is_Symbol:
            return values[node.name][0]
        if isinstance(node, nodes.Size):
            return Fraction(prod(sizes[axis] for axis in node.axes))
        if isinstance(node, nodes.Select):
            return value(node.args[1 if value(node.args[0]) else 2])
        return Fraction(_OPERATIONS[node.func](*map(value, node.args)))

    try:
        size = value(expr)
    except ZeroDivisionError:
        return None
    return size.numerator if size.denominator == 1 else None
