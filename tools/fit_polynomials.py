"""Fits the polynomials of runtime/device/special_functions.h, and prints runtime/device/polynomials.h.

Each is its function's Chebyshev series, cut at the least degree at which the relative error is under an
eighth of the type's epsilon.

    python tools/fit_polynomials.py > runtime/device/polynomials.h
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import mpmath
import numpy as np

mp = mpmath.MPContext()
mp.dps = 60
Real = Any
POINTS = 48
TYPES = {"float": np.float32, "double": np.float64}
HEAD = """\
// Written by tools/fit_polynomials.py. Do not edit.
#pragma once

#include "libm.h"

namespace opsmith::fitted {
// clang-format off
"""


@dataclass(frozen=True)
class Fit:
    """A function of t over -reach <= t <= reach."""

    name: str
    meaning: str
    function: Callable[[Real], Real]
    reach: float = 1


@cache
def erfcx(x: Real) -> Real:
    return mp.exp(x * x) * mp.erfc(x)


def erfcx_divisor(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return (1 / erfcx(x) - 1) / (2 * x)


def erfcx_descent(t: Real) -> Real:
    x = 3 * (1 + t) / (1 - t)
    return (2 / mp.sqrt(mp.pi) - 2 * x * erfcx(x)) / erfcx(x) ** 2


def erfinv_ratio(w: Real) -> Real:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def digamma_rest(t: Real) -> Real:
    x, root = (4 + 2 * t) / (1 - t), mp.findroot(mp.digamma, 1.46)
    return (mp.digamma(x) - mp.log(x / root)) * x / (x - root)


FITS = (
    Fit("erfcx_divisor", "(1 / erfcx(x) - 1) / 2x, of t = 1 - 6 / (x + 3) for x >= 0", erfcx_divisor),
    Fit("erfcx_descent", "-erfcx'(x) / erfcx(x)^2, of the same t", erfcx_descent),
    Fit(
        "erfinv_middle",
        "erfinv(x) / x, of t = w - 2 for w = -log(1 - x^2) up to 4",
        lambda t: erfinv_ratio(t + 2),
        reach=2,
    ),
    Fit("erfinv_tail", "The same of t = sqrt(w) - 3, up to w = 16", lambda t: erfinv_ratio((t + 3) ** 2)),
    Fit(
        "erfinv_far_tail",
        "The same of t = sqrt(w) - 5, up to w = 36.1. No float is so near to 1",
        lambda t: erfinv_ratio((t + 5) ** 2),
        reach=1.01,
    ),
    Fit(
        "digamma_rest",
        "(digamma(x) - log(x / root)) x / (x - root), of t = 1 - 6 / (x + 2) for x >= 1",
        digamma_rest,
    ),
)


def chebyshev_series(fit: Fit) -> tuple[list[Real], Real]:
    """Its coefficients, and the function's least magnitude."""
    angles = [mp.pi * (2 * k + 1) / (2 * POINTS) for k in range(POINTS)]
    values = [fit.function(fit.reach * mp.cos(angle)) for angle in angles]
    series = [
        mp.fdot(values, (mp.cos(n * angle) for angle in angles)) * (2 if n else 1) / POINTS
        for n in range(POINTS)
    ]
    return series, min(map(abs, values))


def in_powers(series: list[Real], reach: float) -> list[Real]:
    powers = np.polynomial.chebyshev.cheb2poly(np.array(series, object))
    return [coefficient / mp.mpf(reach) ** n for n, coefficient in enumerate(powers)]


def definitions(fit: Fit) -> str:
    series, least = chebyshev_series(fit)
    text = f"\n// {fit.meaning}.\n"
    for name, dtype in TYPES.items():
        allowed = least * float(np.finfo(dtype).eps) / 8
        terms = next(n for n in range(1, POINTS - 4) if mp.fsum(series[n:], absolute=True) < allowed)
        literals = [str(dtype(c)) + "f" * (name == "float") for c in in_powers(series[:terms], fit.reach)]
        body = textwrap.fill(
            f"return horner(t, {', '.join(literals)});",
            110,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
        text += f"OPSMITH_DEVICE {name} {fit.name}({name} t) {{\n{body}\n}}\n"
    return text


def header() -> str:
    return HEAD + "".join(map(definitions, FITS)) + "\n// clang-format on\n} // namespace opsmith::fitted\n"


if __name__ == "__main__":
    print(header(), end="")
