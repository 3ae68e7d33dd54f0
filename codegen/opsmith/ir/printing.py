"""Expressions as text in the spec's own syntax."""

import sys
from collections.abc import Sequence
from decimal import Context, Decimal
from enum import IntEnum

import sympy
from sympy import Expr, S

from opsmith.ir.algebra import is_negative, is_reciprocal
from opsmith.ir.expr import Both, Either, Equal, Group, Less, LessEqual, Negation, Select, Size
from opsmith.ir.forms import ArgTop, SumOver
from opsmith.ir.functions import FUNCTIONS, FloorDivide


class _Binding(IntEnum):
    """How tightly a piece of text holds together."""

    COMPARISON = 0
    EITHER = 1
    BOTH = 2
    SUM = 3
    PRODUCT = 4
    POWER = 5
    ATOM = 6


_RELATIONS = {Less: ("<", ">"), LessEqual: ("<=", ">="), Equal: ("==", "==")}
_CONNECTIVES = {Both: (" & ", _Binding.BOTH), Either: (" | ", _Binding.EITHER)}
_LARGEST_PLAIN_DIVISOR = 64


def to_text(expr: Expr) -> str:
    """Text that parses back to the same value. A sum over the sizes of its axes shows as a `Mean`."""
    return _print(expr)[0]


def _operand(expr: Expr, needed: _Binding) -> str:
    text, binding = _print(expr)
    return text if binding >= needed else f"({text})"


def _print(expr: Expr) -> tuple[str, _Binding]:
    if isinstance(expr, Group):
        return _print(expr.args[0])
    if expr.is_Add:
        return _sum(expr), _Binding.SUM
    if expr.is_Mul or is_reciprocal(expr) or (expr.is_Number and expr.is_extended_negative):
        return _product(expr), _Binding.PRODUCT
    if expr.is_Rational:
        text = _decimal(expr)
        return (text, _Binding.ATOM) if text else (" / ".join(map(to_text, _parts(expr))), _Binding.PRODUCT)
    if expr.is_Pow and expr.exp is not S.Half:
        return f"{_operand(expr.base, _Binding.ATOM)}**{_operand(expr.exp, _Binding.ATOM)}", _Binding.POWER
    if isinstance(expr, FloorDivide):
        dividend, divisor = _operand(expr.args[0], _Binding.PRODUCT), _operand(expr.args[1], _Binding.POWER)
        return f"{dividend} // {divisor}", _Binding.PRODUCT
    if isinstance(expr, Negation):
        if isinstance(expr.args[0], Equal):
            return _relation(expr.args[0], ("!=", "!=")), _Binding.COMPARISON
        return "~" + _truth(expr.args[0], _Binding.ATOM), _Binding.PRODUCT
    if expr.func in _RELATIONS:
        return _relation(expr, _RELATIONS[expr.func]), _Binding.COMPARISON
    if expr.func in _CONNECTIVES:
        sign, binding = _CONNECTIVES[expr.func]
        return sign.join(_truth(side, _Binding.SUM) for side in expr.args), binding
    return _atom(expr), _Binding.ATOM


def _atom(expr: Expr) -> str:
    if expr is S.Exp1:
        return "exp(1)"
    if isinstance(expr, sympy.Tuple):
        return _call("", expr.args)
    if not expr.args:
        return str(expr.name if expr.is_Symbol else expr)
    if expr.is_Pow:
        return _call("sqrt", [expr.base])
    if isinstance(expr, Select):
        branches = []
        while isinstance(expr, Select):
            condition, chosen, expr = expr.args
            branches.append(f"({to_text(chosen)}, {to_text(condition)})")
        return f"Piecewise({', '.join(branches)}, ({to_text(expr)}, True))"
    return _call(*as_call(expr))


def as_call(expr: Expr) -> tuple[str, Sequence[Expr]]:
    """The name and the arguments by which a spec would call for a node."""
    if isinstance(expr, ArgTop) and expr.rank == 0:
        body, axes = expr.body, expr.args[2:]
        is_least = body.is_Mul and body.as_coeff_Mul()[0] == -1
        return ("ArgMin", (-body, *axes)) if is_least else ("ArgMax", (body, *axes))
    name = FUNCTIONS[expr.func].spellings[0] if expr.func in FUNCTIONS else expr.spelling
    return name, getattr(expr, "as_written", expr.args)


def _call(name: str, arguments: Sequence[Expr]) -> str:
    return f"{name}({', '.join(map(to_text, arguments))})"


def _truth(expr: Expr, needed: _Binding) -> str:
    return str(not expr.is_zero) if expr.is_Number else _operand(expr, needed)


def _relation(expr: Expr, signs: tuple[str, str]) -> str:
    left, right = expr.args
    if left.is_Number and not right.is_Number and signs[0] != signs[1]:
        return f"{_operand(right, _Binding.SUM)} {signs[1]} {_operand(left, _Binding.SUM)}"
    return f"{_operand(left, _Binding.SUM)} {signs[0]} {_operand(right, _Binding.SUM)}"


def _sum(expr: Expr) -> str:
    # Sums are read from the left, so a group that comes first needs no parentheses.
    first, *rest = sorted(
        expr.args, key=lambda term: (is_negative(term), term.func is not Group, term.is_Number)
    )
    text = _operand(first, _Binding.SUM)
    for term in rest:
        sign, size = (" - ", _negated(term)) if is_negative(term) else (" + ", term)
        text += sign + _operand(size, _Binding.PRODUCT)
    return text


def _negated(term: Expr) -> Expr:
    factor, rest = term.as_coeff_Mul()
    if factor is S.NegativeOne or rest is S.One:
        return -factor if rest is S.One else rest
    return sympy.Mul(-factor, *sympy.Mul.make_args(rest), evaluate=False)


def _product(expr: Expr) -> str:
    coefficient, rest = expr.as_coeff_Mul()
    size = abs(coefficient)
    as_fraction = size.is_Rational and (size.q <= _LARGEST_PLAIN_DIVISOR or not _decimal(size))
    if as_fraction and rest is S.One and _decimal(size):
        as_fraction = False
    above, below = ([part] for part in _parts(size)) if as_fraction else ([size], [])
    for factor in sorted(sympy.Mul.make_args(rest), key=lambda factor: bool(factor.as_base_exp()[0].args)):
        if is_reciprocal(factor):
            below.append(
                factor.base if factor.exp == -1 else sympy.Pow(factor.base, -factor.exp, evaluate=False)
            )
        else:
            above.append(factor)
    top = [_mean_or_factor(factor, below) for factor in above if factor is not S.One]
    bottom = [_operand(factor, _Binding.POWER) for factor in below if factor is not S.One]
    text = "-" * is_negative(expr) + (" * ".join(top) or "1")
    if not bottom:
        return text
    return f"{text} / {bottom[0]}" if len(bottom) == 1 else f"{text} / ({' * '.join(bottom)})"


def _mean_or_factor(factor: Expr, divisors: list[Expr]) -> str:
    """A factor's text. A sum takes the sizes of its axes out of `divisors` if they are all there."""
    sizes = [Size(axis) for axis in factor.args[1:]] if isinstance(factor, SumOver) else []
    if not sizes or any(size not in divisors for size in sizes):
        return _operand(factor, _Binding.POWER)
    for size in sizes:
        divisors.remove(size)
    return _call("Mean", factor.args)


def _parts(fraction: Expr) -> tuple[Expr, Expr]:
    """Its numerator and denominator, scaled so that neither is too large for a spec."""
    excess = Decimal(max(fraction.p, fraction.q)).adjusted() + 1 - sys.float_info.max_10_exp
    scale = S(10) ** max(excess, 0)
    return fraction.p / scale, fraction.q / scale


def _decimal(number: Expr) -> str:
    """A rational's exact decimal form, or nothing if it has none."""
    if pow(10, number.q.bit_length(), number.q):
        return ""
    context = Context(prec=number.p.bit_length() + number.q.bit_length() + 1)
    value = context.divide(number.p, number.q).normalize(context)
    return format(value, "f" if -5 < value.adjusted() < 16 else "e").replace("e+", "e")
