"""Measures each scalar function's largest error in ulps, on compiled kernels, against mpmath.

python benchmarks/function_accuracy.py [--target TARGET] [--points N] [--seed N]
"""

import argparse
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

import opsmith
from opsmith.spec import parse_spec
from opsmith.spec.model import Spec

mp = mpmath.MPContext()
mp.prec = 160
DTYPES = ("float32", "float64")
INF = math.inf
BLOCK = 20  # Points are drawn in blocks, so that a short run has the first points of a long one.


@dataclass(frozen=True)
class Function:
    """`slope` is the derivative in x. The points lie between `low` and `high`, and crowd round `marks`.

    Where the value is a sum that can cancel, errors are in ulps of `scale`, if that is the larger.
    """

    call: str
    value: Callable[..., Any]
    slope: Callable[..., Any]
    low: float = -INF
    high: float = INF
    marks: tuple[float, ...] = ()
    scale: Callable[..., Any] = lambda *_: 0

    @property
    def has_two_arguments(self) -> bool:
        return "z" in self.call


def erfcx(x: Any, order: int = 0) -> Any:
    """Or a derivative of it."""
    if x > 1e4:
        terms = (
            mp.rf(0.5, k) * (-1) ** k * mp.ff(-2 * k - 1, order) * x ** (-2 * k - 1 - order) for k in range(8)
        )
        return mp.fsum(terms) / mp.sqrt(mp.pi)
    with mp.extraprec(100):
        y, rate = mp.exp(x * x) * mp.erfc(x), 2 / mp.sqrt(mp.pi)
        return [y, 2 * x * y - rate, (2 + 4 * x * x) * y - 2 * x * rate][order]


def erfinv(x: Any) -> Any:
    return mp.erfinv(x) if abs(x) > 1e-30 else x * mp.sqrt(mp.pi) / 2


def polygamma(order: int, x: Any) -> Any:
    if x > 0:
        return mp.psi(order, x + 1) + mp.fac(order) / (-x) ** (order + 1)
    sin, cos = mp.sinpi(x) / mp.pi, mp.cospi(x)
    return (-1) ** order * mp.psi(order, 1 - x) + [-cos / sin, 1 / sin**2, -2 * cos / sin**3][order]


def loggamma(x: Any) -> Any:
    return mp.re(mp.loggamma(x))


def bell(x: Any) -> Any:
    return 2 * mp.exp(-x * x) / mp.sqrt(mp.pi)


def sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


def exact(operation: Callable[..., Any]) -> Callable[..., Any]:
    def value(*arguments: Any) -> Any:
        result = Fraction(operation(*(Fraction(float(x)) for x in arguments)))
        return mp.mpf(result.numerator) / result.denominator

    return value


def flat(*_: Any) -> Any:
    return mp.zero


def mirror_image(x: Any) -> Any:
    """The size of the terms that the reflection formulas subtract."""
    return 1 + mp.log(1 - x) if x < 0 else 0


FUNCTIONS = (
    Function("exp(x)", mp.exp, mp.exp, -800, 800),
    Function("expm1(x)", mp.expm1, mp.exp, -800, 800),
    Function("exp2(x)", lambda x: 2**x, lambda x: 2**x * mp.ln2, -1100, 1100),
    Function("log(x)", mp.log, lambda x: 1 / x, 0, marks=(1,)),
    Function("log1p(x)", mp.log1p, lambda x: 1 / (1 + x), -1, marks=(-1,)),
    Function("log2(x)", lambda x: mp.log(x) / mp.ln2, lambda x: 1 / (x * mp.ln2), 0, marks=(1,)),
    Function("sigmoid(x)", sigmoid, lambda x: sigmoid(x) * sigmoid(-x), -800, 800),
    Function("softplus(x)", lambda x: mp.log1p(mp.exp(x)), sigmoid, -800, 800),
    Function(
        "logaddexp(x, z)",
        lambda x, z: max(x, z) + mp.log1p(mp.exp(-abs(x - z))),
        lambda x, z: sigmoid(x - z),
        scale=lambda x, z: min(abs(x - z) + 1, 1e3) * mp.exp(-abs(x - z)),
    ),
    Function("sqrt(x)", mp.sqrt, lambda x: 1 / (2 * mp.sqrt(x)), 0),
    Function("hypot(x, z)", mp.hypot, lambda x, z: x / mp.hypot(x, z), -1e38, 1e38),
    Function("sin(x)", mp.sin, mp.cos, marks=(math.pi,)),
    Function("cos(x)", mp.cos, lambda x: -mp.sin(x), marks=(math.pi / 2,)),
    Function("tan(x)", mp.tan, lambda x: mp.sec(x) ** 2, marks=(math.pi / 2, math.pi)),
    Function("asin(x)", mp.asin, lambda x: 1 / mp.sqrt(1 - x * x), -1, 1, (-1, 1)),
    Function("acos(x)", mp.acos, lambda x: -1 / mp.sqrt(1 - x * x), -1, 1, (-1, 1)),
    Function("atan(x)", mp.atan, lambda x: 1 / (1 + x * x)),
    Function("atan2(x, z)", mp.atan2, lambda x, z: z / (x * x + z * z)),
    Function("sinh(x)", mp.sinh, mp.cosh, -800, 800),
    Function("cosh(x)", mp.cosh, mp.sinh, -800, 800),
    Function("tanh(x)", mp.tanh, lambda x: mp.sech(x) ** 2, -800, 800),
    Function("asinh(x)", mp.asinh, lambda x: 1 / mp.sqrt(x * x + 1)),
    Function("acosh(x)", mp.acosh, lambda x: 1 / mp.sqrt(x * x - 1), 1, marks=(1,)),
    Function("atanh(x)", mp.atanh, lambda x: 1 / (1 - x * x), -1, 1, (-1, 1)),
    Function("erf(x)", mp.erf, bell, -40, 40),
    Function("erfc(x)", mp.erfc, lambda x: -bell(x), -40, 40),
    Function("erfcx(x)", erfcx, lambda x: erfcx(x, 1), -40),
    Function("erfcx_derivative(1, x)", lambda x: erfcx(x, 1), lambda x: erfcx(x, 2), -40, marks=(1,)),
    Function("erfinv(x)", erfinv, lambda x: 1 / bell(erfinv(x)), -1, 1, (-1, 1)),
    Function("loggamma(x)", loggamma, lambda x: polygamma(0, x), marks=(1, 2, -3), scale=mirror_image),
    Function(
        "digamma(x)",
        lambda x: polygamma(0, x),
        lambda x: polygamma(1, x),
        marks=(1.4616321449683622, -3),
        scale=mirror_image,
    ),
    Function("trigamma(x)", lambda x: polygamma(1, x), lambda x: polygamma(2, x), marks=(-3,)),
    Function("floor(x)", exact(math.floor), flat, marks=(-3, 1)),
    Function("ceiling(x)", exact(math.ceil), flat, marks=(-3, 1)),
    Function("round(x)", exact(round), flat, marks=(-1.5, 0.5, 2.5)),
    Function("trunc(x)", exact(math.trunc), flat, marks=(-3, 1)),
    Function("x // z", exact(lambda x, z: x // z), flat),
    Function("x % z", exact(lambda x, z: x % z), lambda x, z: mp.one),
)


def draw(function: Function, dtype: str, count: int, seed: int) -> Any:
    """A third is within 8 of 0. The others have any exponent, moderate ones, or lie close to a mark."""
    info, kept, rng = np.finfo(dtype), np.empty(0, dtype), np.random.default_rng(seed)
    while len(kept) < count:
        signs = rng.choice([-1, 1], (3, BLOCK))
        anywhere = signs[0] * 2 ** rng.uniform(info.minexp, info.maxexp, BLOCK)
        moderate = signs[1] * 2 ** rng.uniform(-12, 12, BLOCK)
        close = rng.choice([0, *function.marks], BLOCK) + signs[2] * 2 ** rng.uniform(-info.nmant, 0, BLOCK)
        x = rng.permutation(np.concatenate([rng.uniform(-8, 8, BLOCK * 3 // 2), anywhere, moderate, close]))
        x = x.astype(dtype)
        is_pole = ("gamma" in function.call) & (x <= 0) & (x == np.rint(x))
        kept = np.concatenate([kept, x[(function.low < x) & (x < function.high) & (x != 0) & ~is_pole]])
    return kept[:count]


def ulps(found: float, right: Any, scale: Any, dtype: str) -> float:
    """An infinity counts as the power of 2 after the largest number. A subnormal may be taken for 0."""
    info = np.finfo(dtype)
    if math.isnan(found):
        return INF
    limit = mp.ldexp(1, info.maxexp)
    found, right = (max(min(x, limit), -limit) for x in (mp.mpf(found), right))
    if abs(right) < float(info.smallest_normal) and abs(found) <= float(info.smallest_normal):
        return 0
    exponent = max(mp.frexp(max(abs(right), scale))[1] - 1, info.minexp)
    return float(mp.ldexp(abs(found - right), info.nmant - exponent))


def errors(function: Function, dtype: str, point: list[Any], y: float, dx: float) -> tuple[float, float]:
    """The slope's error is divided by its condition number, if that is over 1."""
    slope, step = function.slope(*point), mp.ldexp(1, -80)
    slope_error = ulps(dx, slope, 0, dtype)
    if 1 < slope_error < INF and slope:
        moved = ([*point[:i], x * (1 - step), *point[i + 1 :]] for i, x in enumerate(point))
        slope_error /= max(1, float(sum(abs(function.slope(*other) / slope - 1) for other in moved) / step))
    return ulps(y, function.value(*point), function.scale(*point), dtype), slope_error


def every_function() -> Spec:
    """One op, with a row for each function."""
    branches = "".join(f"({function.call}, row == {row}), " for row, function in enumerate(FUNCTIONS))
    text = (
        "op: every_function\naxes: {row: 'x.shape[:1]', col: 'x.shape[1:]'}\n"
        "inputs: {x: [row, col], z: [row, col]}\noutputs: {y: [row, col]}\n"
        f"forward: y = Piecewise({branches}(0, True))"
    )
    return parse_spec(text)


def largest_errors(op: Any, dtype: str, points: int, seed: int) -> Iterator[tuple[str, float, float]]:
    """Each function's call, with the largest error of its value and of its slope."""
    x, z = (np.stack([draw(function, dtype, points, 2 * seed + i) for function in FUNCTIONS]) for i in (0, 1))
    y, dx = op.forward(x, z).y, op.backward(np.ones_like(x), x=x, z=z).dx
    for function, *rows in zip(FUNCTIONS, x.tolist(), z.tolist(), y.tolist(), dx.tolist(), strict=True):
        found = [
            errors(function, dtype, list(map(mp.mpf, column[: 1 + function.has_two_arguments])), *column[2:])
            for column in zip(*rows, strict=True)
        ]
        yield function.call, *np.max(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--target", help="emulator, nvidia or amd")
    parser.add_argument("--points", type=int, default=10_000, help="for each function and type")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    op = opsmith.load(every_function(), target=options.target)
    print("| Function | float32 | float64 | Slope, float32 | Slope, float64 |\n" + "| --- " * 5 + "|")
    columns = (largest_errors(op, dtype, options.points, options.seed) for dtype in DTYPES)
    for (call, *single), (_, *double) in zip(*columns, strict=True):
        figures = (f"{figure:.3g}" for pair in zip(single, double, strict=True) for figure in pair)
        print(f"| `{call}` | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
