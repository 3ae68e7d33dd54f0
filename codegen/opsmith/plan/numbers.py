"""Which expressions are whole numbers or truth values. Indices past 2**24 would not survive a float."""

from collections.abc import Mapping

from sympy import Add, Expr, Mul

from opsmith.plan.model import Number
from opsmith.spec import expr as nodes

# A larger literal is taken for a real number, lest a product with it overflow.
_LARGEST_INTEGER = 2**40


def number_of(expr: Expr, numbers: Mapping[str, Number]) -> Number:
    if expr.is_Symbol:
        return numbers[expr.name]
    if isinstance(expr, nodes.Condition):
        return Number.TRUTH
    if expr.is_Integer:
        return Number.INTEGER if abs(expr) <= _LARGEST_INTEGER else Number.REAL
    if isinstance(expr, Add | Mul | nodes.Group) and is_whole(*expr.args, numbers=numbers):
        return Number.INTEGER
    return Number.REAL


def is_whole(*exprs: Expr, numbers: Mapping[str, Number]) -> bool:
    return all(number_of(expr, numbers) is not Number.REAL for expr in exprs)
