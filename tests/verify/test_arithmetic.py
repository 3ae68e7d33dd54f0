"""The special functions of the numeric check, against mpmath's own at a higher precision."""

from fractions import Fraction

import mpmath
import pytest

from opsmith.verify.numeric.arithmetic import NAN, Arithmetic

BITS = 200
mp = mpmath.MPContext()
mp.prec = 2 * BITS
EVERYWHERE = ["-41.25", "-0.375", "1e-20", "0.625", "3.5", "12345.5"]


@pytest.mark.parametrize(
    ("name", "orders", "right", "points"),
    [
        ("lgamma", [], lambda x: mp.log(abs(mp.gamma(x))), EVERYWHERE),
        ("digamma", [], mp.digamma, EVERYWHERE),
        ("polygamma", [1], lambda x: mp.psi(1, x), EVERYWHERE),
        ("polygamma", [8], lambda x: mp.psi(8, x), EVERYWHERE),
        (
            "erfcx_derivative",
            [2],
            lambda x: mp.diff(lambda u: mp.exp(u * u) * mp.erfc(u), x, 2),
            EVERYWHERE[1:],
        ),
        ("erfinv", [], mp.erfinv, ["-0.375", "1e-20", "0.5", "0.999999999999"]),
        ("asinh", [], mp.asinh, EVERYWHERE),
    ],
)
def test_it_has_all_its_bits(name, orders, right, points):
    math = Arithmetic(BITS)
    for x in map(math.number, map(Fraction, points)):
        found = mp.mpf(getattr(math, name)(*map(math.number, orders), x))
        assert abs(found / right(mp.mpf(x)) - 1) < mp.ldexp(1, 4 - BITS)


@pytest.mark.parametrize(
    ("name", "x"), [("lgamma", -3), ("digamma", 0), ("erfinv", 1), ("atanh", -1), ("acos", 2)]
)
def test_it_has_no_value_at_a_pole_or_outside_its_domain(name, x):
    math = Arithmetic(BITS)
    assert getattr(math, name)(math.number(x)) == NAN
