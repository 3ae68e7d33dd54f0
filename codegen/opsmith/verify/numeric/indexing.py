"""Reads, scatters, scans and ranks, along axes of which every element is stored.

Their shapes list the axes as the form does, for several count as one in row-major order.
"""

from functools import cmp_to_key
from itertools import accumulate

from mpmath.libmp import mpf_neg, to_int

from opsmith.verify.numeric.arithmetic import NAN, ONE, ZERO, Arithmetic, Real, is_larger, magnitude, sign
from opsmith.verify.numeric.arrays import Array, elementwise
from opsmith.verify.numeric.points import Shape, positions


def read(body: Array, index: Array, axes: Shape) -> Array:
    def element(row: list[Real], at: Real) -> Real:
        place = _place(at, len(row))
        return ZERO if place is None else row[place]

    return elementwise(element, body.rows(axes), index)


def scatter(math: Arithmetic, body: Array, index: Array, sources: Shape, targets: Shape) -> Array:
    count = len(positions(targets))

    def sums(terms: list[Real], indices: list[Real]) -> list[Real]:
        bins: dict[int | None, list[Real]] = {}
        for term, at in zip(terms, indices, strict=True):
            bins.setdefault(_place(at, count), []).append(term)
        return [math.add(ZERO, *bins.get(place, ())) for place in range(count)]

    return _unrolled(elementwise(sums, body.rows(sources), index.rows(sources)), targets)


def scan(math: Arithmetic, body: Array, factor: Array, axes: Shape) -> Array:
    def states(terms: list[Real], factors: list[Real]) -> list[Real]:
        steps = zip(factors[1:], terms[1:], strict=True)
        return list(accumulate(steps, lambda h, s: math.add(math.multiply(s[0], h), s[1]), initial=terms[0]))

    return _unrolled(elementwise(states, body.rows(axes), factor.rows(axes)), axes)


def ranked(math: Arithmetic, body: Array, rank: Array, axes: Shape) -> tuple[Array, Array]:
    """The index of that rank, and its margin: 0 at a tie, and of a sign that changes with the index."""

    def order(row: list[Real]) -> list[tuple[int, Real]]:
        def later(first: tuple[int, Real], second: tuple[int, Real]) -> int:
            side = sign(math.difference(second[1], first[1]))
            return (second[1] == NAN) - (first[1] == NAN) if side is None else side

        return sorted(enumerate(row), key=cmp_to_key(later))

    def index(row: list[tuple[int, Real]], at: Real) -> Real:
        place = _place(at, len(row))
        return math.number(-1 if place is None else row[place][0])

    def margin(row: list[tuple[int, Real]], at: Real) -> Real:
        if (place := _place(at, len(row))) is None or len(row) == 1:
            return ONE
        gaps = [
            math.difference(row[i][1], row[i + 1][1]) for i in (place - 1, place) if 0 <= i < len(row) - 1
        ]
        gap = gaps[-1] if is_larger(gaps[0], gaps[-1]) else gaps[0]
        return mpf_neg(gap) if row[place][0] % 2 else gap

    orders = elementwise(order, body.rows(axes))
    return elementwise(index, orders, rank), elementwise(margin, orders, rank)


def _unrolled(rows: Array, axes: Shape) -> Array:
    return elementwise(list.__getitem__, rows, Array(axes, list(range(len(positions(axes))))))


def _place(index: Real, count: int) -> int | None:
    """None unless it is one of the first `count` whole numbers."""
    if index == ZERO:
        return 0
    is_whole = index[1] and not index[0] and index[2] >= 0 and magnitude(index) <= count.bit_length()
    return int(to_int(index)) if is_whole and to_int(index) < count else None
