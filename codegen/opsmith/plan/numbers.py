"""Which expressions are computed in integers, and the nodes that lead from one kind of number to another."""

from collections.abc import Mapping

from sympy import Add, Expr, Function, Mul, S

from opsmith.dtypes import ELEMENT_TYPES, ElementType
from opsmith.ir import expr as nodes
from opsmith.ir.functions import JUMPING, KINKED, Saturate
from opsmith.plan.model import Number
from opsmith.plan.places import Share
from opsmith.plan.tables import CountAbove, Step, TableRead

# Whole numbers up to this are exact in a float.
FLOAT_INTEGERS = 2**24
_, _LARGEST_INTEGER = ELEMENT_TYPES["int64"].limits


class AsReal(Function):
    """An integer, from here on in floating point."""


class Epsilon(Function):
    """`Epsilon(e)`: one or two units in the last place of `e`, in the kernel's arithmetic."""

    spelling = "Epsilon"


def stored_as(expr: Expr, element_type: ElementType) -> Expr:
    """What a tensor of a type that is no float holds, once `expr` is assigned to it."""
    if element_type.kind != "bool":
        return Saturate(expr, *element_type.limits)
    return expr if isinstance(expr, nodes.Condition) else nodes.Negation(nodes.Equal(expr, S.Zero))


def as_index(expr: Expr, numbers: Mapping[str, Number]) -> Expr:
    number = number_of(expr, numbers)
    if number is Number.TRUTH:
        return nodes.Select(expr, S.One, S.Zero)
    return expr if number is Number.INTEGER else Saturate(expr, *ELEMENT_TYPES["int64"].limits)


def number_of(expr: Expr, numbers: Mapping[str, Number]) -> Number:
    if expr.is_Symbol:
        return numbers[expr.name]
    if isinstance(expr, nodes.Condition):
        return Number.TRUTH
    if isinstance(expr, Saturate | CountAbove | Share):
        return Number.INTEGER
    if isinstance(expr, TableRead):
        return numbers[expr.table.name]
    if expr.is_Integer:
        is_integer = -_LARGEST_INTEGER - 1 <= expr <= _LARGEST_INTEGER
    elif expr.is_Pow:
        is_integer = expr.exp.is_Integer and expr.exp > 0 and is_whole(expr.base, numbers=numbers)
    elif isinstance(expr, nodes.Select):
        is_integer = is_whole(*expr.args[1:], numbers=numbers)
    else:
        keeps_integers = expr.func in (Add, Mul, nodes.Group, Step, *KINKED, *JUMPING)
        is_integer = keeps_integers and is_whole(*expr.args, numbers=numbers)
    return Number.INTEGER if is_integer else Number.REAL


def is_whole(*exprs: Expr, numbers: Mapping[str, Number]) -> bool:
    return all(number_of(expr, numbers) is not Number.REAL for expr in exprs)
