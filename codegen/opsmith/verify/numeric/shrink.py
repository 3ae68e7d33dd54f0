"""Makes a mismatch as small and as round as it will go."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from opsmith.verify.budget import OutOfSteps, OutOfTime, limited
from opsmith.verify.numeric.arithmetic import is_larger
from opsmith.verify.numeric.comparison import Comparison, Mismatch
from opsmith.verify.numeric.points import Point

SHRINK_STEPS = 200_000
VISIBLE_BITS = -10
MAX_DIGITS = 40
_SIMPLEST = tuple(map(Fraction, ("1", "2", "-1", "0", "-2", "3", "1/2", "-1/2")))


def shrink(comparison: Comparison, mismatch: Mismatch) -> Mismatch:
    shrinker = _Shrinker(comparison, mismatch)
    with suppress(OutOfSteps, OutOfTime), limited(steps=SHRINK_STEPS):
        for _ in range(2):
            shrinker.shorten_axes()
            shrinker.round_values()
    return shrinker.best


class _Shrinker:
    def __init__(self, comparison: Comparison, mismatch: Mismatch) -> None:
        self._comparison, self._space = comparison, comparison.space
        self.best = mismatch

    def shorten_axes(self) -> None:
        for name in sorted(self._space.size_params):
            self._round(name, 0)
        for axis in self._space.free_axes:
            point = self.best.point
            windows = [(n, skip) for n in (1, 2) for skip in range(min(point.lengths[axis] - n + 1, 8))]
            for size, skip in windows:
                if size < point.sizes[axis] and self._accept(
                    self._space.resized(point, {axis: size}, {axis: skip})
                ):
                    break
            fails = 2
            while fails + 1 < self.best.point.sizes[axis]:
                middle = (fails + self.best.point.sizes[axis]) // 2
                if not self._accept(self._space.resized(self.best.point, {axis: middle})):
                    fails = middle

    def round_values(self) -> None:
        for name in self._space.names:
            count = len(self.best.point.values[name])
            if count > 1 and len(set(self.best.point.values[name])) > 1:
                uniform = (self._space.changed(self.best.point, name, (v,) * count) for v in _SIMPLEST[:4])
                if any(map(self._accept, uniform)):
                    continue
            if count > 2 and len(set(self.best.point.values[name])) == 1:
                self._round(name, None)
                continue
            for element in range(count):
                self._round(name, element)

    def _round(self, name: str, element: int | None) -> None:
        """One element, or with None all of them together."""
        values = self.best.point.values[name]
        for candidate in _rounder(values[element or 0]):
            changed = tuple(candidate if element in (i, None) else value for i, value in enumerate(values))
            if self._accept(self._space.changed(self.best.point, name, changed)):
                return

    def _accept(self, point: Point | None) -> bool:
        found = self._comparison.mismatches(point, [self.best.gradient]) if point else None
        if not found or found[0].kind is not self.best.kind:
            return False
        if _is_visible(self.best) and not _is_visible(found[0]):
            return False
        self.best = found[0]
        return True


def _is_visible(mismatch: Mismatch) -> bool:
    return is_larger(mismatch.error, mismatch.right, VISIBLE_BITS)


def _rounder(value: Fraction) -> Iterator[Fraction]:
    """Numbers that are rounder than this one, the roundest first."""
    seen = set()
    exponent = len(str(abs(value.numerator))) - len(str(value.denominator))
    units = [Fraction(10) ** (exponent - digits) for digits in range(MAX_DIGITS)]
    nearby = ((value // unit + up) * unit for unit in units for up in (0, 1))
    for candidate in (*_SIMPLEST, *nearby):
        if candidate == value:
            return
        if candidate not in seen:
            seen.add(candidate)
            yield candidate
