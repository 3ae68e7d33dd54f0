"""Polynomials with rational coefficients and rational exponents, over atoms that stand for real values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from functools import cached_property
from math import gcd, lcm

import sympy
from sympy import Expr

from opsmith.ir.expr import Axes
from opsmith.ir.forms import MaxOver, ProdOver, SumOver
from opsmith.ir.functions import Atan, Erfinv, Floor
from opsmith.ir.signs import ANY, Signs
from opsmith.verify.budget import OutOfSteps, spend

Rational = int | Fraction
HALF = Fraction(1, 2)
MAX_EXPANDED_POWER = 2000
MAX_CONJUGATE_TERMS = 4


class Kind(Enum):
    """One that stands for a node of the language has that as its value."""

    VARIABLE = "variable"
    INFINITY = "infinity"
    BASE = "base"  # Its argument, kept whole as a denominator or under a root.
    EXP = sympy.exp
    LOG = sympy.log
    ERF = sympy.erf
    ERFINV = Erfinv
    ATAN = Atan
    FLOOR = Floor
    SIN = sympy.sin
    COS = sympy.cos
    PARITY = "parity"  # (-1) ** argument.
    INDICATOR = "indicator"  # 1 where the argument's sign is in `accepted`, else 0.
    OPAQUE = "opaque"  # A function of which nothing is known but its name and its arguments.
    ELEMENT = "element"  # As OPAQUE, with the traits of the variable that names it: a tensor at its indices.
    SEQUENCE = "sequence"  # All the values of its argument along `bound`. Only an ELEMENT takes it.
    SUM = SumOver
    MAX = MaxOver
    PRODUCT = ProdOver


ODD_AND_INCREASING = (Kind.ERF, Kind.ERFINV, Kind.ATAN)


@dataclass(eq=False)
class Atom:
    """A value that the polynomials treat as a variable. An atom is younger than all that it contains.

    `axes` are those that it varies along, `bound` those that it reduces. `relation` = (n, p) says that
    its n-th power is p, and `same_sign_as` is a simpler polynomial with its sign.
    """

    serial: int
    kind: Kind
    argument: "Poly"
    axes: Axes
    signs: Signs = ANY
    bound: Axes = frozenset()
    accepted: Signs = ANY
    inner: frozenset["Atom"] = frozenset()
    label: Expr | None = None
    is_integer: bool = False
    is_continuous: bool = False
    is_upstream: bool = False
    is_differentiated: bool = False
    relation: tuple[int, "Poly"] | None = field(default=None, repr=False)
    same_sign_as: "Poly | None" = field(default=None, repr=False)

    @property
    def is_marker(self) -> bool:
        """Whether it names a function, whose arguments are its coefficients."""
        return (
            self.label is not None
            and self.label.is_Symbol
            and self.label.name.endswith(">")
            and not self.axes
        )


Monomial = tuple[tuple[Atom, Rational], ...]


def tidy(number: Rational) -> Rational:
    """Integers hash and multiply many times faster than fractions."""
    return number.numerator if number.denominator == 1 else number


def monomial_of(powers: Iterable[tuple[Atom, Rational]]) -> Monomial:
    merged: dict[Atom, Rational] = {}
    for atom, exponent in powers:
        merged[atom] = tidy(merged[atom] + exponent if atom in merged else exponent)
    return tuple(sorted((item for item in merged.items() if item[1]), key=lambda item: item[0].serial))


def rank(monomial: Monomial) -> list[tuple[int, Rational]]:
    return [(atom.serial, exponent) for atom, exponent in reversed(monomial)]


def common_divisor(numbers: Iterable[Rational]) -> Fraction:
    listed = list(numbers)
    return Fraction(gcd(*(n.numerator for n in listed)), lcm(*(n.denominator for n in listed)))


class Poly:
    """Immutable. No term has an atom to a power that its relation would lower."""

    def __init__(self, terms: Mapping[Monomial, Rational]) -> None:
        self.terms = {monomial: tidy(factor) for monomial, factor in terms.items() if factor}

    @staticmethod
    def number(value: Rational) -> "Poly":
        return Poly({(): value})

    @staticmethod
    def atom(atom: Atom, exponent: Rational = 1) -> "Poly":
        return Poly.term(monomial_of([(atom, exponent)]))

    @staticmethod
    def term(monomial: Monomial, factor: Rational = 1) -> "Poly":
        for atom, exponent in monomial:
            if atom.relation is None:
                continue
            period, value = atom.relation
            if exponent >= period or (exponent < 0 and value.is_number):
                count = int(exponent // period)
                rest = monomial_of([*monomial, (atom, -count * period)])
                return Poly.term(rest, factor) * value**count
        return Poly({monomial: factor})

    @staticmethod
    def total(polys: Iterable["Poly"]) -> "Poly":
        terms: dict[Monomial, Rational] = {}
        for poly in polys:
            for monomial, factor in poly.terms.items():
                terms[monomial] = terms.get(monomial, 0) + factor
        return Poly(terms)

    @staticmethod
    def product(polys: Iterable["Poly"]) -> "Poly":
        result = ONE
        for poly in polys:
            result = poly if result is ONE else result * poly
        return result

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: "Poly") -> "Poly":
        return Poly.total([self, other])

    def __sub__(self, other: "Poly") -> "Poly":
        return self + -other

    def __neg__(self) -> "Poly":
        return self.scaled(-1)

    def __mul__(self, other: "Poly") -> "Poly":
        spend(len(self.terms) * len(other.terms))
        return Poly.total(
            Poly.term(monomial_of(left + right), left_factor * right_factor)
            for left, left_factor in self.terms.items()
            for right, right_factor in other.terms.items()
        )

    def __pow__(self, exponent: int) -> "Poly":
        """A negative exponent is for a single term only."""
        if abs(exponent) > MAX_EXPANDED_POWER:
            raise OutOfSteps
        if len(self.terms) != 1:
            return Poly.product([self] * exponent)
        ((monomial, factor),) = self.terms.items()
        spend(abs(exponent) * (factor.numerator.bit_length() + factor.denominator.bit_length()) // 16)
        powers = monomial_of((atom, power * exponent) for atom, power in monomial)
        return Poly.term(powers, Fraction(factor) ** exponent)

    def scaled(self, by: Rational) -> "Poly":
        return Poly({monomial: factor * by for monomial, factor in self.terms.items()})

    def primitive(self) -> tuple[Fraction, "Poly"]:
        """A number, and the quotient by it: coprime integer coefficients, the leading one positive."""
        content = common_divisor(self.terms.values())
        if self.terms[max(self.terms, key=rank)] < 0:
            content = -content
        return content, self.scaled(1 / content)

    @cached_property
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def constant(self) -> Rational:
        return self.terms.get((), 0)

    @property
    def is_number(self) -> bool:
        return not any(self.terms)

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """Oldest first."""
        found = {atom for monomial in self.terms for atom, _ in monomial}
        return tuple(sorted(found, key=lambda atom: atom.serial))

    @cached_property
    def deep_atoms(self) -> frozenset[Atom]:
        return frozenset(self.atoms).union(*(atom.inner for atom in self.atoms))

    @cached_property
    def axes(self) -> Axes:
        return frozenset().union(*(atom.axes for atom in self.atoms))

    @cached_property
    def is_integer(self) -> bool:
        return all(
            isinstance(factor, int)
            and all(atom.is_integer and isinstance(power, int) and power > 0 for atom, power in monomial)
            for monomial, factor in self.terms.items()
        )

    def contains(self, *kinds: Kind) -> bool:
        return any(atom.kind in kinds for atom in self.deep_atoms)

    def around_root(self) -> "tuple[Poly, Poly] | None":
        """Of a short p + q * sqrt(r), where r is a sum: its two parts."""
        root = next((atom for atom in reversed(self.atoms) if atom.kind is Kind.BASE), None)
        if root is None or root.argument.is_number or len(self.terms) > MAX_CONJUGATE_TERMS:
            return None
        parts = self.by_power(root)
        return (parts[0], self - parts[0]) if parts.keys() == {0, Fraction(1, 2)} else None

    def by_power(self, atom: Atom) -> dict[Rational, "Poly"]:
        """The coefficient of each power of the atom."""
        groups: dict[Rational, dict[Monomial, Rational]] = {}
        for monomial, factor in self.terms.items():
            rest = tuple(item for item in monomial if item[0] is not atom)
            groups.setdefault(dict(monomial).get(atom, 0), {})[rest] = factor
        return {power: Poly(terms) for power, terms in groups.items()}


NOTHING = Poly({})
ONE = Poly.number(1)
