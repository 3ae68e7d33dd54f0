"""To and from ordinary SymPy, for callers who bring or want SymPy expressions."""

import sympy
from sympy import Basic, Expr
from sympy.logic.boolalg import Boolean
from sympy.printing.str import StrPrinter

from opsmith.errors import SpecError
from opsmith.ir.expr import AxisNode, Both, Condition, Either, Equal, Group, Less, LessEqual, Negation, Select
from opsmith.ir.functions import FUNCTIONS

_VALUES = {node: function.in_sympy for node, function in FUNCTIONS.items()}
_VALUES |= {Group: lambda x: x, sympy.Add: sympy.Add, sympy.Mul: sympy.Mul, sympy.Pow: sympy.Pow}
_RELATIONS = {Less: sympy.Lt, LessEqual: sympy.Le, Equal: sympy.Eq}
_CONNECTIVES = {Both: sympy.And, Either: sympy.Or, Negation: sympy.Not}


def to_sympy(expr: Expr) -> Expr:
    """The nodes that name axes, such as `Sum` and `Size`, become undefined functions of those names."""
    if isinstance(expr, Condition):
        return sympy.Piecewise((1, _to_boolean(expr)), (0, True))
    if isinstance(expr, Select):
        condition, chosen, otherwise = expr.args
        return sympy.Piecewise((to_sympy(chosen), _to_boolean(condition)), (to_sympy(otherwise), True))
    if not expr.args:
        return expr
    if isinstance(expr, AxisNode):
        return sympy.Function(expr.spelling)(*map(to_sympy, expr.as_written))
    return _VALUES[expr.func](*map(to_sympy, expr.args))


def _to_boolean(expr: Expr) -> Boolean:
    if expr.func in _RELATIONS:
        return _RELATIONS[expr.func](*map(to_sympy, expr.args))
    if expr.func in _CONNECTIVES:
        return _CONNECTIVES[expr.func](*map(_to_boolean, expr.args))
    return sympy.Ne(to_sympy(expr), 0)


class _SpecPrinter(StrPrinter):
    def _print_Float(self, expr: Expr) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: Expr) -> str:
        return "exp(1)"

    def _print_ITE(self, expr: Basic) -> str:
        return str(self._print(expr.to_nnf()))


def from_sympy(expr: Basic | float) -> str:
    """The text of an expression in the spec language. Symbols go by name, whatever their assumptions."""
    if not isinstance(expr, Basic | int | float):
        raise SpecError(f"expected a SymPy expression, but found `{type(expr).__name__}`")
    return str(_SpecPrinter().doprint(expr))
