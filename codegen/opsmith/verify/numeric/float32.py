"""Finds inputs at which a formula that is right as algebra fails in float32."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate

from sympy import Symbol

from opsmith.verify.numeric import arithmetic as real
from opsmith.verify.numeric.arithmetic import ZERO, Float32, OutOfRange, Real, is_finite, is_larger, magnitude
from opsmith.verify.numeric.comparison import Comparison, Mismatch, MismatchKind
from opsmith.verify.numeric.evaluate import Evaluation, elementwise
from opsmith.verify.numeric.points import Point
from opsmith.verify.program import DERIVED, FORMULA

# Each probe puts an input's elements at `centre + spread * (0, 1, 3, 6, ...)`.
_PROBES: tuple[tuple[int | Fraction, int | Fraction], ...] = (
    (0, 1),
    *((centre, Fraction(1, 4)) for centre in (20, -20, 100, -100)),
    (Fraction(1, 10**8), Fraction(1, 10**8)),
    (Fraction(-1, 10**8), Fraction(-1, 10**8)),
    (40000, 1),
    (Fraction(3, 10), Fraction(7, 10)),
)
LOST_BITS = -10  # An error above a thousandth of the gradient: under three digits are left.
WORSE_THAN_DERIVED_BITS = 7
RANGE_BITS = 100


def float32_failures(comparison: Comparison, start: Point, gradient: str) -> dict[MismatchKind, Mismatch]:
    """The first probe that gives no number (`SINGULAR`), and the first that loses its digits (`DIFFERS`)."""
    found: dict[MismatchKind, Mismatch] = {}
    for point in _probes(comparison, start):
        with suppress(OutOfRange):
            if mismatch := _failure(comparison, point, gradient):
                found.setdefault(mismatch.kind, mismatch)
    return found


def _probes(comparison: Comparison, point: Point) -> Iterator[Point]:
    space, single = comparison.space, Float32()

    def stored(value: Fraction | float) -> Fraction:
        return real.to_fraction(single.number(Fraction(value)))

    for name in space.reals:
        default = space.program.params[name].default if name in space.params else None
        point = point.with_values(name, map(stored, (default,) if default else point.values[name]))
    for name in space.program.variant.wrt:
        offsets = list(accumulate(range(len(point.values[name]))))
        for centre, spread in _PROBES:
            yield point.with_values(name, (stored(centre + spread * offset) for offset in offsets))


def _failure(comparison: Comparison, point: Point, gradient: str) -> Mismatch | None:
    exact, single, variant = (
        comparison.evaluation(point, 2 * comparison.bits),
        Float32(),
        comparison.program.variant,
    )
    if not exact.is_in_domain():
        return None
    # The forward's results are taken to be correctly rounded: only the formula is on trial.
    results = [Symbol(tensor.name) for tensor in (*variant.outputs, *variant.saved)]
    given = {name: elementwise(single.rounded, exact.value(name)) for name in results}
    right = exact.tensor(gradient, DERIVED)
    if not all(_is_in_range(x) for x in (*right, *(x for array in given.values() for x in array.items))):
        return None
    if comparison.differing(exact, gradient):
        return None  # A kink, which has its own warning.
    rough = Evaluation(comparison.program, point, single, given=given)
    found, derived = rough.tensor(gradient, FORMULA), rough.tensor(gradient, DERIVED)
    errors = list(map(exact.arithmetic.subtract, found, right))
    derived_errors = list(map(exact.arithmetic.subtract, derived, right))
    is_representable = any(x != ZERO and magnitude(x) > -RANGE_BITS for x in right)
    for element, error in enumerate(errors):
        is_lost = (
            is_representable
            and all(is_larger(error, x, LOST_BITS) for x in right)
            and all(is_larger(error, x, WORSE_THAN_DERIVED_BITS) for x in derived_errors)
        )
        if is_lost or not is_finite(error):
            kind = MismatchKind.DIFFERS if is_finite(error) else MismatchKind.SINGULAR
            index = point.index(variant.scope[gradient], element)
            return Mismatch(kind, gradient, point, index, right[element], found[element])
    return None


def _is_in_range(x: Real) -> bool:
    return is_finite(x) and (x == ZERO or magnitude(x) < RANGE_BITS)
