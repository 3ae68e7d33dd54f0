"""The forward's slopes by difference quotients, and whether it has one at a point.

Each is the slope of Sum(dy * y) over all outputs, as a gradient's input moves in a direction.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from sympy import Expr

from opsmith.ir.forms import MaxOver
from opsmith.spec.model import gradient_name
from opsmith.verify.numeric.arithmetic import ZERO, Arithmetic, Real, is_finite, is_larger, sign
from opsmith.verify.numeric.evaluate import BRANCHES, Array, Evaluation
from opsmith.verify.numeric.points import Point, Space
from opsmith.verify.program import COMPARISONS

STABLE_BITS = 20
# Far enough for a jump or a kink to show in a difference quotient, and too near to reach another boundary.
SHIFT = Fraction(1, 2**36)

Direction = Sequence[Fraction]


class Slopes:
    def __init__(self, space: Space) -> None:
        self._space, self._program = space, space.program
        self._inputs = {gradient_name(name): name for name in self._program.variant.wrt}
        forward = self._program.nodes(self._program.outputs)
        branches = {n: self._program.variables(n) for n in forward if isinstance(n, (*BRANCHES, MaxOver))}
        self._branches = {n: own for n, own in branches.items() if not own.isdisjoint(self._inputs.values())}

    def axis(self, at: Evaluation, gradient: str, element: int) -> Direction:
        """The direction in which the slope is one element of the gradient."""
        weights = at.point.weights(at.point.shape(self._space.scope[gradient]))
        return [Fraction(i == element, weight) for i, weight in enumerate(weights)]

    def of_branches(self, at: Evaluation, gradient: str, way: Direction, side: int = 1) -> Real:
        """With every branch going as it goes at the point."""
        return self._quotient(at, {self._inputs[gradient]: way}, side, branches_of=at)

    def two_sided(self, at: Evaluation, gradient: str, way: Direction) -> Real | None:
        """None unless both sides have one slope."""
        return self._two_sided(at, {self._inputs[gradient]: way})

    def at_kink(self, at: Evaluation, gradient: str, way: Direction) -> Real:
        """That of the selected branches. Where even they have a kink, as a norm at 0, the mean of both."""
        sides = [self.of_branches(at, gradient, way, side) for side in (1, -1)]
        return Arithmetic(at.arithmetic.bits).mean(list(filter(is_finite, sides)) or sides)

    def may_be_guarded(self, at: Evaluation, gradient: str, way: Direction) -> bool:
        """Whether a comparison selects a slope that neither side has, which the derivation may replace."""
        tied = self._tied(at)
        if not any(isinstance(node, COMPARISONS) for node in tied):
            return False
        selected = self.of_branches(at, gradient, way)
        sides = (self._quotient(at, {self._inputs[gradient]: way}, side) for side in (1, -1))
        return len(tied) > 1 or not any(
            _are_close(at, selected, slope) for slope in sides if is_finite(slope)
        )

    def is_on_boundary(self, at: Evaluation) -> bool:
        """Whether a branch changes as the inputs move, and on one boundary only."""
        if len({self._branches[node] for node in self._tied(at)}) != 1:
            return False
        return self._sides(at) != self._sides(
            self._at(at, nudged(self._space, at.point, self._inputs.values()))
        )

    def is_smooth(self, at: Evaluation, gradient: str, way: Direction) -> bool:
        """On a boundary, not just along `way`, nor by a chance of this point: a jump may pass through 0."""
        # Where boundaries of different variables cross, as in a clamp to [a, a], the selected branches count.
        if len({self._branches[node] for node in self._tied(at)}) > 1:
            return False
        maxima = [node for node in self._branches if isinstance(node, MaxOver)]
        if (
            any(_has_repeated_maximum(at, node) for node in maxima)
            or self.two_sided(at, gradient, way) is None
        ):
            return False
        wrt, sides = self._inputs.values(), self._sides(at)
        if sides == self._sides(self._at(at, nudged(self._space, at.point, wrt))):
            return True
        names = [name for name in self._space.names if self._space.kind(name) == "real"]
        everywhere = {name: direction(len(at.point.values[name]), seed) for seed, name in enumerate(wrt)}
        for shifted in ([], names, *([name] for name in names)):
            point = at.point
            for name in shifted:
                point = point.with_values(name, tuple(x + SHIFT for x in point.values[name]))
            along = self._at(at, point)
            if self._sides(along) != sides or not along.is_in_domain():
                continue
            if None in (self.two_sided(along, gradient, way), self._two_sided(along, everywhere)):
                return False
        return True

    def _two_sided(self, at: Evaluation, moves: Mapping[str, Direction]) -> Real | None:
        right, left = (self._quotient(at, moves, side) for side in (1, -1))
        return right if _are_close(at, left, right) else None

    def _quotient(
        self, at: Evaluation, moves: Mapping[str, Direction], side: int, branches_of: Evaluation | None = None
    ) -> Real:
        math, point = Arithmetic(at.arithmetic.bits), at.point
        step = Fraction(side, 2 ** (math.bits * 3 // 8))
        for name, way in moves.items():
            point = point.with_values(
                name, tuple(x + step * v for x, v in zip(point.values[name], way, strict=True))
            )
        moved = Evaluation(self._program, point, math, branches_of=branches_of)
        changes = [
            math.multiply(math.subtract(after, before), upstream, math.number(weight / step))
            for output in self._program.variant.upstream
            for after, before, upstream, weight in zip(
                moved.tensor(output),
                at.tensor(output),
                at.tensor(gradient_name(output)),
                point.weights(point.shape(self._space.scope[output])),
                strict=True,
            )
        ]
        return math.add(ZERO, *changes)

    def _tied(self, at: Evaluation) -> list[Expr]:
        return [n for n in self._branches if not isinstance(n, MaxOver) and ZERO in at.margin(n).items]

    def _sides(self, at: Evaluation) -> list[int | None]:
        return [sign(item) for node in self._branches for item in at.margin(node).items]

    def _at(self, like: Evaluation, point: Point) -> Evaluation:
        return Evaluation(self._program, point, Arithmetic(like.arithmetic.bits))


def nudged(space: Space, point: Point, names: Iterable[str]) -> Point:
    step = Fraction(1, 2**128)
    for seed, name in enumerate(names):
        if space.kind(name) == "real":
            moves = zip(point.values[name], direction(len(point.values[name]), seed), strict=True)
            point = point.with_values(name, tuple(x + step * v for x, v in moves))
    return point


def direction(length: int, seed: int = 0) -> list[Fraction]:
    generator = random.Random(seed)
    return [Fraction(generator.randrange(2**15, 2**16), 2**16) for _ in range(length)]


def floor(math: Arithmetic) -> Real:
    """Well above what a difference quotient of values near 1 can resolve."""
    return math.number(Fraction(1, 2 ** (math.bits // 8)))


def _are_close(at: Evaluation, first: Real, second: Real) -> bool:
    math = Arithmetic(at.arithmetic.bits)
    gap = math.subtract(first, second)
    return is_finite(gap) and not all(is_larger(gap, x, -math.bits // 8) for x in (first, math.number(1)))


def _has_repeated_maximum(at: Evaluation, node: MaxOver) -> bool:
    """Such a tie, between the copies of the last element of a long axis, survives a nudge."""
    margin = at.margin(node)
    reduced = tuple(axis for axis in margin.shape if axis[0] in node.axes)
    copies = Array(reduced, at.point.weights(reduced)).spread(margin.shape)
    return any(count > 1 and item == ZERO for count, item in zip(copies, margin.items, strict=True))
