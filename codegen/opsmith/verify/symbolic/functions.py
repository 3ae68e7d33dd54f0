"""The functions of polynomials in which all others are written: powers, exponentials, logarithms, rotations.

No rule here is used before the case has settled the signs that it rests on.
"""

from fractions import Fraction
from itertools import combinations

import sympy

from opsmith.ir.signs import NEGATIVE, NONNEGATIVE, POSITIVE, ZERO
from opsmith.verify.symbolic.case import Case, Undefined, Unsupported, explore, is_almost_never_zero
from opsmith.verify.symbolic.poly import HALF, NOTHING, ONE, Kind, Monomial, Poly, Rational, common_divisor
from opsmith.verify.symbolic.zero import canonical

TRIAL_DIVISORS = 1000
MAX_FACTORED_BITS = 2000
MAX_MULTIPLE = 12
Rotation = tuple[Poly, Poly]  # A cosine and a sine.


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
    for factor, count in ((part, n) for whole, n in factors.powers for part in _known_parts(case, whole)):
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
    is_negative = factors.number < 0
    for factor, count in factors.powers:
        is_nonnegative = count.denominator != 1 or case.holds(factor, NONNEGATIVE)
        is_negative ^= not is_nonnegative and count % 2 == 1
        terms.append(_log_of_factor(case, factor if is_nonnegative else -factor).scaled(count))
    # The whole was known to be positive, from the forward's domain, and its factors say otherwise.
    if is_negative:
        raise Undefined
    return Poly.total(terms)


def odd(case: Case, kind: Kind, argument: Poly) -> Poly:
    """A function of one of the kinds `ODD_AND_INCREASING`."""
    if not case.atoms.factors(argument).number:
        return NOTHING
    earlier = [atom.argument for atom in case.atoms.of_kind(kind)]
    argument = canonical(case, argument, earlier + [-other for other in earlier])
    sign = 1 if argument.primitive()[0] > 0 else -1
    return Poly.atom(case.atoms.make(kind, argument.scaled(sign))).scaled(sign)


def cos_and_sin(case: Case, angle: Poly) -> Rotation:
    """By the addition theorems, in terms of the smallest angles that occur."""
    cos, sin = ONE, NOTHING
    for monomial, factor in angle.terms.items():
        (unit_cos, unit_sin), count = _unit_angle(case, monomial, factor if factor > 0 else -factor)
        unit_sin = unit_sin if factor > 0 else -unit_sin
        for _ in range(count):
            cos, sin = cos * unit_cos - sin * unit_sin, sin * unit_cos + cos * unit_sin
    return cos, sin


def opaque(case: Case, function: type, *arguments: Poly) -> Poly:
    return Poly.atom(
        case.atoms.make(Kind.OPAQUE, known_form(case, Kind.OPAQUE, packed(case, function, *arguments)))
    )


def packed(case: Case, function: type, *arguments: Poly) -> Poly:
    """One polynomial: the arguments are the coefficients of a variable that names the function."""
    marker = Poly.atom(case.atoms.variable(sympy.Symbol(f"<{function.__name__}>")))
    return Poly.total(x * marker**i for i, x in enumerate([*arguments, ONE]))


def _unit_angle(case: Case, monomial: Monomial, factor: Rational) -> tuple[Rotation, int]:
    """A rotation, and how many times it goes into `factor * monomial`."""
    is_pi = len(monomial) == 1 and monomial[0][0].label is sympy.pi and monomial[0][1] == 1
    if is_pi and (2 * factor).denominator == 1:
        return (NOTHING, ONE), int(2 * factor) % 4
    is_arc = len(monomial) == 1 and monomial[0][0].kind is Kind.ATAN and monomial[0][1] == 1
    if is_arc and factor.denominator == 1 and factor <= MAX_MULTIPLE:
        tangent = monomial[0][0].argument
        case.bounds.record(ONE + tangent * tangent, POSITIVE)
        cos = power(case, ONE + tangent * tangent, -HALF)
        return (cos, tangent * cos), int(factor)
    unit = Fraction(factor)
    for atom in case.atoms.of_kind(Kind.COS):
        if monomial in atom.argument.terms:
            earlier = atom.argument.terms[monomial]
            shared = common_divisor([unit, earlier])
            if max(factor, earlier) / shared <= MAX_MULTIPLE:
                unit = shared
    angle = Poly({monomial: unit})
    cos, sin = (Poly.atom(case.atoms.make(kind, angle)) for kind in (Kind.COS, Kind.SIN))
    return (cos, sin), int(factor / unit)


def _known_parts(case: Case, factor: Poly) -> list[Poly]:
    """Factoring misses (sqrt(a) - b) * (sqrt(a) + b). A fact about such a part shows that it has a value."""
    bases = [atom.argument for atom in case.atoms.of_kind(Kind.BASE)] if len(factor.terms) > 1 else []
    for first, second in combinations(bases, 2):
        is_pair = first.terms.keys() == second.terms.keys() and not first.is_number
        if is_pair and any(part in case.bounds.facts for part in (first, -first, second, -second)):
            for sign in (1, -1):
                if (first * second).scaled(sign) == factor:
                    return [first.scaled(sign), second]
    return [factor]


def _require_nonzero(case: Case, factor: Poly) -> None:
    """A divisor that is zero for more than a set of measure zero, such as `Size - 1`, gets a case for it."""
    if not is_almost_never_zero(factor) and not _each_is_nonzero(case, factor) and case.holds(factor, ZERO):
        raise Undefined


def _each_is_nonzero(case: Case, poly: Poly) -> bool:
    """Whether it is almost never zero with any element in the place of their maximum."""
    largest = next((atom for atom in poly.atoms if atom.kind is Kind.MAX), None)
    if largest is None or poly.axes & largest.bound or not poly.by_power(largest).keys() <= {0, 1}:
        return False
    each = Poly.total(factor * largest.argument ** int(n) for n, factor in poly.by_power(largest).items())
    try:
        found = explore(case.without(largest.bound), lambda inner: inner.rewrite(each))
        return all(inner.is_null_set or is_almost_never_zero(value) for inner, value in found)
    except Undefined:
        return False


def _raised(case: Case, factor: Poly, exponent: Rational) -> Poly:
    """A power of one factor, which is not negative if the exponent is a fraction."""
    if exponent.denominator == 1 and (exponent >= 0 or (len(factor.terms) == 1 and not factor.is_number)):
        return factor ** int(exponent)
    if len(factor.atoms) == 1 and factor == Poly.atom(factor.atoms[0]):
        return Poly.atom(factor.atoms[0], exponent)
    return Poly.atom(case.atoms.make(Kind.BASE, known_form(case, Kind.BASE, factor)), exponent)


def _log_of_factor(case: Case, factor: Poly) -> Poly:
    if factor.atoms and factor.atoms[0].kind is Kind.EXP and factor == Poly.atom(factor.atoms[0]):
        return factor.atoms[0].argument
    logged = [atom.argument for atom in case.atoms.of_kind(Kind.LOG)]
    if factor not in logged and (parts := factor.around_root()):
        # So that asinh is odd. The product with the conjugate has one root fewer.
        for conjugate in (parts[0] - parts[1], parts[1] - parts[0]):
            if conjugate in logged and case.signs(conjugate) == POSITIVE:
                return log(case, factor * conjugate) - Poly.atom(case.atoms.make(Kind.LOG, conjugate))
    return Poly.atom(case.atoms.make(Kind.LOG, known_form(case, Kind.LOG, factor)))


def known_form(case: Case, kind: Kind, argument: Poly) -> Poly:
    return canonical(case, argument, (atom.argument for atom in case.atoms.of_kind(kind)))


def _primes(number: Fraction) -> list[tuple[int, int]]:
    """The factors of the number's magnitude, with their powers. A large one need not be prime."""
    found = []
    for part, sign in ((abs(number.numerator), 1), (number.denominator, -1)):
        if part.bit_length() > MAX_FACTORED_BITS:
            raise Unsupported("a constant is too large")
        factors = sympy.factorint(part, limit=TRIAL_DIVISORS, use_rho=False, use_pm1=False, use_ecm=False)
        found += [(int(prime), sign * int(count)) for prime, count in sorted(factors.items())]
    return found
