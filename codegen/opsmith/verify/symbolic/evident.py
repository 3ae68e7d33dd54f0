"""Signs that the way an expression is written makes evident, and that expanding it would hide."""

from fractions import Fraction

import sympy
from sympy import Expr

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.verify.program import Program
from opsmith.verify.symbolic import signs
from opsmith.verify.symbolic.signs import ANY, NONNEGATIVE, POSITIVE, Signs

_ASSUMED = {"positive": POSITIVE, "nonnegative": NONNEGATIVE, None: ANY}
_KEEP_SIGN = (nodes.Group, forms.Partner, fn.Expm1, fn.Log1p, fn.tanh, sympy.erf)


class EvidentSigns:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._has_infinity = any(expr.has(sympy.oo, -sympy.oo) for expr in program.definitions.values())
        self._found: dict[Expr, Signs] = {}

    def __call__(self, expr: Expr) -> Signs:
        if expr not in self._found:
            self._found[expr] = self._of(expr)
        return self._found[expr]

    def _of(self, expr: Expr) -> Signs:
        if expr.is_Rational:
            return signs.of_number(expr.p)
        if expr.is_Symbol and expr.name in self._program.truncated:
            return ANY
        if expr.is_Symbol and expr.name in self._program.params:
            return _ASSUMED[self._program.params[expr.name].assume]
        if expr is sympy.pi or isinstance(expr, nodes.Size):
            return POSITIVE
        if isinstance(expr, (sympy.exp, fn.Sigmoid, fn.Softplus)):
            return NONNEGATIVE if self._has_infinity else POSITIVE
        if isinstance(expr, (nodes.Condition, fn.Magnitude, nodes.Uniform)):
            return NONNEGATIVE
        operands = [self(operand) for operand in self._program.operands(expr)]
        if operands and (expr.is_Symbol or isinstance(expr, _KEEP_SIGN)):
            return operands[0]
        if expr.is_Add:
            return signs.of_sum(operands)
        if expr.is_Mul:
            return signs.of_product(operands)
        if expr.is_Pow and expr.exp.is_Rational:
            return signs.of_power(operands[0], Fraction(expr.exp.p, expr.exp.q))
        if isinstance(expr, forms.Reduce):
            return signs.of_reduction(operands[0])
        if isinstance(expr, nodes.Select):
            return operands[1] | operands[2]
        if isinstance(expr, (fn.Maximum, fn.Minimum)):
            choose = max if isinstance(expr, fn.Maximum) else min
            return frozenset(choose(left, right) for left in operands[0] for right in operands[1])
        return ANY
