"""Turns polynomials back into expressions of the spec language."""

import sympy
from sympy import Expr

from opsmith.spec.expr import Equal, Less, LessEqual, MaxOver, Negation, Select, SumOver, group
from opsmith.verify.symbolic import signs
from opsmith.verify.symbolic.factors import Factors
from opsmith.verify.symbolic.poly import Atom, Kind, Poly, Rational

_FUNCTIONS = {Kind.LOG: sympy.log, Kind.ERF: sympy.erf, Kind.SIN: sympy.sin, Kind.COS: sympy.cos}


def expression(poly: Poly) -> Expr:
    return sympy.Add(
        *(
            sympy.Mul(sympy.Rational(factor), *(_power(atom, power) for atom, power in monomial))
            for monomial, factor in poly.terms.items()
        )
    )


def factored_expression(factors: Factors) -> Expr:
    return sympy.Mul(
        sympy.Rational(factors.number),
        *(_power(atom, power) for atom, power in factors.monomial),
        *(group(expression(part)) ** power for part, power in factors.parts),
    )


def condition(poly: Poly, accepted: signs.Signs) -> Expr:
    """The condition that the polynomial has one of these signs."""
    left = expression(Poly({m: factor for m, factor in poly.terms.items() if factor > 0}))
    right = expression(Poly({m: -factor for m, factor in poly.terms.items() if factor < 0}))
    return {
        signs.NEGATIVE: Less(left, right),
        signs.NONPOSITIVE: LessEqual(left, right),
        signs.ZERO: Equal(left, right),
        signs.NONZERO: Negation(Equal(left, right)),
        signs.NONNEGATIVE: LessEqual(right, left),
        signs.POSITIVE: Less(right, left),
    }[accepted]


def _power(atom: Atom, power: Rational) -> Expr:
    if atom.kind is Kind.EXP:
        return sympy.exp(expression(atom.argument.scaled(power)))
    return _atom(atom) ** sympy.Rational(power)


def _atom(atom: Atom) -> Expr:
    argument = expression(atom.argument)
    match atom.kind:
        case Kind.VARIABLE:
            return atom.label
        case Kind.INFINITY:
            return sympy.oo
        case Kind.BASE:
            return group(argument)
        case Kind.PARITY:
            return sympy.Integer(-1) ** argument
        case Kind.INDICATOR:
            return Select(condition(atom.argument, atom.accepted), 1, 0)
        case Kind.SUM:
            return SumOver.of(argument, atom.bound)
        case Kind.MAX:
            return MaxOver.of(argument, atom.bound)
    return _FUNCTIONS[atom.kind](argument)
