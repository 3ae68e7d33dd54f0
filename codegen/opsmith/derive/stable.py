"""Puts the forward into forms that neither overflow nor cancel, such as `1/(1 + exp(-x))` into a sigmoid."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import permutations

from sympy import Add, Expr, Mul, S, exp, log

from opsmith.ir.algebra import map_operands, product, quotient, ungroup
from opsmith.ir.functions import Expm1, Log1p, Sigmoid, Softplus, tanh
from opsmith.spec.model import Statement


def in_stable_forms(statements: Iterable[Statement], opaque: Collection[str]) -> tuple[Statement, ...]:
    """A form may span several lines, but not through an `opaque` name."""
    forms = _StableForms()
    stable = []
    for statement in statements:
        expr = forms.of(statement.expr)
        if expr != statement.expr:
            statement = replace(statement, expr=ungroup(expr))
        if statement.name not in opaque:
            forms.definitions[statement.name] = forms.meaning(expr)
        stable.append(statement)
    return tuple(stable)


class _StableForms:
    def __init__(self) -> None:
        self.definitions: dict[str, Expr] = {}

    def meaning(self, expr: Expr) -> Expr:
        expr = ungroup(expr)
        return self.definitions.get(expr.name, expr) if expr.is_Symbol else expr

    def of(self, expr: Expr) -> Expr:
        expr = map_operands(expr, self.of)
        if expr.is_Add:
            return self._sum(expr)
        if expr.is_Mul:
            return self._product(expr)
        if expr.is_Pow and expr.exp.is_negative and (power := self._one_plus_exp(expr.base)) is not None:
            return Sigmoid(-power) ** -expr.exp
        if isinstance(expr, log):
            return self._logarithm(expr)
        if isinstance(expr, Log1p) and isinstance(inner := self.meaning(expr.args[0]), exp):
            return Softplus(inner.args[0])
        return expr

    def _beyond_one(self, expr: Expr) -> Expr | None:
        """u, if the expression is 1 + u."""
        terms = Add.make_args(self.meaning(expr))
        return Add(*terms[1:]) if len(terms) > 1 and terms[0] is S.One else None

    def _one_plus_exp(self, expr: Expr) -> Expr | None:
        rest = self._beyond_one(expr)
        inner = None if rest is None else self.meaning(rest)
        return inner.args[0] if isinstance(inner, exp) else None

    def _logarithm(self, expr: Expr) -> Expr:
        if isinstance(inner := self.meaning(expr.args[0]), Sigmoid):
            return -Softplus(-inner.args[0])
        rest = self._beyond_one(inner)
        return expr if rest is None else self.of(Log1p(ungroup(rest)))

    def _sum(self, expr: Expr) -> Expr:
        """Rewrites `a + a*f` and `a - a*f`, where f comes close to -1 or 1."""
        if len(expr.args) != 2:
            return expr
        for scale, scaled in permutations(expr.args):
            sign, factor = quotient(scaled, scale).as_coeff_Mul()
            if abs(sign) != 1 or factor not in Mul.make_args(scaled):
                continue
            function = self.meaning(factor)
            if isinstance(function, tanh):
                return product(2 * scale, Sigmoid(product(2 * sign, function.args[0])))
            if sign == -1 and isinstance(function, exp):
                return product(-scale, Expm1(function.args[0]))
            if sign == -1 and isinstance(function, Sigmoid):
                return product(scale, Sigmoid(-function.args[0]))
        return expr

    def _product(self, expr: Expr) -> Expr:
        """Folds the numerator of `exp(u) / (1 + exp(u))` and its like, which would give inf * 0."""
        for numerator, denominator in permutations(expr.args, 2):
            growing, sigmoid = self.meaning(numerator), self.meaning(denominator)
            if not isinstance(growing, exp | Expm1):
                continue
            power = growing.args[0]
            rest = Mul(*(factor for factor in expr.args if factor not in (numerator, denominator)))
            if sigmoid == Sigmoid(-power):
                return rest * (Sigmoid(power) if isinstance(growing, exp) else tanh(product(S.Half, power)))
            if sigmoid == Sigmoid(-power) ** 2 and isinstance(growing, exp):
                return rest * Sigmoid(power) * Sigmoid(-power)
        return expr
