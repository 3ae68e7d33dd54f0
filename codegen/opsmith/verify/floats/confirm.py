"""Tries a suspect against the forward as it is written and its derived gradient, at high precision."""

import random
from collections.abc import Iterator
from fractions import Fraction
from itertools import cycle

import numpy as np

from opsmith.ir.expr import Uniform
from opsmith.verify.budget import spend
from opsmith.verify.floats.nearby import ways_in
from opsmith.verify.floats.rules import LARGEST, is_lost, is_unexplained, limit
from opsmith.verify.floats.screen import Suspect
from opsmith.verify.floats.tape import draws
from opsmith.verify.numeric.arithmetic import Arithmetic, OutOfRange, to_float
from opsmith.verify.numeric.arrays import STEPS_PER_NODE, Array
from opsmith.verify.numeric.comparison import BASE_BITS
from opsmith.verify.numeric.evaluate import Evaluation
from opsmith.verify.numeric.points import Point, Space
from opsmith.verify.program import DERIVED

_MOST_BITS = 1024
_ARGUMENT_BITS = 320  # Enough for erf(exp(100)).
_SHAKES = 4
_STEPS = 2.0**-80, 2.0**-112
_CONVERGED = 2.0**-24


class Trial:
    def __init__(self, suspect: Suspect, roundoff: float) -> None:
        self._suspect, self._roundoff = suspect, Fraction(roundoff)
        self._space, self._program = suspect.probe.space, suspect.probe.space.program
        self._prefix = "" if suspect.name in self._program.definitions else DERIVED
        self._bits = BASE_BITS
        self.point = suspect.probe.point()

    def right_value(self) -> float | None:
        """None unless the suspect is confirmed."""
        try:
            right, has_value = self._value(self.point)
            if np.isnan(right):
                near, nearer = (np.array([self._value(p)[0] for p in self._nudged(h)]) for h in _STEPS)
                right = float(limit(near, nearer, has_value and bool(self._prefix), _CONVERGED))
            found, exact = np.array(self._suspect.found, np.float64), np.array(right)
            if not is_lost(found, exact):
                return None
            moved = np.array([self._value(point)[0] for point in self._shaken()])
        except OutOfRange:
            return None
        spread = np.fmax.reduce(np.abs(moved - right), initial=0)
        return right if is_unexplained(found, exact, spread, np.array(self._suspect.usual)) else None

    def _value(self, point: Point) -> tuple[float, bool]:
        """The element, and whether the forward has a value. Without one, the element has none either."""
        # An evaluation counts its steps as if they had the least precision.
        spend(cost(self._space, point) * ((self._bits // BASE_BITS) ** 2 - 1))
        math = Arithmetic(self._bits)
        math.argument_bits = _ARGUMENT_BITS
        given = {
            node: Array(point.shape(node.axes), [math.number(Fraction(x)) for x in draws(node, point)])
            for node in self._program.all_nodes
            if isinstance(node, Uniform)
        }
        at = Evaluation(self._program, point, math, given=given)
        outputs = [x for output in self._program.outputs for x in at.value(output).items]
        value = at.tensor(self._suspect.name, self._prefix)[self._suspect.element]
        # A gradient may lose the bits between two terms several times over.
        if self._bits < min(BASE_BITS // 2 + 3 * math.reach, _MOST_BITS):
            self._bits *= 2
            return self._value(point)
        has_value = all(abs(to_float(output)) < LARGEST for output in outputs)
        return to_float(value) if has_value else np.nan, has_value

    def _nudged(self, step: float) -> Iterator[Point]:
        for way in ways_in(self._suspect.probe):
            shifts = {
                name: [
                    Fraction(share * step**power) * (abs(x) or 1)
                    for x, share in zip(self.point.values[name], cycle(shares))
                ]
                for name, (shares, power) in way.items()
            }
            yield self.point.moved(shifts, Fraction(1))

    def _shaken(self) -> Iterator[Point]:
        """In opposite pairs, so that a step close by is crossed."""
        generator, values = random.Random(0), self.point.values
        for _ in range(_SHAKES // 2):
            ways = {
                name: [x * generator.choice((1, -1)) * generator.randint(32, 96) / 64 for x in values[name]]
                for name in self._space.reals
            }
            yield from (self.point.moved(ways, sign * self._roundoff) for sign in (1, -1))


def cost(space: Space, point: Point) -> int:
    """About the steps of one evaluation."""
    return len(space.program.all_nodes) * (STEPS_PER_NODE + space.elements(point))
