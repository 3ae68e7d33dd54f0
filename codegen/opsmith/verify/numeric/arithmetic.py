"""Real arithmetic at a chosen precision.

Numbers are mpmath's raw tuples: they need no global precision, so threads cannot disturb each other.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

from mpmath import libmp as mp

from opsmith.verify.budget import spend
from opsmith.verify.numeric import special

Real = Any
ZERO, ONE, NAN, INFINITY = mp.fzero, mp.fone, mp.fnan, mp.finf
NEAREST = mp.round_nearest
GUARD_BITS = 40
MIN_ARGUMENT_BITS = 40
MAX_SPECIAL_BITS = 4096


class OutOfRange(Exception):
    """A value is too large to compute with."""


def is_finite(x: Real) -> bool:
    return bool(x[1]) or x == ZERO


def sign(x: Real) -> int | None:
    return None if x == NAN else int(mp.mpf_sign(x))


def magnitude(x: Real) -> int:
    """About log2 |x|, for a finite x other than 0."""
    return int(x[2] + x[3])


def to_fraction(x: Real) -> Fraction:
    return Fraction(*map(int, mp.to_rational(x)))


def to_float(x: Real) -> float:
    return float(mp.to_float(x, rnd=NEAREST))


def to_text(x: Real, digits: int = 6) -> str:
    return "NaN" if x == NAN else str(mp.to_str(x, digits)).replace(".0e", "e").removesuffix(".0")


def is_larger(x: Real, y: Real, bits: int = 0) -> bool:
    """Whether |x| > |y| * 2**bits."""
    return bool(mp.mpf_gt(mp.mpf_abs(x), mp.mpf_shift(mp.mpf_abs(y), bits)))


@lru_cache(maxsize=4096)
def _quotient(numerator: int, denominator: int, bits: int) -> Real:
    return mp.from_rational(numerator, denominator, bits, NEAREST)


class Arithmetic:
    """What has no real value is NaN. A sum that is only rounding error is 0, so ties are seen as ties.

    `reach` is the most bits that lay between two terms of a sum, and `has_cancelled` says that a sum came
    out as 0. Together they tell whether the precision was enough. Each function of the language but
    the kinked ones is the method of its C++ name.
    """

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.argument_bits = max(MIN_ARGUMENT_BITS, bits // 4)
        self.reach = 0
        self.has_cancelled = False

    def number(self, value: Fraction | int) -> Real:
        return _quotient(value.numerator, value.denominator, self.bits)

    def pi(self) -> Real:
        return mp.mpf_pi(self.bits, NEAREST)

    def add(self, *terms: Real) -> Real:
        total = terms[0]
        for term in terms[1:]:
            total = mp.mpf_add(total, term, self.bits, NEAREST)
        sizes = [term[2] + term[3] for term in terms if term[1]]
        if len(sizes) < 2 or not is_finite(total):
            return total
        self.reach = max(self.reach, max(sizes) - min(sizes))
        if total == ZERO or magnitude(total) < max(sizes) - self.bits + GUARD_BITS:
            self.has_cancelled = True
            return ZERO
        return total

    def subtract(self, x: Real, y: Real) -> Real:
        return self.add(x, mp.mpf_neg(y))

    def difference(self, x: Real, y: Real) -> Real:
        """As `subtract`, but equal infinities are 0 apart."""
        return ZERO if x == y and not x[1] and x != NAN else self.subtract(x, y)

    def multiply(self, *factors: Real) -> Real:
        product = factors[0]
        for factor in factors[1:]:
            product = mp.mpf_mul(product, factor, self.bits, NEAREST)
        return product

    def divide(self, x: Real, y: Real) -> Real:
        return NAN if y == ZERO else mp.mpf_div(x, y, self.bits, NEAREST)

    def mean(self, terms: Sequence[Real]) -> Real:
        return self.divide(self.add(*terms), self.number(len(terms)))

    def power(self, x: Real, y: Real) -> Real:
        if x == NAN or not is_finite(y):
            return NAN
        if y == ZERO:
            return ONE
        if x == ZERO:
            return self.divide(ONE, x) if sign(y) == -1 else ZERO
        if max(magnitude(y), abs(magnitude(x)).bit_length() if x[1] else 0) > self.argument_bits:
            raise OutOfRange
        if y[2] >= 0:
            return mp.mpf_pow_int(x, mp.to_int(y), self.bits, NEAREST)
        if sign(x) == -1:
            return NAN
        if x == INFINITY:
            return ZERO if sign(y) == -1 else x
        return mp.mpf_pow(x, y, self.bits, NEAREST)

    def exp(self, x: Real) -> Real:
        self._note_argument(x)
        return mp.mpf_exp(x, self.bits, NEAREST)

    def log(self, x: Real) -> Real:
        if sign(x) != 1:
            return NAN
        return mp.mpf_log(x, self.bits, NEAREST) if self.subtract(x, ONE) != ZERO else ZERO

    def expm1(self, x: Real) -> Real:
        wide = self._wider(x)
        return self._from(wide, wide.subtract(wide.exp(x), ONE))

    def log1p(self, x: Real) -> Real:
        if x[1] and magnitude(x) < -self.bits:
            self._note_argument(x)
            return x
        wide = self._wider(x)
        return self._from(wide, wide.log(wide.add(ONE, x)))

    def sigmoid(self, x: Real) -> Real:
        wide = self._wider(ONE)
        return self._from(wide, wide.divide(ONE, wide.add(ONE, wide.exp(mp.mpf_neg(x)))))

    def softplus(self, x: Real) -> Real:
        wide = self._wider(ONE)
        return self._from(wide, wide.log1p(wide.exp(x)))

    def tanh(self, x: Real) -> Real:
        self._note_saturation(x)
        return mp.mpf_tanh(x, self.bits, NEAREST)

    def erf(self, x: Real) -> Real:
        self._note_argument(x)
        self._note_saturation(mp.mpf_mul(x, x, self.bits))
        return mp.mpf_erf(x, self.bits, NEAREST)

    def erfc(self, x: Real) -> Real:
        if not x[1]:
            return self.subtract(ONE, self.erf(x))
        self._note_argument(x)
        if sign(x) == -1:
            self._note_saturation(mp.mpf_mul(x, x, self.bits))
        return mp.mpf_erfc(x, self.bits, NEAREST)

    def erfcx(self, x: Real) -> Real:
        if x == INFINITY:
            return ZERO
        if sign(x) == 1 and magnitude(x) > self.bits:
            return self.divide(ONE, mp.mpf_mul(x, mp.mpf_sqrt(self.pi(), self.bits)))
        wide = self._wider(ONE)
        wide.argument_bits = 2 * self.bits + 2 if sign(x) == 1 else self.argument_bits
        return self._from(wide, wide.multiply(wide.exp(mp.mpf_mul(x, x)), wide.erfc(x)))

    def erfcx_derivative(self, order: Real, x: Real) -> Real:
        if not is_finite(x):
            return (
                ZERO if x == INFINITY else self.multiply(self.erfcx(x), self.number((-1) ** mp.to_int(order)))
            )
        # Each step of the recurrence cancels twice the bits that a large x has.
        size = max(magnitude(x), 0) if x[1] else 0
        if size > self.bits:
            raise OutOfRange
        wide = Arithmetic(self.bits + 2 * GUARD_BITS + 2 * mp.to_int(order) * (size + 1))
        lower, value = wide.divide(wide.number(-2), mp.mpf_sqrt(wide.pi(), wide.bits)), wide.erfcx(x)
        for n in range(1, mp.to_int(order) + 1):
            lower, value = (
                wide.multiply(wide.number(2 * n), value),
                wide.add(wide.multiply(mp.ftwo, x, value), lower),
            )
        return self._from(wide, value)

    def erfinv(self, x: Real) -> Real:
        size = mp.mpf_abs(x)
        if x == ZERO or sign(self.subtract(ONE, size)) != 1:
            return self.atanh(x)
        self._note_argument(x)
        value = self._special(special.erfinv, size)
        return value if x == size else mp.mpf_neg(value)

    def lgamma(self, x: Real) -> Real:
        if not is_finite(x) or self._is_pole(x):
            return mp.mpf_abs(x if not is_finite(x) else self.divide(ONE, ZERO))
        return (
            ZERO
            if ZERO in (self.subtract(x, ONE), self.subtract(x, mp.ftwo))
            else self._special(special.lgamma, x)
        )

    def digamma(self, x: Real) -> Real:
        return self.polygamma(ZERO, x)

    def polygamma(self, order: Real, x: Real) -> Real:
        if x == INFINITY:
            return x if order == ZERO else ZERO
        if not is_finite(x) or self._is_pole(x):
            return NAN
        return self._special(partial(special.polygamma, mp.to_int(order)), x)

    def exp2(self, x: Real) -> Real:
        self._note_argument(x)
        return self.power(mp.ftwo, x) if is_finite(x) else self.exp(x)

    def log2(self, x: Real) -> Real:
        if self.log(x) == ZERO or sign(x) != 1:
            return self.log(x)
        wide = self._wider(ONE)
        return self._from(wide, wide.divide(wide.log(x), wide.log(mp.ftwo)))

    def logaddexp(self, a: Real, b: Real) -> Real:
        if NAN in (a, b):
            return NAN
        low, high = (a, b) if mp.mpf_lt(a, b) else (b, a)
        if not (is_finite(low) and is_finite(high)):
            return high
        wide = self._wider(ONE)
        return self._from(wide, wide.add(high, wide.softplus(wide.subtract(low, high))))

    def sinh(self, x: Real) -> Real:
        self._note_saturation(x)
        return mp.mpf_sinh(x, self.bits, NEAREST)

    def cosh(self, x: Real) -> Real:
        self._note_saturation(x)
        self._note_argument(mp.mpf_mul(x, x, self.bits) if x[1] and magnitude(x) < 0 else ZERO)
        return mp.mpf_cosh(x, self.bits, NEAREST)

    def asinh(self, x: Real) -> Real:
        if not x[1]:
            return x
        wide = self._wider(ONE)
        size = mp.mpf_abs(x)
        rise = wide.divide(wide.multiply(x, x), wide.add(ONE, wide.hypot(x, ONE)))
        value = self._from(wide, wide.log1p(wide.add(size, rise)))
        return value if x == size else mp.mpf_neg(value)

    def acosh(self, x: Real) -> Real:
        wide = self._wider(ONE)
        excess = self.subtract(x, ONE)
        if sign(excess) not in (0, 1):
            return NAN
        root = mp.mpf_sqrt(wide.multiply(excess, wide.add(x, ONE)), wide.bits)
        return self._from(wide, wide.log1p(wide.add(excess, root)))

    def atanh(self, x: Real) -> Real:
        above, below = self.add(ONE, x), self.subtract(ONE, x)
        if (sign(above), sign(below)) != (1, 1):
            return self.subtract(self.log(above), self.log(below))
        wide = self._wider(ONE)
        return self._from(wide, mp.mpf_shift(wide.subtract(wide.log1p(x), wide.log1p(mp.mpf_neg(x))), -1))

    def hypot(self, a: Real, b: Real) -> Real:
        if INFINITY in (mp.mpf_abs(a), mp.mpf_abs(b)):
            return INFINITY
        wide = self._wider(ONE)
        return self._from(wide, mp.mpf_sqrt(wide.add(wide.multiply(a, a), wide.multiply(b, b)), wide.bits))

    def sin(self, x: Real) -> Real:
        return self._wave(x)[1]

    def cos(self, x: Real) -> Real:
        return self._wave(x)[0]

    def tan(self, x: Real) -> Real:
        cos, sin = self._wave(x)
        return self.divide(sin, cos if self.add(ONE, cos, mp.fnone) != ZERO else ZERO)

    def asin(self, x: Real) -> Real:
        return self.atan2(x, self._cathetus(x))

    def acos(self, x: Real) -> Real:
        return self.atan2(self._cathetus(x), x)

    def atan(self, x: Real) -> Real:
        return self.atan2(x, ONE)

    def atan2(self, y: Real, x: Real) -> Real:
        if NAN in (y, x):
            return NAN
        if y[1] and x[1]:
            self.reach = max(self.reach, abs(magnitude(y) - magnitude(x)))
        spend(self.bits**2 // 65536)
        return mp.mpf_atan2(y, x, self.bits, NEAREST)

    def truncate(self, x: Real) -> Real:
        self._note_argument(x)
        return mp.from_int(mp.to_int(x)) if is_finite(x) else NAN

    def saturate(self, x: Real, least: Real, largest: Real) -> Real:
        if x == NAN:
            return ZERO
        return least if mp.mpf_lt(x, least) else largest if mp.mpf_gt(x, largest) else self.trunc(x)

    def stop_gradient(self, x: Real) -> Real:
        return x

    def floor(self, x: Real) -> Real:
        whole, rest = self.nearest_whole(x)
        return mp.mpf_sub(whole, ONE, self.bits) if sign(rest) == -1 else whole

    def ceil(self, x: Real) -> Real:
        return mp.mpf_neg(self.floor(mp.mpf_neg(x)))

    def trunc(self, x: Real) -> Real:
        return self.ceil(x) if sign(x) == -1 else self.floor(x)

    def round(self, x: Real) -> Real:
        twice, rest = self.nearest_whole(mp.mpf_shift(x, 1))
        return mp.mpf_nint(mp.mpf_shift(twice, -1) if rest == ZERO else x) if x[1] else x

    def floor_divide(self, a: Real, b: Real) -> Real:
        if not is_finite(a) or b in (ZERO, NAN):
            return NAN
        if not is_finite(b):
            return mp.fnone if sign(a) == sign(mp.mpf_neg(b)) else ZERO
        return self.floor(self.divide(a, b))

    def remainder(self, a: Real, b: Real) -> Real:
        whole = self.floor_divide(a, b)
        return a if whole == ZERO else self.subtract(a, self.multiply(whole, b))

    def nearest_whole(self, x: Real) -> tuple[Real, Real]:
        """And by how much x exceeds it."""
        if not x[1]:
            return x, ZERO if x == ZERO else NAN
        if magnitude(x) > self.bits - 2 * GUARD_BITS:
            # Its fraction is lost, which more bits will mend.
            self.reach, self.has_cancelled = max(self.reach, magnitude(x)), True
        whole = mp.mpf_nint(x)
        return whole, self.subtract(x, whole)

    def _is_pole(self, x: Real) -> bool:
        return sign(x) != 1 and self.nearest_whole(x)[1] == ZERO

    def _special(self, function: Callable[[Real, int], Real], x: Real) -> Real:
        self.reach = max(self.reach, abs(magnitude(x)))
        if abs(magnitude(x)) > 4 * self.bits or self.bits > MAX_SPECIAL_BITS:
            raise OutOfRange
        spend(self.bits**3 >> 21)
        return mp.mpf_pos(function(x, self.bits + GUARD_BITS), self.bits, NEAREST)

    def _cathetus(self, x: Real) -> Real:
        return self.power(self.multiply(self.subtract(ONE, x), self.add(ONE, x)), mp.fhalf)

    def _wave(self, x: Real) -> list[Real]:
        self._note_argument(x)
        return list(mp.mpf_cos_sin(x, self.bits, NEAREST))

    def _note_argument(self, x: Real) -> None:
        if x[1]:
            if magnitude(x) > self.argument_bits:
                raise OutOfRange
            self.reach = max(self.reach, -magnitude(x))

    def _note_saturation(self, x: Real) -> None:
        self._note_argument(x)
        if x[1]:
            self.reach = max(self.reach, 3 * abs(mp.to_int(x)))

    def _wider(self, x: Real) -> "Arithmetic":
        """Enough bits to add 1 to x and take it away again."""
        small = min(max(-magnitude(x), 0), 4 * self.bits) if x[1] else 0
        wide = Arithmetic(self.bits + 2 * GUARD_BITS + small)
        wide.argument_bits = max(wide.argument_bits, self.argument_bits)
        return wide

    def _from(self, wide: "Arithmetic", x: Real) -> Real:
        self.reach = max(self.reach, wide.reach)
        self.has_cancelled |= wide.has_cancelled
        return mp.mpf_pos(x, self.bits, NEAREST)
