"""Powers, exponentials and logarithms of polynomials.

No rule here is used before the case has settled the signs that it rests on.
"""

from fractions import Fraction

import sympy

from opsmith.verify.symbolic.case import Case, Undefined, Unsupported, vanishes_thinly
from opsmith.verify.symbolic.poly import NOTHING, ONE, Kind, Poly, Rational
from opsmith.verify.symbolic.signs import NEGATIVE, NONNEGATIVE, POSITIVE, ZERO
from opsmith.verify.symbolic.zero import recall

TRIAL_DIVISORS = 1000
MAX_FACTORED_BITS = 2000


def power(case: Case, base: Poly, exponent: Rational) -> Poly:
    if exponent.denominator == 1 and exponent >= 0:
        return base ** int(exponent)
    factors = case.atoms.factors(base)
    if not factors.number or case.signs(base) == ZERO:
        if exponent < 0:
            raise Undefined
        return NOTHING
    if exponent < 0:
        for factor, count in factors.powers:
            if count > 0:
                _require_nonzero(case, factor)
    if exponent.denominator == 1:
        results = [Poly.number(factors.number) ** int(exponent)]
        return Poly.product(results + [_raised(case, f, count * exponent) for f, count in factors.powers])
    if not case.holds(base, NONNEGATIVE):
        raise Undefined
    results = [_raised(case, Poly.number(p), count * exponent) for p, count in _primes(factors.number)]
    for factor, count in factors.powers:
        total = count * exponent
        is_even = total.denominator == 1 and total % 2 == 0
        if is_even or count.denominator != 1 or case.holds(factor, NONNEGATIVE):
            results.append(_raised(case, factor, total))
        elif total.denominator == 1:
            results.append(-_raised(case, factor, total))
        else:
            results.append(_raised(case, -factor, total))
    return Poly.product(results)


def real_power(case: Case, base: Poly, exponent: Poly) -> Poly:
    """A power with a variable exponent. Of a negative base, it has a value for integer exponents only."""
    if case.holds(base, POSITIVE):
        return exp(case, exponent * log(case, base))
    if case.holds(base, NEGATIVE):
        return parity(case, exponent) * exp(case, exponent * log(case, -base))
    if not case.holds(exponent, NONNEGATIVE):
        raise Undefined
    return ONE if case.holds(exponent, ZERO) else NOTHING


def parity(case: Case, exponent: Poly) -> Poly:
    """(-1) ** exponent, for an integer exponent."""
    whole = exponent.constant // 1
    rest = exponent - Poly.number(whole)
    if rest.is_number and rest:
        raise Undefined
    sign = Poly.number(-1 if whole % 2 else 1)
    if not rest or rest.scaled(Fraction(1, 2)).is_integer:
        return sign
    return sign * Poly.atom(case.atoms.make(Kind.PARITY, rest if rest.primitive()[0] > 0 else -rest))


def exp(case: Case, argument: Poly) -> Poly:
    results = []
    for monomial, factor in argument.terms.items():
        if len(monomial) == 1 and monomial[0][0].kind is Kind.LOG and monomial[0][1] == 1:
            results.append(power(case, monomial[0][0].argument, factor))
        else:
            results.append(Poly.atom(case.atoms.make(Kind.EXP, Poly({monomial: 1})), factor))
    return Poly.product(results)


def log(case: Case, argument: Poly) -> Poly:
    factors = case.atoms.factors(argument)
    if not factors.number or not case.holds(argument, POSITIVE):
        raise Undefined
    terms = [_log_of_factor(case, Poly.number(p)).scaled(count) for p, count in _primes(factors.number)]
    for factor, count in factors.powers:
        is_nonnegative = count.denominator != 1 or case.holds(factor, NONNEGATIVE)
        terms.append(_log_of_factor(case, factor if is_nonnegative else -factor).scaled(count))
    return Poly.total(terms)


def erf(case: Case, argument: Poly) -> Poly:
    if not case.atoms.factors(argument).number:
        return NOTHING
    earlier = [atom.argument for atom in case.atoms.of_kind(Kind.ERF)]
    argument = recall(case, argument, earlier + [-other for other in earlier])
    sign = 1 if argument.primitive()[0] > 0 else -1
    return Poly.atom(case.atoms.make(Kind.ERF, argument.scaled(sign))).scaled(sign)


def _require_nonzero(case: Case, factor: Poly) -> None:
    """A divisor that is zero for more than a set of measure zero, such as `Size - 1`, gets a case for it."""
    # The number of elements that equal their maximum is never zero.
    if not vanishes_thinly(factor) and not factor.contains(Kind.MAX) and case.holds(factor, ZERO):
        raise Undefined


def _raised(case: Case, factor: Poly, exponent: Rational) -> Poly:
    """A power of one factor, which is not negative if the exponent is a fraction."""
    if exponent.denominator == 1 and (exponent >= 0 or (len(factor.terms) == 1 and not factor.is_number)):
        return factor ** int(exponent)
    if len(factor.atoms) == 1 and factor == Poly.atom(factor.atoms[0]):
        return Poly.atom(factor.atoms[0], exponent)
    return Poly.atom(case.atoms.make(Kind.BASE, _known_form(case, Kind.BASE, factor)), exponent)


def _log_of_factor(case: Case, factor: Poly) -> Poly:
    if factor.atoms and factor.atoms[0].kind is Kind.EXP and factor == Poly.atom(factor.atoms[0]):
        return factor.atoms[0].argument
    return Poly.atom(case.atoms.make(Kind.LOG, _known_form(case, Kind.LOG, factor)))


def _known_form(case: Case, kind: Kind, argument: Poly) -> Poly:
    return recall(case, argument, (atom.argument for atom in case.atoms.of_kind(kind)))


def _primes(number: Fraction) -> list[tuple[int, int]]:
    """The factors of the number's magnitude, with their powers. A large one need not be prime."""
    found = []
    for part, sign in ((abs(number.numerator), 1), (number.denominator, -1)):
        if part.bit_length() > MAX_FACTORED_BITS:
            raise Unsupported("a constant is too large")
        factors = sympy.factorint(part, limit=TRIAL_DIVISORS, use_rho=False, use_pm1=False, use_ecm=False)
        found += [(int(prime), sign * int(count)) for prime, count in sorted(factors.items())]
    return found
