"""Turns polynomials back into expressions of the spec language."""

from fractions import Fraction

import sympy
from sympy import Expr

from opsmith.ir import signs
from opsmith.ir.expr import Equal, Less, LessEqual, Negation, Select, group
from opsmith.ir.functions import FUNCTIONS
from opsmith.verify.symbolic.factors import Factors
from opsmith.verify.symbolic.poly import NOTHING, Atom, Kind, Monomial, Poly, Rational, rank

LARGEST_PLAIN_FACTOR = 100


def expression(poly: Poly) -> Expr:
    return sympy.Add(*(_term(monomial, factor) for monomial, factor in poly.terms.items()))


def factored_expression(factors: Factors) -> Expr:
    number, parts = factors.number, []
    for part, power in factors.parts:
        is_plain = max(abs(c.numerator) for c in part.terms.values()) <= LARGEST_PLAIN_FACTOR
        scale = Fraction(1) if is_plain else _leading(part)
        number *= scale**power
        parts.append(group(expression(part.scaled(1 / scale))) ** power)
    return sympy.Mul(_term(factors.monomial, number), *parts)


def condition(poly: Poly, accepted: signs.Signs) -> Expr:
    """The condition that the polynomial has one of these signs."""
    poly = poly.scaled(1 / abs(_leading(poly)))
    left = expression(Poly({m: factor for m, factor in poly.terms.items() if m and factor > 0}))
    right = left - expression(poly)
    return {
        signs.NEGATIVE: Less(left, right),
        signs.NONPOSITIVE: LessEqual(left, right),
        signs.ZERO: Equal(left, right),
        signs.NONZERO: Negation(Equal(left, right)),
        signs.NONNEGATIVE: LessEqual(right, left),
        signs.POSITIVE: Less(right, left),
    }[accepted]


def _leading(poly: Poly) -> Fraction:
    return Fraction(poly.terms[max(poly.terms, key=rank)])


def _term(monomial: Monomial, factor: Rational) -> Expr:
    exponent = Poly.total(atom.argument.scaled(power) for atom, power in monomial if atom.kind is Kind.EXP)
    powers = [_atom(atom) ** sympy.Rational(power) for atom, power in monomial if atom.kind is not Kind.EXP]
    return sympy.Mul(sympy.Rational(factor), *powers, sympy.exp(expression(exponent)))


def _atom(atom: Atom) -> Expr:
    argument = expression(atom.argument)
    match atom.kind:
        case Kind.VARIABLE:
            return atom.label
        case Kind.OPAQUE:
            (marker,) = (inner for inner in atom.argument.atoms if inner.is_marker)
            parts = atom.argument.by_power(marker)
            (function,) = (node for node in FUNCTIONS if f"<{node.__name__}>" == str(marker.label))
            return function(
                *(expression(parts.get(i, NOTHING)) for i in range(len(FUNCTIONS[function].arguments)))
            )
        case Kind.INFINITY:
            return sympy.oo
        case Kind.BASE:
            return group(argument)
        case Kind.PARITY:
            return sympy.Integer(-1) ** argument
        case Kind.INDICATOR:
            return Select(condition(atom.argument, atom.accepted), 1, 0)
    return atom.kind.value.of(argument, atom.bound) if atom.bound else atom.kind.value(argument)
