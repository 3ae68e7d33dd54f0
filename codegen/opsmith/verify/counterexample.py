"""Puts mismatches into numbers and words."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import isfinite, prod
from typing import Any

from opsmith.verify.findings import Counterexample
from opsmith.verify.numeric.arithmetic import Arithmetic, Real, to_float, to_text
from opsmith.verify.numeric.arrays import Array
from opsmith.verify.numeric.comparison import Mismatch
from opsmith.verify.numeric.points import Point, Space

MAX_DIGITS = 120
MAX_LISTED = 12


def counterexample(space: Space, mismatch: Mismatch) -> Counterexample:
    point = mismatch.point
    return Counterexample(
        sizes={loop: point.sizes[loop] for loop in space.program.variant.loops},
        params={name: _number(point.values[name][0]) for name in space.params},
        inputs={name: _nested(space, point, name, _number, list) for name in space.program.tensors},
        index=_index(space, mismatch),
        expected=_float(mismatch.right),
        found=_float(mismatch.found),
        text=(f"at {place(space, point)}", outcome(space, mismatch)),
    )


def place(space: Space, point: Point, digits: int = 45) -> str:
    """Axes of size 1 are left out."""
    sizes = [f"Size({axis}) = {size}" for axis, size in point.sizes.items() if size > 1]

    def listed(items: list[str]) -> str:
        shown = items if len(items) <= MAX_LISTED else [*items[: MAX_LISTED - 1], "...", items[-1]]
        return items[0] if len(items) == 1 else f"[{', '.join(shown)}]"

    values = [
        f"{name} = {_nested(space, point, name, lambda value: number_text(value, digits), listed)}"
        for name in space.names
    ]
    repeats = " (a short list repeats its last element)" if point.sizes != point.lengths else ""
    return ", ".join(sizes + values) + repeats


def outcome(space: Space, mismatch: Mismatch) -> str:
    """Both values, with as many digits as it takes to tell them apart."""
    digits = 6
    while digits < MAX_DIGITS and to_text(mismatch.right, digits - 1) == to_text(mismatch.found, digits - 1):
        digits += 1
    index = [str(i) for axis, i in _index(space, mismatch).items() if mismatch.point.sizes[axis] > 1]
    element = f"{mismatch.gradient}[{', '.join(index)}]" if index else mismatch.gradient
    right, found = to_text(mismatch.right, digits), to_text(mismatch.found, digits)
    return f"{element} should be {right}, but comes out as {found}"


def number_text(value: Fraction, digits: int = 45) -> str:
    is_decimal = 10**digits % value.denominator == 0
    if not is_decimal and value.denominator < 10**4:
        return str(value)
    return to_text(Arithmetic(200).number(value), digits if is_decimal else min(digits, 17))


def _index(space: Space, mismatch: Mismatch) -> dict[str, int]:
    return {loop: mismatch.index[loop] for loop in space.program.variant.tensors[mismatch.gradient].loops}


def _nested(
    space: Space, point: Point, name: str, leaf: Callable[[Fraction], Any], join: Callable[[list[Any]], Any]
) -> Any:
    loops = space.program.tensors[name].loops if name in space.program.tensors else ()
    shape = tuple((loop, point.lengths[loop]) for loop in loops)

    def nest(items: Sequence[Fraction], depth: int) -> Any:
        if depth == len(shape):
            return leaf(items[0])
        step = prod(length for _, length in shape[depth + 1 :])
        return join([nest(items[start : start + step], depth + 1) for start in range(0, len(items), step)])

    return nest(Array(point.shape(space.scope[name]), list(point.values[name])).spread(shape), 0)


def _number(value: Fraction) -> float:
    return int(value) if value.denominator == 1 else float(value)


def _float(value: Real) -> float | None:
    return number if isfinite(number := to_float(value)) else None
