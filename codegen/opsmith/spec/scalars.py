"""The scalar spellings, built so that SymPy keeps the author's grouping and never runs away."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import sympy
from sympy import Expr, S

from opsmith.ir.expr import Both, Either, Equal, Group, Less, LessEqual, Negation, group
from opsmith.ir.functions import (
    FUNCTIONS,
    Cast,
    Cosh,
    Digamma,
    Erfcx,
    ErfcxDerivative,
    FloorDivide,
    Maximum,
    Minimum,
    Polygamma,
    Remainder,
    Tan,
)
from opsmith.spec import limits
from opsmith.spec.refusals import TOO_MANY_BITS

# SymPy pulls whole factors out of a number's root, at a cost that grows with the root's degree.
_HIGHEST_EXACT_ROOT = 12


class Unfit(Exception):
    """An expression cannot be built. The caller knows where it stands, and makes this a `SpecError`."""


def number(text: str) -> Expr:
    """A literal, exactly as written."""
    try:
        value = Decimal(text)
    except InvalidOperation:
        value = Decimal("Infinity")
    if not value.is_finite() or max(abs(value.adjusted()), len(text)) > limits.CONSTANT_BITS:
        raise Unfit(TOO_MANY_BITS)
    return sympy.Rational(*value.as_integer_ratio())


def add(a: Expr, b: Expr) -> Expr:
    return group(a) + group(b)


def multiply(a: Expr, b: Expr) -> Expr:
    return group(a) * group(b)


def _divisor(b: Expr) -> Expr:
    if b is S.Zero:
        raise Unfit("division by zero")
    return b


def divide(a: Expr, b: Expr) -> Expr:
    return group(a) / group(_divisor(b))


def floor_divide(a: Expr, b: Expr) -> Expr:
    return FloorDivide(a, _divisor(b))


def remainder(a: Expr, b: Expr) -> Expr:
    return Remainder(a, _divisor(b))


def negate(a: Expr) -> Expr:
    return -group(a)


def check_exponent(exponent: Expr) -> None:
    if exponent.is_Rational and abs(exponent) > limits.EXPONENT:
        raise Unfit(f"a constant exponent is larger than the limit of {limits.EXPONENT:,}")


def power(base: Expr, exponent: Expr) -> Expr:
    if base is S.Exp1:
        return exp(exponent)
    check_exponent(exponent)
    has_number = any(factor.is_number for factor in sympy.Mul.make_args(base))
    if has_number and exponent.is_Rational and exponent.q > _HIGHEST_EXACT_ROOT:
        return Group(base) ** exponent
    return group(base) ** _tamed(group(exponent))


def exp(exponent: Expr) -> Expr:
    return sympy.exp(_tamed(exponent))


def _tamed(exponent: Expr) -> Expr:
    """SymPy makes a power of exp(c * log(b)), so c is held to the rules of an exponent."""
    for term in sympy.Add.make_args(exponent):
        factor, rest = term.as_coeff_Mul()
        is_awkward = factor.is_Rational and (abs(factor) > limits.EXPONENT or factor.q > _HIGHEST_EXACT_ROOT)
        if is_awkward and any(isinstance(part, sympy.log) for part in sympy.Mul.make_args(rest)):
            check_exponent(factor)
            return Group(exponent)
    return exponent


def not_equal(a: Expr, b: Expr) -> Expr:
    return Negation(Equal(a, b))


def greater(a: Expr, b: Expr) -> Expr:
    return Less(b, a)


def greater_equal(a: Expr, b: Expr) -> Expr:
    return LessEqual(b, a)


def _log(value: Expr, base: Expr = S.Exp1) -> Expr:
    return divide(sympy.log(value), sympy.log(base))


@dataclass(frozen=True)
class Builtin:
    """A function and how many arguments it takes. A scalar one with no `most` is folded over them."""

    build: Callable[..., Expr]
    fewest: int = 1
    most: int | None = 1
    usage: str = "x"


def _binary(build: Callable[[Expr, Expr], Expr]) -> Builtin:
    return Builtin(build, 2, 2, "a, b")


def _derivatives(function: Callable[[Expr], Expr], derivative: Callable[[Expr, Expr], Expr]) -> Builtin:
    def build(order: Expr, x: Expr) -> Expr:
        if not (order.is_Integer and 0 <= order <= limits.ORDER):
            raise Unfit(f"the order must be written as a whole number from 0 to {limits.ORDER}")
        return derivative(order, x) if order else function(x)

    return Builtin(build, 2, 2, "n, x")


def _variadic(step: Callable[[Expr, Expr], Expr]) -> Builtin:
    return Builtin(step, 2, None, "a, b, ...")


TRUTH_VALUES = {"True": S.One, "true": S.One, "False": S.Zero, "false": S.Zero}
CONSTANTS = {"pi": S.Pi, "E": S.Exp1, "oo": S.Infinity, **TRUTH_VALUES}
CONNECTIVES = {"And": _variadic(Both), "Or": _variadic(Either), "Not": Builtin(Negation)}
SCALARS = {
    spelling: Builtin(node, len(function.arguments), len(function.arguments), ", ".join(function.arguments))
    for node, function in FUNCTIONS.items()
    for spelling in filter(str.isidentifier, function.spellings)
} | {
    # Spellings that take more than the table's node does, or that stand for other nodes.
    "Cast": Builtin(Cast, 2, 2, "e, T"),
    "exp": Builtin(exp),
    "log": Builtin(_log, most=2),
    "Min": _variadic(Minimum),
    "Max": _variadic(Maximum),
    "Mod": _binary(remainder),
    "erfcx_derivative": _derivatives(Erfcx, ErfcxDerivative),
    "polygamma": _derivatives(Digamma, Polygamma),
    "trigamma": Builtin(lambda x: Polygamma(1, x)),
    "sqrt": Builtin(lambda x: power(x, S.Half)),
    "rsqrt": Builtin(lambda x: power(x, -S.Half)),
    "cot": Builtin(lambda x: 1 / Tan(x)),
    "sech": Builtin(lambda x: 1 / Cosh(x)),
    "sign": Builtin(lambda x: Less(S.Zero, x) - Less(x, S.Zero)),
    "Pow": _binary(power),
    "Rational": Builtin(lambda p, q=S.One: divide(p, q), most=2),
    "S": Builtin(lambda x: x),
    "Eq": _binary(Equal),
    "Ne": _binary(not_equal),
    "Lt": _binary(Less),
    "Le": _binary(LessEqual),
    "Gt": _binary(greater),
    "Ge": _binary(greater_equal),
    **CONNECTIVES,
}
TAKE_AN_ORDER = tuple(builtin.build for builtin in SCALARS.values() if builtin.usage == "n, x")
