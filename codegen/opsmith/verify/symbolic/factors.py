"""Clears a polynomial's denominators and splits it into factors."""

from dataclasses import dataclass
from fractions import Fraction
from math import floor

from sympy import ZZ
from sympy.polys.rings import ring

from opsmith.verify.budget import spend
from opsmith.verify.symbolic.poly import Atom, Kind, Monomial, Poly, Rational, common_divisor, monomial_of

# SymPy cannot be interrupted while it factors, so it gets only what it finishes in a moment.
MAX_TERMS = 36
MAX_ATOMS = 7
MAX_DEGREE = 12
MAX_COEFFICIENT_BITS = 200
STEPS_PER_TERM = 100


@dataclass(frozen=True)
class Factors:
    """`number * monomial * product(part ** power)`. The parts are primitive and have several terms."""

    number: Fraction
    monomial: Monomial
    parts: tuple[tuple[Poly, int], ...]

    @property
    def powers(self) -> list[tuple[Poly, Rational]]:
        """Every factor but the number, as a base and an exponent."""
        return [*((Poly.atom(atom), power) for atom, power in self.monomial), *self.parts]


def clear_denominators(poly: Poly) -> tuple[Poly, Monomial]:
    """A numerator and a monomial of negative powers whose product is the polynomial."""
    removed: list[tuple[Atom, Rational]] = []
    while True:
        dividing = {
            atom for monomial in poly.terms for atom, power in monomial if power < 0 and atom.relation
        }
        if not dividing:
            return poly, monomial_of(removed)
        # A relation brings in older atoms only, so going from young to old comes to an end.
        atom = max(dividing, key=lambda atom: atom.serial)
        lowest = floor(min(poly.by_power(atom)))
        poly *= Poly({((atom, -lowest),): 1})
        removed.append((atom, lowest))


def factorize(poly: Poly) -> Factors:
    """The polynomial need not split completely: a part that is too large stays whole."""
    if len(poly.terms) == 1:
        ((monomial, factor),) = poly.terms.items()
        return Factors(Fraction(factor), monomial, ())
    numerator, denominator = clear_denominators(poly)
    if not numerator:
        return Factors(Fraction(0), (), ())
    shared = monomial_of((atom, min(numerator.by_power(atom))) for atom in numerator.atoms)
    inverse = tuple((atom, -power) for atom, power in shared)
    number, rest = Poly({monomial_of(m + inverse): c for m, c in numerator.terms.items()}).primitive()
    parts = []
    for part, power in [] if rest.is_number else _split(rest):
        content, primitive = part.primitive()
        number *= content**power
        if not primitive.is_number:
            parts.append((primitive, power))
    return Factors(number, monomial_of(shared + denominator), tuple(parts))


def _split(poly: Poly) -> list[tuple[Poly, int]]:
    if len(poly.terms) > MAX_TERMS or len(poly.atoms) > MAX_ATOMS:
        return [(poly, 1)]
    units = {}
    for atom in poly.atoms:
        coefficients = poly.by_power(atom)
        unit = common_divisor([*coefficients, *([] if atom.kind is Kind.EXP else [1])])
        degree = max(coefficients) / unit
        is_irreducible = degree == 1 and any(len(part.terms) == 1 for part in coefficients.values())
        if is_irreducible or degree > MAX_DEGREE:
            return [(poly, 1)]
        units[atom] = unit
    if max(factor.numerator.bit_length() for factor in poly.terms.values()) > MAX_COEFFICIENT_BITS:
        return [(poly, 1)]
    spend(STEPS_PER_TERM * len(poly.terms))
    polynomials, *_ = ring([f"a{position}" for position in range(len(units))], ZZ)
    number, parts = polynomials.from_dict(
        {
            tuple(int(dict(monomial).get(atom, 0) / unit) for atom, unit in units.items()): factor
            for monomial, factor in poly.terms.items()
        }
    ).factor_list()

    def restore(degrees: tuple[int, ...]) -> Monomial:
        return monomial_of((atom, d * unit) for (atom, unit), d in zip(units.items(), degrees, strict=True))

    found = [(Poly({restore(d): int(c) for d, c in part.items()}), int(power)) for part, power in parts]
    return [(Poly.number(int(number)), 1), *found]
