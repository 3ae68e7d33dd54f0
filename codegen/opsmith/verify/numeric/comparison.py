"""Compares gradients at one point, and makes sure of a difference before it reports one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction

from opsmith.ir.functions import FUNCTIONS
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
)
from opsmith.verify.numeric.evaluate import Evaluation
from opsmith.verify.numeric.long_axes import LongAxes
from opsmith.verify.numeric.points import Point, Space
from opsmith.verify.numeric.slopes import Kinks, Slope, directions, nudged
from opsmith.verify.program import DERIVED, FORMULA, domain_of

BASE_BITS = 256
MAX_BITS = 6000
STABLE_BITS = 20


class MismatchKind(Enum):
    DIFFERS = auto()
    UNDEFINED = auto()  # No value here, nor close by.
    AT_KINK = auto()  # Differs where the forward changes its branch.
    SINGULAR = auto()  # No value here, but one close by, as with 0/0.


@dataclass(frozen=True)
class Mismatch:
    kind: MismatchKind
    gradient: str
    point: Point
    index: Mapping[str, int]
    right: Real
    found: Real

    @property
    def refutes(self) -> bool:
        return self.kind in (MismatchKind.DIFFERS, MismatchKind.UNDEFINED)

    @property
    def error(self) -> Real:
        return Arithmetic(MAX_BITS).subtract(self.found, self.right)


class Comparison:
    """It tries the program's formula, or with `prefix=DERIVED` its derived backward.

    The derived backward only points out where a formula may be wrong. The forward's own slope decides.
    """

    def __init__(self, space: Space, prefix: str = FORMULA) -> None:
        self.space, self.program, self.prefix = space, space.program, prefix
        self._kinks = Kinks(space)
        self._inputs = {gradient_name(name): name for name in self.program.variant.wrt}
        forward = self.program.forward_nodes
        self._under_roots = [node.base for node in forward if node.is_Pow and not node.exp.is_Integer]
        # Such as acos, whose slope at the edge of its domain is that of a root at 0.
        edged = (
            node for node in forward if node.func in FUNCTIONS and FUNCTIONS[node.func].has_value_at_edge
        )
        self._under_roots += [margin for margin, _ in filter(None, map(domain_of, edged))]
        numbers = (node for node in self.program.all_nodes if node.is_Rational)
        longest = max((max(abs(n.p), n.q).bit_length() for n in numbers), default=0)
        self.bits = min(BASE_BITS + 64 * (longest // 48), MAX_BITS // 4)
        self._long_axes = LongAxes(space, self.bits)

    def evaluation(self, point: Point, bits: int | None = None) -> Evaluation:
        return Evaluation(self.program, point, Arithmetic(bits or self.bits))

    def mismatches(self, point: Point, gradients: Sequence[str]) -> list[Mismatch] | None:
        """At most one for each gradient. None if the point is of no use, as outside the forward's domain."""
        try:
            in_runs = self._long_axes.in_runs(point)
            if in_runs is None or not (rough := self.evaluation(in_runs)).is_in_domain():
                return None
            found = [self._mismatch(rough, gradient) for gradient in gradients]
        except OutOfRange:
            return None
        return [replace(mismatch, point=point) for mismatch in found if mismatch]

    def _mismatch(self, rough: Evaluation, gradient: str) -> Mismatch | None:
        if not self._is_suspect(rough, gradient):
            return None
        math = rough.arithmetic
        # A difference quotient cancels too, and takes a small term's slope with it.
        bits = 2 * self.bits + (3 * math.reach if math.has_cancelled or self.prefix == DERIVED else 0)
        if bits > MAX_BITS:
            return None
        fine = self.evaluation(rough.point, bits)
        if not fine.is_in_domain() or not self._is_suspect(fine, gradient):
            return None
        elements = self.differing(fine, gradient) or range(len(fine.tensor(gradient, self.prefix)))
        return next(filter(None, (self._confirmed(fine, gradient, element) for element in elements)), None)

    def residual(self, at: Evaluation, gradient: str, *, is_two_sided: bool = False) -> Real:
        """The claimed slope less the forward's, in one uneven direction. It is 0 if that is only rounding."""
        name, math = self._inputs[gradient], Arithmetic(at.arithmetic.bits)
        slope = Slope(at, directions(at.point, [name]))
        columns = (
            at.tensor(gradient, self.prefix),
            slope.directions[name],
            at.point.weights(self.space.scope[name]),
        )
        terms = [math.multiply(g, math.number(v * w)) for g, v, w in zip(*columns, strict=True)]
        right = (is_two_sided and slope.two_sided()) or slope.quotient(keep_branches=True)
        error = math.subtract(math.add(*terms), right)
        is_real = not is_finite(error) or all(
            is_larger(error, x, -math.bits // 4) for x in (*terms, _floor(math))
        )
        return error if is_real else ZERO

    def _is_suspect(self, at: Evaluation, gradient: str) -> bool:
        if self.prefix == FORMULA and self.differing(at, gradient):
            return True
        is_tied = self._kinks.is_on_one_boundary(at)
        return (is_tied or self.prefix == DERIVED) and self.residual(
            at, gradient, is_two_sided=is_tied
        ) != ZERO

    def differing(self, at: Evaluation, gradient: str) -> list[int]:
        pairs = zip(at.tensor(gradient, self.prefix), at.tensor(gradient, DERIVED), strict=True)
        math = Arithmetic(at.arithmetic.bits)
        return [i for i, pair in enumerate(pairs) if math.subtract(*pair) != ZERO]

    def _confirmed(self, fine: Evaluation, gradient: str, element: int) -> Mismatch | None:
        """Rounding and truncation errors change with the precision, and a true difference does not."""
        finer = self.evaluation(fine.point, fine.arithmetic.bits * 3 // 2)
        math = Arithmetic(finer.arithmetic.bits)
        values = [at.tensor(gradient, self.prefix)[element] for at in (fine, finer)]
        weights = fine.point.weights(self.space.scope[gradient])
        way = {self._inputs[gradient]: [Fraction(i == element, n) for i, n in enumerate(weights)]}
        kind = MismatchKind.AT_KINK
        if self._kinks.is_smooth(Slope(fine, way)):
            kind, slopes = MismatchKind.DIFFERS, [Slope(at, way).two_sided() or NAN for at in (fine, finer)]
        elif self._kinks.may_be_guarded(Slope(fine, way)):
            slopes = [at.tensor(gradient, DERIVED)[element] for at in (fine, finer)]
        else:
            slopes = [Slope(at, way).selected() for at in (fine, finer)]
        noise = math.subtract(*slopes)
        if not is_finite(noise) or all(is_larger(noise, x, -STABLE_BITS) for x in (slopes[1], ONE)):
            return None
        right = slopes[1] if is_larger(slopes[1], noise, STABLE_BITS) else ZERO
        index = fine.point.index(self.space.scope[gradient], element)
        if not any(map(is_finite, values)):
            # Sizes and other integers stay: a formula has to serve each value of those.
            nearby = fine.at(nudged(fine.point, self.space.reals))
            is_null_set = (
                not nearby.is_in_domain()
                or is_finite(nearby.tensor(gradient, self.prefix)[element])
                or self._defeats_chain_rule(fine, gradient, element)
            )
            kind = MismatchKind.SINGULAR if is_null_set else MismatchKind.UNDEFINED
            return Mismatch(kind, gradient, fine.point, index, right, NAN)
        first, second = (math.subtract(value, slope) for value, slope in zip(values, slopes, strict=True))
        if not is_larger(second, math.subtract(first, second), STABLE_BITS):
            return None
        # A slope too small to show in the forward's digits comes out as 0, which refutes nothing.
        if slopes[1] == ZERO and not is_larger(second, _floor(fine.arithmetic)):
            return None
        return Mismatch(kind, gradient, fine.point, index, right, values[1])

    def _defeats_chain_rule(self, at: Evaluation, gradient: str, element: int) -> bool:
        """Whether the forward takes a root of 0, as of the variance of one element."""
        is_lost = not is_finite(at.tensor(gradient, DERIVED)[element])
        return is_lost and any(ZERO in at.value(base).items for base in self._under_roots)


def _floor(math: Arithmetic) -> Real:
    """Well above what a difference quotient of values near 1 can resolve."""
    return math.number(Fraction(1, 2 ** (math.bits // 8)))
