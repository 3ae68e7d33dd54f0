"""Compares gradients at one point, and makes sure of a difference before it reports one."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fractions import Fraction

from sympy import Symbol

from opsmith.spec.expr import MaxOver
from opsmith.spec.model import gradient_name
from opsmith.verify.numeric.arithmetic import (
    NAN,
    ONE,
    ZERO,
    Arithmetic,
    OutOfRange,
    Real,
    is_finite,
    is_larger,
    sign,
)
from opsmith.verify.numeric.evaluate import BRANCHES, Array, Evaluation
from opsmith.verify.numeric.points import Point, Space
from opsmith.verify.program import DERIVED, FORMULA

BASE_BITS = 256
MAX_BITS = 6000
STABLE_BITS = 20


class Kind(Enum):
    DIFFERS = auto()
    UNDEFINED = auto()  # No value here, nor close by.
    AT_KINK = auto()  # Differs where the forward changes its branch.
    SINGULAR = auto()  # No value here, but one close by, as with 0/0.


@dataclass(frozen=True)
class Mismatch:
    kind: Kind
    gradient: str
    point: Point
    element: int
    right: Real
    found: Real

    @property
    def refutes(self) -> bool:
        return self.kind in (Kind.DIFFERS, Kind.UNDEFINED)

    @property
    def error(self) -> Real:
        return Arithmetic(MAX_BITS).subtract(self.found, self.right)


class Judge:
    """It judges the program's formula, or with `prefix=DERIVED` its derived backward.

    The derived backward only points out where a formula may be wrong. The forward's own slope decides.
    """

    def __init__(self, space: Space, prefix: str = FORMULA) -> None:
        self.space, self.program, self.prefix = space, space.program, prefix
        self._inputs = {gradient_name(name): name for name in self.program.variant.wrt}
        forward = list(self.program.nodes(self.program.outputs))
        self._under_roots = [node.base for node in forward if node.is_Pow and not node.exp.is_Integer]
        self._branches = [node for node in forward if isinstance(node, (*BRANCHES, MaxOver))]
        everything = self.program.nodes(map(Symbol, self.program.definitions))
        longest = max((max(abs(n.p), n.q).bit_length() for n in everything if n.is_Rational), default=0)
        self.bits = min(BASE_BITS + 64 * (longest // 48), MAX_BITS // 4)

    def evaluation(self, point: Point, bits: int | None = None) -> Evaluation:
        return Evaluation(self.program, point, Arithmetic(bits or self.bits))

    def mismatches(self, point: Point, gradients: Sequence[str]) -> list[Mismatch] | None:
        """At most one for each gradient. None if the point is of no use, as outside the forward's domain."""
        try:
            rough = self.evaluation(point)
            if not rough.is_in_domain():
                return None
            found = [self._mismatch(rough, gradient) for gradient in gradients]
        except OutOfRange:
            return None
        return [mismatch for mismatch in found if mismatch]

    def _mismatch(self, rough: Evaluation, gradient: str) -> Mismatch | None:
        if not self._is_suspect(rough, gradient):
            return None
        math = rough.arithmetic
        bits = 2 * self.bits + (3 * math.reach if math.has_cancelled else 0)
        if bits > MAX_BITS:
            return None
        fine = self.evaluation(rough.point, bits)
        if not fine.is_in_domain() or not self._is_suspect(fine, gradient):
            return None
        found = (self._confirmed(fine, gradient, element) for element in self._suspects(fine, gradient))
        return next(filter(None, found), None)

    def _is_suspect(self, at: Evaluation, gradient: str) -> bool:
        if self.prefix == FORMULA:
            return next(self._suspects(at, gradient), None) is not None
        derived, math = at.tensor(gradient, DERIVED), Arithmetic(at.arithmetic.bits)
        direction = _direction(len(derived))
        weights = at.point.weights(at.point.shape(self.space.scope[gradient]))
        terms = [
            math.multiply(g, math.number(v * w)) for g, v, w in zip(derived, direction, weights, strict=True)
        ]
        error = math.subtract(math.add(*terms), self._slope(at, gradient, direction))
        return not is_finite(error) or all(
            is_larger(error, x, -math.bits // 4) for x in (*terms, _floor(math))
        )

    def _suspects(self, at: Evaluation, gradient: str) -> Iterator[int]:
        pairs = zip(at.tensor(gradient, self.prefix), at.tensor(gradient, DERIVED), strict=True)
        math = Arithmetic(at.arithmetic.bits)
        return (i for i, pair in enumerate(pairs) if self.prefix == DERIVED or math.subtract(*pair) != ZERO)

    def _confirmed(self, fine: Evaluation, gradient: str, element: int) -> Mismatch | None:
        """Rounding and truncation errors change with the precision, and a true difference does not."""
        finer = self.evaluation(fine.point, fine.arithmetic.bits * 3 // 2)
        math = Arithmetic(finer.arithmetic.bits)
        slopes = [self._partial(at, gradient, element) for at in (fine, finer)]
        values = [at.tensor(gradient, self.prefix)[element] for at in (fine, finer)]
        noise = math.subtract(*slopes)
        if not is_finite(noise) or all(is_larger(noise, x, -STABLE_BITS) for x in (slopes[1], ONE)):
            return None
        right = slopes[1] if is_larger(slopes[1], noise, STABLE_BITS) else ZERO
        if not any(map(is_finite, values)):
            nearby = self.evaluation(self._nudged(fine.point, self.space.names), fine.arithmetic.bits)
            is_thin = (
                not nearby.is_in_domain()
                or is_finite(nearby.tensor(gradient, self.prefix)[element])
                or self._defeats_chain_rule(fine, gradient, element)
            )
            return Mismatch(
                Kind.SINGULAR if is_thin else Kind.UNDEFINED, gradient, fine.point, element, right, NAN
            )
        first, second = (math.subtract(value, slope) for value, slope in zip(values, slopes, strict=True))
        if not is_larger(second, math.subtract(first, second), STABLE_BITS):
            return None
        # A slope too small to show in the forward's digits comes out as 0, which refutes nothing.
        if slopes[1] == ZERO and not is_larger(second, _floor(fine.arithmetic)):
            return None
        kind = Kind.AT_KINK if self._is_at_kink(fine) else Kind.DIFFERS
        return Mismatch(kind, gradient, fine.point, element, right, values[1])

    def _partial(self, at: Evaluation, gradient: str, element: int) -> Real:
        weights = at.point.weights(at.point.shape(self.space.scope[gradient]))
        direction = [Fraction(i == element, weight) for i, weight in enumerate(weights)]
        return self._slope(at, gradient, direction)

    def _slope(self, at: Evaluation, gradient: str, direction: Sequence[Fraction]) -> Real:
        """The forward difference of Sum(dy * y) over all outputs, as one input moves in a direction."""
        math, name = Arithmetic(at.arithmetic.bits), self._inputs[gradient]
        step = Fraction(1, 2 ** (math.bits * 3 // 8))
        values = tuple(x + step * v for x, v in zip(at.point.values[name], direction, strict=True))
        moved = Evaluation(self.program, at.point.with_values(name, values), math, branches_of=at)
        changes = [
            math.multiply(math.subtract(after, before), upstream, math.number(weight / step))
            for output in self.program.variant.upstream
            for after, before, upstream, weight in zip(
                moved.tensor(output),
                at.tensor(output),
                at.tensor(gradient_name(output)),
                at.point.weights(at.point.shape(self.space.scope[output])),
                strict=True,
            )
        ]
        return math.add(ZERO, *changes)

    def _defeats_chain_rule(self, at: Evaluation, gradient: str, element: int) -> bool:
        """Whether the forward takes a root of 0, as of the variance of one element."""
        is_lost = not is_finite(at.tensor(gradient, DERIVED)[element])
        return is_lost and any(ZERO in at.value(base).items for base in self._under_roots)

    def _is_at_kink(self, at: Evaluation) -> bool:
        def sides(evaluation: Evaluation) -> list[int | None]:
            return [sign(item) for node in self._branches for item in evaluation.margin(node).items]

        for node in self._branches:
            if isinstance(node, MaxOver) and _has_repeated_maximum(at, node):
                return True
        nudged = self._nudged(at.point, self.program.variant.wrt)
        return sides(at) != sides(self.evaluation(nudged, at.arithmetic.bits))

    def _nudged(self, point: Point, names: Sequence[str]) -> Point:
        step = Fraction(1, 2 ** (self.bits // 2))
        for seed, name in enumerate(names):
            if self.space.kind(name) == "real":
                moves = zip(point.values[name], _direction(len(point.values[name]), seed), strict=True)
                point = point.with_values(name, tuple(x + step * v for x, v in moves))
        return point


def _has_repeated_maximum(at: Evaluation, node: MaxOver) -> bool:
    """Such a tie, between the copies of the last element of a long axis, survives a nudge."""
    margin = at.margin(node)
    reduced = tuple(axis for axis in margin.shape if axis[0] in node.axes)
    copies = Array(reduced, at.point.weights(reduced)).spread(margin.shape)
    return any(count > 1 and item == ZERO for count, item in zip(copies, margin.items, strict=True))


def _direction(length: int, seed: int = 0) -> list[Fraction]:
    generator = random.Random(seed)
    return [Fraction(generator.randrange(2**15, 2**16), 2**16) for _ in range(length)]


def _floor(math: Arithmetic) -> Real:
    """Well above what a difference quotient of values near 1 can resolve."""
    return math.number(Fraction(1, 2 ** (math.bits // 8)))
