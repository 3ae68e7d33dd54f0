"""The special functions that mpmath has only at a global precision, on its raw tuples. x is finite."""

from typing import Any

from mpmath import libmp as mp

Real = Any
_LOG_OF_MAGNITUDE = 3  # The `type` of mpmath's gamma function.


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


def lgamma(x: Real, bits: int) -> Real:
    if mp.mpf_sign(x) > 0:
        return mp.mpf_gamma(x, bits, type=_LOG_OF_MAGNITUDE)
    reflected = mp.mpf_div(mp.mpf_pi(bits), mp.mpf_abs(mp.mpf_mul(x, mp.mpf_sin_pi(x, bits))), bits)
    return mp.mpf_sub(mp.mpf_log(reflected, bits), lgamma(mp.mpf_neg(x), bits), bits)


def polygamma(order: int, x: Real, bits: int) -> Real:
    """mpmath would step up from a negative x by ones, and may sum in fixed point."""
    if mp.mpf_sign(x) > 0 and mp.mpf_lt(x, mp.fone):
        pole = mp.mpf_mul_int(mp.mpf_pow_int(mp.mpf_neg(x), -order - 1, bits), mp.ifac(order), bits)
        return mp.mpf_add(polygamma(order, mp.mpf_add(x, mp.fone, bits), bits), pole, bits)
    if mp.mpf_sign(x) > 0:
        return mp.mpf_psi(order, x, bits)

    def mirrored(u: Real) -> Real:
        return mp.mpf_mul_int(polygamma(order, u, bits), (-1) ** order, bits)

    # The difference between the function and its mirror image about 1/2 has the period 1.
    above, below = mp.mpf_sub(x, mp.mpf_floor(x), bits), mp.mpf_sub(mp.mpf_ceil(x), x, bits)
    periodic = mp.mpf_sub(polygamma(order, above, bits), mirrored(below), bits)
    return mp.mpf_add(periodic, mirrored(mp.mpf_sub(mp.fone, x, bits)), bits)
