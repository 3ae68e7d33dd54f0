"""`floor(a / b)` of integers, which is also how SymPy writes `a // b`, is computed in integers."""

from collections.abc import Callable

from sympy import Add, Expr, Mul, S, lcm

from opsmith.ir.algebra import is_reciprocal, product, rebuilt, summands, ungroup
from opsmith.ir.functions import Ceiling, Floor, FloorDivide

# A larger constant is a decimal fraction, and a product with its digits could overflow.
_LARGEST_FACTOR = 2**24


def with_integer_division(expr: Expr, is_integer: Callable[[Expr], bool]) -> Expr:
    if not expr.has(Floor, Ceiling):
        return expr
    expr = rebuilt(expr, lambda operand: with_integer_division(operand, is_integer))
    if not isinstance(expr, Floor | Ceiling):
        return expr
    sign, terms = 1 if isinstance(expr, Floor) else -1, summands(expr.args[0])
    coefficients = [term.as_coeff_Mul()[0] for term in terms]
    if not all(c.is_Rational and max(abs(c.p), c.q) <= _LARGEST_FACTOR for c in coefficients):
        return expr
    powers = {1 / factor for term in terms for factor in Mul.make_args(term) if is_reciprocal(factor)}
    divisor = product(lcm([S(c.q) for c in coefficients]), *powers)
    dividend = Add(*(product(S(sign), term, divisor) for term in terms))
    if divisor == 1 or not (is_integer(dividend) and is_integer(divisor)):
        return expr
    return sign * FloorDivide(ungroup(dividend), ungroup(divisor))
