"""The forward's slopes by difference quotients, and whether it has one at a point."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from sympy import Expr

from opsmith.ir.forms import ArgTop, MaxOver
from opsmith.spec.model import gradient_name
from opsmith.verify.numeric.arithmetic import ONE, ZERO, Arithmetic, Real, is_finite, is_larger, sign
from opsmith.verify.numeric.arrays import Array
from opsmith.verify.numeric.evaluate import BRANCHES, Evaluation
from opsmith.verify.numeric.points import Point, Space
from opsmith.verify.program import COMPARISONS

NUDGE = Fraction(1, 2**128)
# Far enough for a jump or a kink to show in a difference quotient, and too near to reach another boundary.
SHIFT = Fraction(1, 2**36)
# Just beside a guard the forward is nearly 0/0, and loses the step's digits once for each order of that zero.
WIDENING = 4


@dataclass(frozen=True)
class Slope:
    """That of Sum(dy * y) over all outputs, as some inputs move in their `directions`."""

    at: Evaluation
    directions: Mapping[str, Sequence[Fraction]]

    def quotient(self, side: int = 1, *, keep_branches: bool = False) -> Real:
        at, variant = self.at, self.at.program.variant
        step = Fraction(side, 2 ** (at.arithmetic.bits * 3 // 8))
        widening = WIDENING if not keep_branches and at.has_tied_comparison() else 1
        end = at.point.moved(self.directions, step)
        moved = at.stepped(end, keep_branches=keep_branches, widening=widening)
        math, changes = Arithmetic(at.arithmetic.bits), []
        for y in variant.upstream:
            columns = (
                moved.tensor(y),
                at.tensor(y),
                at.tensor(gradient_name(y)),
                at.point.weights(variant.scope[y]),
            )
            for after, before, dy, weight in zip(*columns, strict=True):
                changes.append(math.multiply(math.subtract(after, before), dy, math.number(weight / step)))
        return math.add(ZERO, *changes)

    def two_sided(self) -> Real | None:
        """None unless both sides have one slope."""
        return right if self.are_close(self.quotient(-1), right := self.quotient()) else None

    def selected(self) -> Real:
        """That of the selected branches. Where even they have a kink, as a norm at 0, the mean of both."""
        sides = [self.quotient(side, keep_branches=True) for side in (1, -1)]
        return Arithmetic(self.at.arithmetic.bits).mean(list(filter(is_finite, sides)) or sides)

    def are_close(self, first: Real, second: Real) -> bool:
        math = Arithmetic(self.at.arithmetic.bits)
        gap = math.subtract(first, second)
        return is_finite(gap) and not all(is_larger(gap, x, -math.bits // 8) for x in (first, ONE))


class Kinks:
    """The forward's branches that depend on an input with a gradient."""

    def __init__(self, space: Space) -> None:
        self._space, self._wrt, program = space, space.program.variant.wrt, space.program
        branches = (node for node in program.moving_nodes if isinstance(node, BRANCHES))
        self._variables = {
            n: own for n in branches if not (own := program.variables(n)).isdisjoint(self._wrt)
        }

    def may_be_guarded(self, slope: Slope) -> bool:
        """Whether the derivation may have replaced the slope that a comparison selects."""
        tied = self._tied(slope.at)
        if not any(isinstance(node, COMPARISONS) for node in tied):
            return False
        selected = slope.quotient(keep_branches=True)
        return len(tied) > 1 or not any(slope.are_close(selected, slope.quotient(side)) for side in (1, -1))

    def is_on_one_boundary(self, at: Evaluation) -> bool:
        """Where those of different variables cross, as in a clamp to [a, a], the selected branches count."""
        return len({self._variables[node] for node in self._tied(at)}) == 1 and self._is_switching(at)

    def is_smooth(self, slope: Slope) -> bool:
        """Not just in one direction, nor by a chance of this point: a jump may pass through 0."""
        at, reals = slope.at, self._space.reals
        if slope.two_sided() is None or any(self._has_repeated_maximum(at, node) for node in self._variables):
            return False
        if not self._is_switching(at):
            return True
        # The middle one of three equal elements has a slope along each input, and yet no gradient.
        if any(isinstance(node, ArgTop) for node in self._tied(at)):
            return False
        for names in ([], reals, *([name] for name in reals)):
            along = at.at(
                at.point.moved({name: [Fraction(1)] * len(at.point.values[name]) for name in names}, SHIFT)
            )
            slopes = replace(slope, at=along), Slope(along, directions(at.point, self._wrt))
            is_alike = self._sides(along) == self._sides(at) and along.is_in_domain()
            if is_alike and any(own.two_sided() is None for own in slopes):
                return False
        return self.is_on_one_boundary(at)

    def _tied(self, at: Evaluation) -> list[Expr]:
        """A maximum along axes always equals one of its elements, and is tied if it equals more."""
        taken = {node: len(at.value(node).items) for node in self._variables if isinstance(node, MaxOver)}
        return [node for node in self._variables if at.margin(node).items.count(ZERO) > taken.get(node, 0)]

    def _is_switching(self, at: Evaluation) -> bool:
        return self._sides(at) != self._sides(at.at(nudged(at.point, self._wrt)))

    def _sides(self, at: Evaluation) -> list[int | None]:
        return [sign(item) for node in self._variables for item in at.margin(node).items]

    def _has_repeated_maximum(self, at: Evaluation, node: Expr) -> bool:
        """Such a tie, between the copies of the last element of a long axis, survives a nudge."""
        if not isinstance(node, MaxOver):
            return False
        margin = at.margin(node)
        reduced = dict(margin.shape).keys() & node.axes
        copies = Array(at.point.shape(reduced), at.point.weights(reduced)).spread(margin.shape)
        return any(count > 1 and item == ZERO for count, item in zip(copies, margin.items, strict=True))


def directions(point: Point, names: Iterable[str]) -> dict[str, list[Fraction]]:
    """Uneven ones, which are the same in every run."""
    draw = random.Random(0).randrange
    return {name: [Fraction(draw(2**15, 2**16), 2**16) for _ in point.values[name]] for name in names}


def nudged(point: Point, names: Iterable[str]) -> Point:
    return point.moved(directions(point, names), NUDGE)
