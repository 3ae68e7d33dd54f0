"""Holds expressions to the limits, and finds constants that are not real numbers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import sympy
from sympy import Expr, S

from opsmith.ir.expr import Group
from opsmith.ir.functions import FUNCTIONS, TypeName
from opsmith.spec import limits
from opsmith.spec.refusals import TOO_DEEP, TOO_MANY_BITS
from opsmith.spec.scalars import Unfit, check_exponent

_NOT_REAL = "this constant is not a real number"
_TOO_LARGE = "this constant is larger than the limit of a double, about 1.8e308"
_IN_FLOATS: dict[type, Callable[..., float]] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: math.prod(factors),
    sympy.Pow: math.pow,
    Group: float,
    **{node: function.in_floats for node, function in FUNCTIONS.items()},
}


@dataclass(frozen=True)
class Measure:
    """`terms` counts a shared subexpression once for each use. `value` is None unless it is a constant."""

    terms: int
    depth: int
    value: float | None


class Measurer:
    """Measures each distinct subexpression once, so that checking every node of a tree stays linear."""

    def __init__(self, known: Mapping[Expr, Measure] | None = None) -> None:
        self._known: dict[Expr, Measure] = dict(known or {})

    def copy(self) -> "Measurer":
        return Measurer(self._known)

    def define(self, name: Expr, expr: Expr) -> None:
        """Follows a constant through its name."""
        self._known[name] = Measure(1, 0, self.measure(expr).value)

    def measure(self, expr: Expr) -> Measure:
        if expr not in self._known:
            self._known[expr] = self._node(expr) if expr.args else Measure(1, 0, _leaf_value(expr))
        return self._known[expr]

    def _node(self, expr: Expr) -> Measure:
        parts = [self.measure(argument) for argument in expr.args]
        terms = 1 + sum(part.terms for part in parts)
        depth = max(part.depth for part in parts) + (not isinstance(expr, Group))
        if terms > limits.EXPRESSION_TERMS:
            raise Unfit(f"this expression grows past the limit of {limits.EXPRESSION_TERMS:,} terms")
        if depth > limits.EXPRESSION_NESTING:
            raise Unfit(TOO_DEEP)
        if expr.is_Pow:
            check_exponent(expr.exp)
        if isinstance(expr, sympy.AccumBounds):
            raise Unfit(_NOT_REAL)
        values = [part.value for part in parts if part.value is not None]
        is_constant = len(values) == len(parts) and expr.func in _IN_FLOATS
        return Measure(terms, depth, _apply(_IN_FLOATS[expr.func], values) if is_constant else None)


def _leaf_value(leaf: Expr) -> float | None:
    if leaf.is_Symbol or isinstance(leaf, TypeName):
        return None
    if leaf in (S.NaN, S.ComplexInfinity, S.ImaginaryUnit):
        raise Unfit(_NOT_REAL)
    if not leaf.is_Rational:
        return float(leaf)
    if max(abs(leaf.p), leaf.q).bit_length() > limits.CONSTANT_BITS:
        raise Unfit(TOO_MANY_BITS)
    return _apply(lambda: leaf.p / leaf.q, [])


def _apply(function: Callable[..., float], values: list[float]) -> float:
    try:
        result = function(*values)
    except OverflowError:
        raise Unfit(_TOO_LARGE) from None
    except (ValueError, ZeroDivisionError):
        raise Unfit(_NOT_REAL) from None
    if math.isnan(result):
        raise Unfit(_NOT_REAL)
    if math.isinf(result) and all(map(math.isfinite, values)):
        raise Unfit(_TOO_LARGE)
    return result
