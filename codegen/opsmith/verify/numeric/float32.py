"""Finds inputs at which a formula that is right as algebra fails in float32."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

from sympy import Symbol

from opsmith.verify.numeric.arithmetic import (
    ZERO,
    Float32,
    OutOfRange,
    Real,
    is_finite,
    is_larger,
    magnitude,
    sign,
    to_fraction,
)
from opsmith.verify.numeric.evaluate import Evaluation, elementwise
from opsmith.verify.numeric.judge import Judge, Kind, Mismatch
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


def float32_failures(judge: Judge, start: Point, gradient: str) -> dict[Kind, Mismatch]:
    """The first probe that gives no number (`SINGULAR`), and the first that loses its digits (`DIFFERS`)."""
    found: dict[Kind, Mismatch] = {}
    for point in _probes(judge, start):
        with suppress(OutOfRange):
            if mismatch := _failure(judge, point, gradient):
                found.setdefault(mismatch.kind, mismatch)
    return found


def _probes(judge: Judge, point: Point) -> Iterator[Point]:
    space, single = judge.space, Float32()

    def stored(value: Fraction | float) -> Fraction:
        return to_fraction(single.number(Fraction(value)))

    for name in space.names:
        if space.kind(name) == "real":
            default = space.program.params[name].default if name in space.params else None
            values = (default,) if default else point.values[name]
            point = point.with_values(name, tuple(map(stored, values)))
    for name in space.program.variant.wrt:
        for centre, spread in _PROBES:
            count = len(point.values[name])
            yield point.with_values(
                name, tuple(stored(centre + spread * (i * (i + 1) // 2)) for i in range(count))
            )


def _failure(judge: Judge, point: Point, gradient: str) -> Mismatch | None:
    exact, single, variant = judge.evaluation(point, 2 * judge.bits), Float32(), judge.program.variant
    if not exact.is_in_domain():
        return None
    # The forward's results are taken to be correctly rounded: only the formula is on trial.
    results = [Symbol(tensor.name) for tensor in (*variant.outputs, *variant.saved)]
    given = {name: elementwise(single.rounded, exact.value(name)) for name in results}
    right = exact.tensor(gradient, DERIVED)
    if not all(_is_in_range(x) for x in (*right, *(x for array in given.values() for x in array.items))):
        return None
    if any(
        sign(exact.arithmetic.subtract(*pair))
        for pair in zip(exact.tensor(gradient, FORMULA), right, strict=True)
    ):
        return None  # A kink, which has its own warning.
    rough = Evaluation(judge.program, point, single, given=given)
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
            kind = Kind.DIFFERS if is_finite(error) else Kind.SINGULAR
            index = point.index(variant.scope[gradient], element)
            return Mismatch(kind, gradient, point, index, right[element], found[element])
    return None


def _is_in_range(x: Real) -> bool:
    return is_finite(x) and (x == ZERO or magnitude(x) < RANGE_BITS)
