"""The special functions that mpmath lacks on its raw tuples, or can take minutes over. x is finite."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache, reduce
from itertools import count
from math import factorial
from typing import Any

from mpmath import libmp as mp

Real = Any
# A search moves one value at a time, so most arguments come again.
_remembered = lru_cache(maxsize=4096)


@_remembered
def erfinv(x: Real, bits: int) -> Real:
    """For 0 < x < 1. Newton's method, on erf or on log erfc, which are concave: it never overshoots."""
    rest = mp.mpf_sub(mp.fone, x, bits)
    is_tail = mp.mpf_lt(rest, x)
    y = mp.mpf_sqrt(mp.mpf_neg(mp.mpf_log(rest, bits)), bits) if is_tail else mp.mpf_shift(x, -1)
    half_root_pi = mp.mpf_shift(mp.mpf_sqrt(mp.mpf_pi(bits), bits), -1)
    while True:
        if is_tail:
            tail = mp.mpf_erfc(y, bits)
            miss = mp.mpf_mul(tail, mp.mpf_log(mp.mpf_div(tail, rest, bits), bits))
        else:
            miss = mp.mpf_sub(x, mp.mpf_erf(y, bits), bits)
        step = mp.mpf_mul(miss, mp.mpf_mul(half_root_pi, mp.mpf_exp(mp.mpf_mul(y, y), bits)), bits)
        y = mp.mpf_add(y, step, bits)
        if mp.mpf_le(mp.mpf_abs(step), mp.mpf_shift(y, -bits * 2 // 3)):
            return y


@_remembered
def lgamma(x: Real, bits: int) -> Real:
    if mp.mpf_sign(x) < 0:
        reflected = mp.mpf_div(mp.mpf_pi(bits), mp.mpf_abs(mp.mpf_mul(x, mp.mpf_sin_pi(x, bits))), bits)
        return mp.mpf_sub(mp.mpf_log(reflected, bits), lgamma(mp.mpf_neg(x), bits), bits)
    *steps, up = _climb(x, bits)
    scale = reduce(lambda product, step: mp.mpf_mul(product, step, bits), steps, mp.fone)
    terms = [
        mp.mpf_mul(mp.mpf_sub(up, mp.fhalf, bits), mp.mpf_log(up, bits), bits),
        mp.mpf_neg(up),
        mp.mpf_log(mp.mpf_div(mp.mpf_sqrt(mp.mpf_shift(mp.mpf_pi(bits), 1), bits), scale, bits), bits),
    ]
    return mp.mpf_sum([*terms, *_stirling(-1, up, bits)], bits)


@_remembered
def polygamma(order: int, x: Real, bits: int) -> Real:
    if mp.mpf_sign(x) > 0:
        *steps, up = _climb(x, bits)
        poles = [mp.mpf_pow_int(step, -order - 1, bits) for step in (*steps, up)]
        near = mp.mpf_mul_int(
            mp.mpf_sum([*poles[:-1], mp.mpf_shift(poles[-1], -1)], bits), factorial(order), bits
        )
        far = mp.mpf_neg(mp.mpf_log(up, bits))
        if order:
            far = mp.mpf_mul_int(mp.mpf_pow_int(up, -order, bits), factorial(order - 1), bits)
        return mp.mpf_mul_int(
            mp.mpf_sum([near, far, *_stirling(order, up, bits)], bits), -((-1) ** order), bits
        )

    def mirrored(u: Real) -> Real:
        return mp.mpf_mul_int(polygamma(order, u, bits), (-1) ** order, bits)

    # The difference between the function and its mirror image about 1/2 has the period 1.
    above, below = mp.mpf_sub(x, mp.mpf_floor(x), bits), mp.mpf_sub(mp.mpf_ceil(x), x, bits)
    periodic = mp.mpf_sub(polygamma(order, above, bits), mirrored(below), bits)
    return mp.mpf_add(periodic, mirrored(mp.mpf_sub(mp.fone, x, bits)), bits)


def _climb(x: Real, bits: int) -> list[Real]:
    """x, x + 1 and so on, up to where Stirling's series reaches the precision."""
    steps = [x]
    while mp.mpf_lt(steps[-1], mp.from_int(bits // 4 + 10)):
        steps.append(mp.mpf_add(steps[-1], mp.fone, bits))
    return steps


def _stirling(order: int, x: Real, bits: int) -> Iterator[Real]:
    """B(2k) (2k + order - 1)! / ((2k)! x^(2k + order)), for as long as these count."""
    power, step = (mp.mpf_pow_int(x, exponent, bits) for exponent in (-order, -2))
    negligible = mp.mpf_shift(power, -bits)
    for k in count(1):
        power = mp.mpf_mul(power, step, bits)
        term = mp.mpf_mul(power, mp.mpf_div(*_weight(k, order), bits), bits)
        if mp.mpf_lt(mp.mpf_abs(term), negligible):
            return
        yield term


@cache
def _weight(k: int, order: int) -> tuple[Real, Real]:
    weight = Fraction(*mp.bernfrac(2 * k)) * Fraction(factorial(2 * k + order - 1), factorial(2 * k))
    return mp.from_int(weight.numerator), mp.from_int(weight.denominator)
