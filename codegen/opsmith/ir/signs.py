"""Sets of possible signs, and their arithmetic."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import product

from sympy import Dummy, Expr, S

from opsmith.ir import expr as node
from opsmith.ir.folding import sign_of
from opsmith.ir.forms import SUM, CumSum, Form, Monoid, Read, Recurrence, Reduce, Scatter
from opsmith.ir.functions import FUNCTIONS, Cast, Saturate, StopGradient

Signs = frozenset[int]

NEGATIVE: Signs = frozenset([-1])
ZERO: Signs = frozenset([0])
POSITIVE: Signs = frozenset([1])
NONNEGATIVE = ZERO | POSITIVE
NONPOSITIVE = ZERO | NEGATIVE
NONZERO = NEGATIVE | POSITIVE
ANY = NONZERO | ZERO
ASSUMED = {"positive": POSITIVE, "nonnegative": NONNEGATIVE, None: ANY}


def of_number(number: int | Fraction) -> Signs:
    return POSITIVE if number > 0 else NEGATIVE if number < 0 else ZERO


def of_product(factors: Iterable[Signs]) -> Signs:
    result = POSITIVE
    for factor in factors:
        result = frozenset(left * right for left in result for right in factor)
    return result


def of_sum(terms: Iterable[Signs]) -> Signs:
    listed = list(terms)
    signs = ZERO.union(*listed)
    return ANY if signs >= NONZERO else signs if all(0 in term for term in listed) else signs - ZERO


def of_power(base: Signs, exponent: int | Fraction) -> Signs:
    """For a fractional exponent, the signs where the power is real."""
    if exponent.denominator == 1 and exponent % 2:
        return base
    return frozenset(map(abs, base))


def of_reduction(monoid: Monoid, body: Signs) -> Signs:
    return body | of_node(monoid.combine(Dummy(), Dummy()), lambda _: body)


def of_node(expr: Expr, of_operand: Callable[[Expr], Signs]) -> Signs:
    """The signs that a node's form allows, for finite operands. These are looked at only if they matter."""
    if expr.is_Atom:
        return frozenset([sign_of(expr)]) if expr.is_comparable else ANY
    if isinstance(expr, node.Size):
        return POSITIVE
    if isinstance(expr, node.Condition | node.Uniform):
        return NONNEGATIVE
    if isinstance(expr, node.Select):
        return of_operand(expr.args[1]) | of_operand(expr.args[2])
    if isinstance(expr, Read):
        return of_operand(expr.body) | ZERO
    if isinstance(expr, Reduce):
        return of_reduction(expr.monoid, of_operand(expr.body))
    if isinstance(expr, Scatter):
        return of_reduction(SUM, of_operand(expr.body)) | ZERO
    if isinstance(expr, CumSum) or (isinstance(expr, Recurrence) and -1 not in of_operand(expr.factor)):
        return of_reduction(SUM, of_operand(expr.body))
    if isinstance(expr, Form):
        return ANY
    if isinstance(expr, StopGradient):
        return of_operand(expr.args[0])
    if isinstance(expr, Cast) and expr.args[1].name == "float8_e8m0fnu":
        return POSITIVE
    if isinstance(expr, Cast | Saturate):
        return of_operand(expr.args[0]) | ZERO
    operands = map(of_operand, expr.args)
    if expr.is_Add or isinstance(expr, node.Group):
        return of_sum(operands)
    if expr.is_Mul:
        return of_product(operands)
    if expr.is_Pow and expr.exp.is_Rational:
        signs = of_power(next(operands), Fraction(expr.exp.p, expr.exp.q))
        return signs - ZERO if expr.exp < 0 else signs
    if expr.is_Pow:
        return POSITIVE if next(operands) == POSITIVE else ANY
    function = FUNCTIONS[expr.func]
    if function.pieces:
        return frozenset(int(function.in_floats(*signs)) for signs in product(*operands))
    if function.is_increasing and function.in_sympy(S.Zero) == 0:
        return next(operands)
    return POSITIVE if function.is_positive else NONNEGATIVE if function.is_nonnegative else ANY
