"""What the facts of a case say about the sign of a polynomial."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import sympy

from opsmith.ir import signs
from opsmith.ir.expr import Axes
from opsmith.ir.signs import ANY, NONNEGATIVE, NONZERO, POSITIVE, ZERO, Signs
from opsmith.spec.interop import to_sympy
from opsmith.verify.symbolic.atoms import Atoms
from opsmith.verify.symbolic.display import expression
from opsmith.verify.symbolic.linear import Fact, may_hold
from opsmith.verify.symbolic.poly import NOTHING, ONE, Atom, Kind, Monomial, Poly, common_divisor

CONSTANT_DIGITS = 60
CONSTANT_SLACK = Fraction(1, 10**40)
CONSTANT_RANGE = 10**300


class Impossible(Exception):
    """The facts of a case contradict each other."""


class Bounds:
    """Every answer holds all the signs that can occur, and may hold more.

    `for_all` gives the bounds that hold at every index of some axes, not only at the present one.
    """

    def __init__(self, atoms: Atoms, for_all: Callable[[Axes], "Bounds"]) -> None:
        self.facts: dict[Poly, Signs] = {}
        self._atoms = atoms
        self._for_all = for_all
        self._answers: dict[Poly, Signs] = {}

    def record(self, poly: Poly, possible: Signs) -> None:
        """Take it as a fact that the polynomial has one of these signs."""
        if self.facts.get(poly, ANY) <= possible:
            return
        self.facts[poly] = self.facts.get(poly, ANY) & possible
        self._answers.clear()

    def forget(self, kind: Kind) -> None:
        self.facts = {poly: known for poly, known in self.facts.items() if not poly.contains(kind)}

    def learn(self, poly: Poly, possible: Signs) -> None:
        """Record a fact, and what follows from it for the polynomial's factors."""
        if possible == ANY or (poly.is_number and signs.of_number(poly.constant) <= possible):
            return
        self.record(poly, possible)
        factors = self._atoms.factors(poly)
        if 0 not in possible:
            for base, _ in factors.powers:
                self.record(base, NONZERO)
        known = [(base, power, signs.of_power(self.signs(base), power)) for base, power in factors.powers]
        unsettled = [(base, power) for base, power, found in known if len(found) > 1 or found == ZERO]
        if len(unsettled) == 1 and signs.of_power(ANY, unsettled[0][1]) == ANY and factors.number:
            settled = [found for _, _, found in known if len(found) == 1 and found != ZERO]
            self.record(
                unsettled[0][0], signs.of_product([possible, signs.of_number(factors.number), *settled])
            )

    def signs(self, poly: Poly) -> Signs:
        if poly.is_number:
            return signs.of_number(poly.constant)
        if poly in self._answers:
            return self._answers[poly]
        # The rules can lead back to this question; they then get the answer so far.
        found = self._answers[poly] = self.facts.get(poly, ANY)
        for rule in (
            self._by_terms,
            self._by_divisor,
            self._by_factors,
            self._by_elimination,
            self._by_discriminant,
            self._by_conjugate,
        ):
            if len(found) > 1 or rule == self._by_terms:
                found = self._answers[poly] = found & rule(poly)
        if not found:
            self._answers.pop(poly, None)
            raise Impossible
        return found

    def _by_terms(self, poly: Poly) -> Signs:
        return signs.of_sum(
            signs.of_product([signs.of_number(factor), self._of_monomial(monomial)])
            for monomial, factor in poly.terms.items()
        )

    def _by_divisor(self, poly: Poly) -> Signs:
        """A multiple of 2 plus 1 is not 0."""
        steps = [factor for monomial, factor in poly.terms.items() if monomial]
        return NONZERO if poly.is_integer and poly.constant % common_divisor(steps) else ANY

    def _by_factors(self, poly: Poly) -> Signs:
        factors = self._atoms.factors(poly)
        found = [signs.of_number(factors.number), self._of_monomial(factors.monomial)]
        return signs.of_product(found + [signs.of_power(self.signs(p), power) for p, power in factors.parts])

    def _by_elimination(self, poly: Poly) -> Signs:
        relevant: dict[Fact, None] = {}
        unknowns = [monomial for monomial in poly.terms if monomial]
        for unknown in unknowns:
            about = [fact for fact in self.facts.items() if unknown in fact[0].terms and fact[1] != NONZERO]
            for fact in [*about, *self._lemmas(unknown)]:
                relevant[fact] = None
                unknowns += [monomial for monomial in fact[0].terms if monomial and monomial not in unknowns]
        if all(len(known.terms) == 1 for known, _ in relevant):
            return ANY
        return frozenset(
            sign for sign in self._answers.get(poly, ANY) if may_hold([*relevant, (poly, frozenset([sign]))])
        )

    def _by_discriminant(self, poly: Poly) -> Signs:
        """A quadratic without real roots has the sign of its leading coefficient."""
        if len(poly.atoms) != 1 or len(poly.terms) != 3:
            return ANY
        coefficients = {power: part.constant for power, part in poly.by_power(poly.atoms[0]).items()}
        if set(coefficients) != {0, 1, 2} or coefficients[1] ** 2 >= 4 * coefficients[0] * coefficients[2]:
            return ANY
        return signs.of_number(coefficients[2])

    def _by_conjugate(self, poly: Poly) -> Signs:
        """Of p + q * sqrt(r), the part with the larger square decides."""
        parts = poly.around_root()
        if parts is None:
            return ANY
        plain, rooted = parts
        gap = self.signs(rooted * rooted - plain * plain)
        if len(gap) > 1 and gap != NONNEGATIVE and gap != signs.NONPOSITIVE:
            return ANY
        larger = self.signs(plain if -1 in gap else rooted)
        return larger if 0 not in gap else larger | ZERO

    def _of_monomial(self, monomial: Monomial) -> Signs:
        found = []
        for atom, power in monomial:
            base = self._of_atom(atom) & self.signs(Poly.atom(atom))
            if power < 0 and base != ZERO:
                base -= ZERO
            found.append(signs.of_power(base, power))
        return signs.of_product(found)

    def _of_atom(self, atom: Atom) -> Signs:
        if atom.bound and atom.kind is not Kind.SEQUENCE:
            form: Any = atom.kind.value
            return signs.of_reduction(form.monoid, self._for_all(atom.bound).signs(atom.argument))
        if atom.kind is Kind.INDICATOR and (atom.argument.is_integer or atom.argument in self.facts):
            return frozenset(int(sign in atom.accepted) for sign in self.signs(atom.argument))
        return atom.signs if atom.same_sign_as is None else self.signs(atom.same_sign_as)

    def _lemmas(self, monomial: Monomial) -> Iterator[Fact]:
        value = Poly({monomial: 1})
        yield value, self._of_monomial(monomial)
        yield from _enclosure(value)
        if all(atom.kind is Kind.EXP for atom, _ in monomial):
            yield value - ONE, self.signs(Poly.total(atom.argument.scaled(power) for atom, power in monomial))
        if len(monomial) > 1:
            return
        ((atom, power),) = monomial
        if power >= 1 and atom.kind in (Kind.ERF, Kind.SIN, Kind.COS, Kind.INDICATOR):
            room = POSITIVE if atom.kind is Kind.ERF else NONNEGATIVE
            yield from ((ONE - value, room), (ONE + value, room))
        if power == 1 and atom.kind is Kind.ATAN:
            yield from ((self._atoms.pi() + value.scaled(side), POSITIVE) for side in (2, -2))
        only_grows = atom.kind is Kind.SUM and self._of_atom(atom) <= NONNEGATIVE
        if power == 1 and (atom.kind is Kind.MAX or only_grows):
            yield value - atom.argument, NONNEGATIVE
        if power > 0 and atom.is_integer and self._of_atom(atom) == POSITIVE:
            yield value - ONE, NONNEGATIVE


def is_constant(poly: Poly) -> bool:
    return all(
        atom.label is sympy.pi or (atom.argument != NOTHING and not atom.bound) for atom in poly.deep_atoms
    )


def _digits(constant: Poly) -> sympy.Expr:
    return to_sympy(expression(constant)).evalf(CONSTANT_DIGITS, chop=True)


def _enclosure(value: Poly) -> Iterator[Fact]:
    """Tight rational bounds round a constant such as pi or log(2)."""
    if not is_constant(value) or value.contains(Kind.PARITY, Kind.INDICATOR, Kind.FLOOR):
        return
    # From the inside out, for a tower of exponentials would take for ever.
    for atom in sorted(value.deep_atoms, key=lambda atom: atom.serial):
        if not _digits(atom.argument).is_real or abs(_digits(atom.argument)) > CONSTANT_RANGE:
            return
    digits = _digits(value)
    if digits.is_Float and sympy.Rational(1, CONSTANT_RANGE) < abs(digits) < CONSTANT_RANGE:
        middle = Fraction(*map(int, sympy.Rational(digits).as_numer_denom()))
        yield value - Poly.number(middle - abs(middle) * CONSTANT_SLACK), POSITIVE
        yield Poly.number(middle + abs(middle) * CONSTANT_SLACK) - value, POSITIVE
