"""Looks for points at which gradients differ."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from sympy import Symbol

from opsmith.verify.budget import OutOfSteps, limited
from opsmith.verify.numeric.boundaries import Boundaries
from opsmith.verify.numeric.judge import Judge, Kind, Mismatch
from opsmith.verify.numeric.points import Point
from opsmith.verify.program import FORMULA

MAX_DRAWS = 300


class Effort(NamedTuple):
    draws: int
    starts: int
    steps: int


QUICK = Effort(draws=12, starts=4, steps=50_000)
THOROUGH = Effort(draws=60, starts=60, steps=300_000)


class Search:
    """It keeps the first mismatch of each kind for each gradient, and drops a gradient once it is refuted."""

    def __init__(self, judge: Judge, gradients: Sequence[str]) -> None:
        self.judge = judge
        self.found: dict[str, dict[Kind, Mismatch]] = {gradient: {} for gradient in gradients}
        self.tried = 0
        self._draws = islice(judge.space.random_points(seed=1), MAX_DRAWS)

    @cached_property
    def boundaries(self) -> Boundaries:
        own = [Symbol(FORMULA + gradient) for gradient in self.found if self.judge.prefix == FORMULA]
        return Boundaries(self.judge, [*own, *self.judge.program.outputs])

    def refutation(self, gradient: str) -> Mismatch | None:
        return next((mismatch for mismatch in self.found[gradient].values() if mismatch.refutes), None)

    @property
    def standing(self) -> list[str]:
        return [gradient for gradient in self.found if not self.refutation(gradient)]

    def at_random(self, *, is_thorough: bool = False) -> None:
        effort = THOROUGH if is_thorough else QUICK
        self._try(self._draws, effort.steps, until=self.tried + effort.draws)

    def on_boundaries(self, *, is_thorough: bool = False) -> None:
        if not self.standing:
            return
        effort = THOROUGH if is_thorough else QUICK
        start = self.small_point() or next(self.judge.space.small_points(seed=2))
        self._try(self.boundaries.points(start, starts=effort.starts, is_thorough=is_thorough), effort.steps)

    def small_point(self) -> Point | None:
        """One in the forward's domain."""
        points = islice(self.judge.space.small_points(seed=2), MAX_DRAWS)
        return next((point for point in points if self.judge.mismatches(point, ()) is not None), None)

    def _try(self, points: Iterable[Point], steps: int, until: int | None = None) -> None:
        if not self.standing:
            return
        with suppress(OutOfSteps), limited(steps=steps * self._cost):
            for point in points:
                mismatches = self.judge.mismatches(point, self.standing)
                self.tried += mismatches is not None
                if mismatches and point.sizes != point.lengths:
                    # The repeated element may have made a tie, behind which a plain error would hide.
                    mirrored = replace(point, values={k: v[::-1] for k, v in point.values.items()})
                    mismatches += self.judge.mismatches(mirrored, self.standing) or []
                for mismatch in mismatches or ():
                    self.found[mismatch.gradient].setdefault(mismatch.kind, mismatch)
                if self.tried == until or not self.standing:
                    return

    @property
    def _cost(self) -> int:
        """A long program gets more steps, so that it is tried at as many points as a short one."""
        return 1 + len(self.judge.program.definitions) // 30
