"""Sets of possible signs, and their arithmetic."""

from collections.abc import Iterable
from fractions import Fraction

Signs = frozenset[int]

NEGATIVE: Signs = frozenset([-1])
ZERO: Signs = frozenset([0])
POSITIVE: Signs = frozenset([1])
NONNEGATIVE = ZERO | POSITIVE
NONPOSITIVE = ZERO | NEGATIVE
NONZERO = NEGATIVE | POSITIVE
ANY = NONZERO | ZERO


def of_number(number: int | Fraction) -> Signs:
    return POSITIVE if number > 0 else NEGATIVE if number < 0 else ZERO


def of_product(factors: Iterable[Signs]) -> Signs:
    result = POSITIVE
    for factor in factors:
        result = frozenset(left * right for left in result for right in factor)
    return result


def of_sum(terms: Iterable[Signs]) -> Signs:
    result = ZERO
    for term in terms:
        pairs = [(left, right) for left in result for right in term]
        if any(left * right < 0 for left, right in pairs):
            return ANY
        result = frozenset(left or right for left, right in pairs)
    return result


def of_power(base: Signs, exponent: int | Fraction) -> Signs:
    """For a fractional exponent, the signs where the power is real."""
    if exponent.denominator == 1 and exponent % 2:
        return base
    return frozenset(map(abs, base))


def of_reduction(body: Signs) -> Signs:
    """The signs of a sum or a maximum of one or more such values."""
    return ANY if body >= NONZERO else body
