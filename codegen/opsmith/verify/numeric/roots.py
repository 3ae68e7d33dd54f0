"""Finds where some functions of one variable change sign."""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import pairwise
from math import ceil, floor

from opsmith.verify.numeric.arithmetic import ZERO, Real, is_finite, magnitude, to_fraction

Curves = Callable[[Fraction], Sequence[Real] | None]  # None where the variable may not have that value.
Sample = tuple[Fraction, Fraction]

ROUNDS = 3
MAX_STEPS = 48
MAX_MAGNITUDE = 2000
DENOMINATORS = (10**6, 10**15, 10**40)


class Line:
    def __init__(self, curves: Curves, *, is_integer: bool) -> None:
        self._curves = curves
        self._is_integer = is_integer
        self._heights: dict[Fraction, list[Fraction | None]] = {}

    def roots(self, grid: Iterable[Fraction]) -> list[Fraction]:
        """On integers, the two neighbours of each crossing. Each round looks between the last one's finds."""
        known = {t for t in grid if self._at(t)}
        roots: set[Fraction] = set()
        bracketed: set[tuple[int, Fraction]] = set()
        for _ in range(ROUNDS):
            ordered, extrema = sorted(known), set()
            for curve in range(len(self._at(ordered[0])) if ordered else 0):
                samples = [(t, height) for t in ordered if (height := self._at(t)[curve]) is not None]
                for left, right in pairwise(samples):
                    if (left[1] == 0) != (right[1] == 0):
                        roots.add(left[0] if left[1] == 0 else right[0])
                    elif left[1] * right[1] < 0 and (curve, left[0]) not in bracketed:
                        found = self._crossing(curve, left, right)
                        roots.update(found)
                        bracketed.update((curve, t) for t in (left[0], *found))
                dips = map(self._dip, samples, samples[1:], samples[2:])
                extrema.update(t for t in dips if t is not None)
            fresh = {t for t in (roots | extrema) - known if self._at(t)}
            if not fresh:
                break
            known |= fresh
        return sorted(roots)

    def _at(self, t: Fraction) -> list[Fraction | None]:
        if t not in self._heights:
            self._heights[t] = [_height(value) for value in self._curves(t) or ()]
        return self._heights[t]

    def _crossing(self, curve: int, left: Sample, right: Sample) -> list[Fraction]:
        """The secant method, kept inside the bracket by bisection."""
        previous, latest = left, right
        for step in range(MAX_STEPS):
            middle = (left[0] + right[0]) / 2
            guess = middle
            if latest[1] != previous[1] and step % 4 != 3:
                guess = latest[0] - latest[1] * (latest[0] - previous[0]) / (latest[1] - previous[1])
            guess = self._rounded(guess if left[0] < guess < right[0] else middle)
            if not left[0] < guess < right[0] and self._is_integer:
                guess = Fraction(floor(middle))
            heights = self._at(guess) if left[0] < guess < right[0] else []
            if not heights or (height := heights[curve]) is None:
                break
            if height == 0:
                return [guess]
            previous, latest = latest, (guess, height)
            left, right = (latest, right) if (height > 0) == (left[1] > 0) else (left, latest)
        return [left[0], right[0]] if self._is_integer else [latest[0]]

    def _dip(self, left: Sample, middle: Sample, right: Sample) -> Fraction | None:
        """Where a curve that comes towards zero and turns back is lowest, if it is a parabola."""
        (a, fa), (b, fb), (c, fc) = left, middle, right
        if fa * fb <= 0 or fb * fc <= 0 or abs(fb) >= min(abs(fa), abs(fc)):
            return None
        before, after = (b - a) * (fb - fc), (b - c) * (fb - fa)
        return self._rounded(b - ((b - a) * before - (b - c) * after) / (2 * (before - after)))

    def _rounded(self, t: Fraction) -> Fraction:
        """A simple fraction if the value is one, but for rounding."""
        if self._is_integer:
            return Fraction(round(t))
        for denominator in DENOMINATORS:
            simple = t.limit_denominator(denominator)
            if abs(simple - t) * denominator**3 < abs(t):
                return simple
        return Fraction(round(t * 2**300), 2**300)


def round_number_between(low: Fraction, high: Fraction) -> Fraction:
    """A number with few decimal digits, strictly between two others."""
    unit = Fraction(10 ** len(str(ceil(high - low))))
    while (candidate := round((low + high) / 2 / unit) * unit) <= low or candidate >= high:
        unit /= 10
    return candidate


def _height(value: Real) -> Fraction | None:
    if not is_finite(value):
        return None
    if value != ZERO and abs(magnitude(value)) > MAX_MAGNITUDE:
        return (-1 if value[0] else 1) * Fraction(2) ** (
            MAX_MAGNITUDE if magnitude(value) > 0 else -MAX_MAGNITUDE
        )
    return to_fraction(value)
