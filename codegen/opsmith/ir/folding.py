"""Evaluates our own nodes where their operands decide them, which SymPy never does."""

from sympy import Expr, Function, S

from opsmith.ir.algebra import flat_sum
from opsmith.ir.expr import Both, Either, Equal, Less, LessEqual, Negation
from opsmith.ir.functions import FUNCTIONS, Maximum, Minimum

# The signs of `right - left` at which each comparison holds.
HOLDS_AT = {Less: frozenset([1]), LessEqual: frozenset([0, 1]), Equal: frozenset([0])}


def sign_of(number: Expr) -> int:
    return int(bool(number > 0)) - int(bool(number < 0))


def margin_of(test: Expr) -> Expr:
    """The value whose sign decides a comparison, an `Abs`, a `Max` or a `Min`."""
    return flat_sum(test.args[0], *(-other for other in test.args[1:]))


def decided(comparison: Expr, signs: frozenset[int]) -> Expr | None:
    """1 or 0, if the signs that `right - left` can have settle the comparison."""
    holds_at = HOLDS_AT[type(comparison)]
    return S(int(signs <= holds_at)) if signs <= holds_at or not signs & holds_at else None


def folded(expr: Expr) -> Expr:
    """One node, whose operands are folded already."""
    if type(expr) in HOLDS_AT and (gap := -margin_of(expr)).is_number and gap.is_comparable:
        return S(int(sign_of(gap) in HOLDS_AT[type(expr)]))
    if isinstance(expr, Negation) and expr.args[0].is_Number:
        return 1 - expr.args[0]
    if isinstance(expr, Both | Either):
        deciding = S.Zero if isinstance(expr, Both) else S.One
        open_ = [operand for operand in expr.args if operand != 1 - deciding]
        if deciding in open_ or len(open_) < 2:
            return deciding if deciding in open_ else next(iter(open_), 1 - deciding)
    if isinstance(expr, Maximum | Minimum) and expr.args[0] == expr.args[1]:
        return expr.args[0]
    if expr.func in FUNCTIONS and expr.args[0] == 0 and all(a.is_Number and a > 0 for a in expr.args[1:]):
        value = FUNCTIONS[expr.func].in_sympy(*expr.args)
        is_ours = all(part.func in FUNCTIONS for part in value.atoms(Function))
        return value if is_ours and value.is_real else expr
    if expr.func in FUNCTIONS and expr.args == (1,):
        value = FUNCTIONS[expr.func].in_sympy(S.One)
        return value if (value.is_Rational or (value / S.Pi).is_Rational) else expr
    return expr
