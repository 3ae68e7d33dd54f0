"""Finds where some functions of one variable change sign."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from math import ceil, floor

from opsmith.verify.budget import spend
from opsmith.verify.numeric import arithmetic as real
from opsmith.verify.numeric.arithmetic import ZERO, Arithmetic, Real, is_finite, is_larger, magnitude, sign

Curves = Callable[[Fraction], Sequence[Real] | None]  # None where the variable may not have that value.
Sample = tuple[Fraction, Real]

ROUNDS = 3
MAX_CROSSINGS = 4
MAX_STEPS = 48
MAX_DENOMINATOR = 10**18
STEPS_PER_POINT = 20


class RootFinder:
    def __init__(self, curves: Curves, bits: int, *, is_integer: bool) -> None:
        self._curves = curves
        self._math = Arithmetic(bits)
        self._is_integer = is_integer
        self._heights: dict[Fraction, Sequence[Real]] = {}

    def roots(self, grid: Iterable[Fraction]) -> list[Fraction]:
        """On integers, the two neighbours of each crossing. Each round looks between the last one's finds."""
        known = {t for t in grid if self._at(t)}
        roots: set[Fraction] = set()
        followed: dict[int, list[Fraction]] = {}
        for _ in range(ROUNDS):
            ordered = sorted(known)
            extrema: set[Fraction] = set()
            curves = zip(*map(self._at, ordered), strict=True)
            for heights, curve in {heights: curve for curve, heights in enumerate(curves)}.items():
                samples = [
                    (t, height) for t, height in zip(ordered, heights, strict=True) if is_finite(height)
                ]
                roots.update(self._roots_of(curve, samples, followed.setdefault(curve, [])))
                dips = map(self._dip, samples, samples[1:], samples[2:])
                extrema.update(t for t in dips if t is not None)
            fresh = {t for t in (roots | extrema) - known if self._at(t)}
            if not fresh:
                break
            known |= fresh
        return sorted(roots)

    def _roots_of(self, curve: int, samples: list[Sample], followed: list[Fraction]) -> Iterator[Fraction]:
        """Of a curve that crosses zero again and again, only the crossings nearest to 0."""
        steps = [pair for pair in pairwise(samples) if sign(pair[0][1]) != sign(pair[1][1])]
        for left, right in sorted(steps, key=lambda pair: abs(pair[0][0])):
            if ZERO in (left[1], right[1]):
                yield left[0] if left[1] == ZERO else right[0]
            elif len(followed) < MAX_CROSSINGS and not any(left[0] <= t <= right[0] for t in followed):
                found = self._crossing(curve, left, right)
                followed.append(sum(found) / Fraction(len(found)))
                yield from found

    def _at(self, t: Fraction) -> Sequence[Real]:
        if t not in self._heights:
            spend(STEPS_PER_POINT)
            self._heights[t] = self._curves(t) or ()
        return self._heights[t]

    def _crossing(self, curve: int, left: Sample, right: Sample) -> list[Fraction]:
        """The secant method, kept inside the bracket by bisection."""
        previous, latest, math = left, right, self._math
        for step in range(MAX_STEPS):
            share = math.divide(latest[1], math.subtract(latest[1], previous[1]))
            guess = middle = (left[0] + right[0]) / 2
            if share[1] and abs(magnitude(share)) < math.bits and step % 4 != 3:
                guess = latest[0] - real.to_fraction(share) * (latest[0] - previous[0])
            guess = self._rounded(guess)
            if not left[0] < guess < right[0]:
                guess = Fraction(floor(middle)) if self._is_integer else middle
            heights = self._at(guess) if left[0] < guess else ()
            if not heights or not is_finite(heights[curve]):
                break
            if heights[curve] == ZERO:
                return [guess]
            previous, latest = latest, (guess, heights[curve])
            left, right = (latest, right) if sign(latest[1]) == sign(left[1]) else (left, latest)
        return [left[0], right[0]] if self._is_integer else [latest[0]]

    def _dip(self, left: Sample, middle: Sample, right: Sample) -> Fraction | None:
        """Where a curve that comes towards zero and turns back is lowest, if it is a parabola."""
        (a, fa), (b, fb), (c, fc), math = left, middle, right, self._math
        if not (is_larger(fa, fb) and is_larger(fc, fb) and sign(fa) == sign(fb) == sign(fc)):
            return None
        before = math.multiply(math.number(b - a), math.subtract(fc, fb))
        after = math.multiply(math.number(c - b), math.subtract(fa, fb))
        share = math.divide(after, math.add(before, after))
        if not share[1] or magnitude(share) < -math.bits:
            return None
        return self._rounded((a + b + real.to_fraction(share) * (c - a)) / 2)

    def _rounded(self, t: Fraction) -> Fraction:
        """A simple fraction if the value is one, but for rounding."""
        if self._is_integer:
            return Fraction(round(t))
        spend(STEPS_PER_POINT)
        simple = t.limit_denominator(MAX_DENOMINATOR)
        is_simple = abs(simple - t) * MAX_DENOMINATOR**3 <= abs(t)
        return simple if is_simple else real.to_fraction(self._math.number(t))


def round_number_between(low: Fraction, high: Fraction) -> Fraction:
    """A number with few decimal digits, strictly between two others."""
    unit = Fraction(10 ** len(str(ceil(high - low))))
    while (candidate := round((low + high) / 2 / unit) * unit) <= low or candidate >= high:
        unit /= 10
    return candidate
