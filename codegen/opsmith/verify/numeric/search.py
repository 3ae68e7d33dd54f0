"""Looks for points at which gradients differ."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from sympy import Symbol

from opsmith.verify.budget import OutOfSteps, limited
from opsmith.verify.numeric.boundaries import Boundaries
from opsmith.verify.numeric.comparison import Comparison, Mismatch, MismatchKind
from opsmith.verify.numeric.points import Point
from opsmith.verify.program import DERIVED


class Effort(NamedTuple):
    draws: int
    starts: int
    steps: int


QUICK = Effort(draws=12, starts=4, steps=50_000)
THOROUGH = Effort(draws=60, starts=60, steps=300_000)
# Windows and scans need more elements at each point than sums do, and may have these steps for each draw.
STEPS_PER_ORDERED_DRAW = 25_000
STEPS_TO_DECIDE = 2_000_000


class Search:
    """It keeps the first mismatch of each kind for each gradient, and drops a gradient once it is refuted."""

    def __init__(self, comparison: Comparison, gradients: Sequence[str]) -> None:
        self.comparison = comparison
        self.found: dict[str, dict[MismatchKind, Mismatch]] = {gradient: {} for gradient in gradients}
        self.tried = 0
        self._draws = comparison.space.random_points(seed=1)

    @cached_property
    def boundaries(self) -> Boundaries:
        own = [Symbol(self.comparison.prefix + gradient) for gradient in self.found]
        own += [Symbol(DERIVED + gradient) for gradient in self.found]
        return Boundaries(self.comparison, [*own, *self.comparison.program.outputs])

    def refutation(self, gradient: str) -> Mismatch | None:
        return next((mismatch for mismatch in self.found[gradient].values() if mismatch.refutes), None)

    @property
    def unrefuted(self) -> list[str]:
        return [gradient for gradient in self.found if not self.refutation(gradient)]

    def at_random(self, *, is_thorough: bool = False) -> None:
        effort = THOROUGH if is_thorough else QUICK
        steps = effort.steps
        if self.comparison.space.ordered:
            steps = STEPS_PER_ORDERED_DRAW * effort.draws if self.tried else STEPS_TO_DECIDE
        self._try(self._draws, steps, until=self.tried + effort.draws)

    def on_boundaries(self, *, is_thorough: bool = False) -> None:
        effort = THOROUGH if is_thorough else QUICK
        if self.unrefuted and (
            start := self.small_point() or next(self.comparison.space.small_points(seed=2), None)
        ):
            self._try(
                self.boundaries.points(start, starts=effort.starts, is_thorough=is_thorough), effort.steps
            )

    def small_point(self) -> Point | None:
        """One in the forward's domain."""
        points = self.comparison.space.small_points(seed=2)
        return next((point for point in points if self.comparison.mismatches(point, ()) is not None), None)

    def _try(self, points: Iterable[Point], steps: int, until: int | None = None) -> None:
        if not self.unrefuted:
            return
        # A long program gets more steps, so that it is tried at as many points as a short one.
        with (
            suppress(OutOfSteps),
            limited(steps=steps * (1 + len(self.comparison.program.definitions) // 30)),
        ):
            for point in points:
                mismatches = self.comparison.mismatches(point, self.unrefuted)
                if mismatches is None and point.sizes != point.lengths:
                    # A long sum whose terms vary with the index is out of reach, unless they are all 0.
                    for name in self.comparison.program.variant.wrt:
                        point = point.with_values(name, (0 * value for value in point.values[name]))
                    mismatches = self.comparison.mismatches(point, self.unrefuted)
                self.tried += mismatches is not None
                if mismatches and point.sizes != point.lengths:
                    # The repeated element may have made a tie, behind which a plain error would hide.
                    mirrored = replace(point, values={k: v[::-1] for k, v in point.values.items()})
                    mismatches += self.comparison.mismatches(mirrored, self.unrefuted) or []
                for mismatch in mismatches or ():
                    self.found[mismatch.gradient].setdefault(mismatch.kind, mismatch)
                if self.tried == until or not self.unrefuted:
                    return
