"""Points in every branch and on every boundary, however narrow.

From one point, each variable in turn moves along a line, and the roots of every condition are found on it.
A point that takes a new combination of branches becomes a starting point too.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from sympy import Expr

from opsmith.verify.numeric.arithmetic import OutOfRange, Real, sign
from opsmith.verify.numeric.comparison import Comparison
from opsmith.verify.numeric.evaluate import watched
from opsmith.verify.numeric.points import LONGEST_INDEXED, Point
from opsmith.verify.numeric.roots import RootFinder, round_number_between

MAX_CONSTANTS = 8
EPSILON = Fraction(1, 10**24)
_GRID = tuple(map(Fraction, ("0", "1e-3", "1", "4", "30", "1e3", "1e6")))
_WIDE_GRID = tuple(map(Fraction, ("1e-9", "0.1", "0.5", "2", "3", "5", "10", "100", "1e4", "1e9", "1e18")))


@dataclass(frozen=True)
class Coordinate:
    """An axis's size, a param, a tensor's first element, or with `is_whole` all of its elements."""

    name: str
    is_whole: bool = False


class Boundaries:
    """Those of the branches that some expressions take, and the zeros of their divisors and roots."""

    def __init__(self, comparison: Comparison, roots: Sequence[Expr]) -> None:
        self._comparison, self._space, program = comparison, comparison.space, comparison.program
        self._branches, operands = watched(list(program.nodes(roots)))
        self._depends = {node: program.variables(node) for node in (*self._branches, *operands)}
        constants = {abs(Fraction(n.p, n.q)) for n in program.nodes(self._depends) if n.is_Rational}
        self._constants = sorted(constants, key=lambda c: (-c.numerator * c.denominator, c))[:MAX_CONSTANTS]
        self._signs_seen: dict[Expr, set[int | None]] = {node: set() for node in self._branches}

    def points(self, start: Point, *, starts: int, is_thorough: bool) -> Iterator[Point]:
        """`starts` limits the number of starting points. A thorough search yields the lines' grids too."""
        queue, combinations, seen = deque([start]), set(), set()
        for _ in range(starts):
            if not queue:
                return
            origin = queue.popleft()
            for coordinate in self._coordinates(origin, is_thorough):
                stops = self.stops(origin, coordinate, is_thorough)
                extra = self._grid(coordinate, True) if is_thorough and origin is start else []
                for t in dict.fromkeys([*stops, *extra]):
                    point = self.moved(origin, coordinate, t)
                    pattern = self._pattern(point) if point else None
                    if point is None or pattern is None:
                        continue
                    if pattern not in seen or is_thorough:
                        seen.add(pattern)
                        yield point
                    if (combination := pattern[: len(self._branches)]) not in combinations:
                        combinations.add(combination)
                        (queue.appendleft if self._is_new(combination) else queue.append)(point)

    def stops(self, point: Point, coordinate: Coordinate, is_thorough: bool = False) -> list[Fraction]:
        """A value in each stretch between the boundaries on a line, then each boundary and its two sides."""
        roots = self.roots(point, coordinate, is_thorough)
        if not roots:
            return []
        if self._is_integer(coordinate):
            return [t + step for t in roots for step in (1, -1, 0)]
        ends = [roots[0] - 2 - abs(roots[0]) / 2, *roots, roots[-1] + 2 + abs(roots[-1]) / 2]
        beside = [root + step for root in roots for step in (EPSILON, -EPSILON)]
        return [round_number_between(low, high) for low, high in pairwise(ends)] + roots + beside

    def roots(self, point: Point, coordinate: Coordinate, is_thorough: bool = False) -> list[Fraction]:
        nodes = [node for node, names in self._depends.items() if coordinate.name in names]

        def curves(t: Fraction) -> list[Real] | None:
            moved = self.moved(point, coordinate, t)
            heights = self._heights(moved, nodes) if moved else None
            return heights and [height for ends in heights for height in ends]

        grid = self._grid(coordinate, is_thorough) if nodes else []
        return RootFinder(curves, self._comparison.bits, is_integer=self._is_integer(coordinate)).roots(grid)

    def moved(self, point: Point, coordinate: Coordinate, t: Fraction) -> Point | None:
        name = coordinate.name
        if name in point.sizes:
            return self._space.resized(point, {name: int(t)}) if t.denominator == 1 else None
        rest = point.values[name][1:]
        return self._space.changed(point, name, (t, *((t,) * len(rest) if coordinate.is_whole else rest)))

    def _coordinates(self, point: Point, is_thorough: bool) -> Iterator[Coordinate]:
        deciding = frozenset().union(*self._depends.values())
        for name in (*self._space.names, *self._space.free_axes):
            if is_thorough or name in deciding:
                yield Coordinate(name)
                if len(point.values.get(name, ())) > 1:
                    yield Coordinate(name, is_whole=True)

    def _is_integer(self, coordinate: Coordinate) -> bool:
        return coordinate.name in self._space.free_axes or self._space.program.kind(coordinate.name) != "real"

    def _grid(self, coordinate: Coordinate, is_thorough: bool) -> list[Fraction]:
        name, values = coordinate.name, [*_GRID, *self._constants, *(_WIDE_GRID if is_thorough else ())]
        if self._is_integer(coordinate):
            values = [t for t in values if t.denominator == 1] + [
                Fraction(c // 1 + 2) for c in self._constants
            ]
        if self._space.is_laid_out_in_full(name):
            # Each element along it costs time, so it gets long only where a constant calls for that.
            values = [t for t in values if not 30 < t <= LONGEST_INDEXED or t - 2 in self._constants]
        values += [-t for t in values]
        if name in self._space.names and (whole := self._comparison.program.integer_range(name)):
            values = [min(max(t, Fraction(whole[0])), Fraction(whole[-1])) for t in values]
        return sorted(set(values))

    def _heights(self, point: Point, nodes: Sequence[Expr]) -> list[tuple[Real, Real]] | None:
        """Each node's margin at the first element and at the last."""
        at = self._comparison.evaluation(point)
        try:
            arrays = list(map(at.margin, nodes))
        except OutOfRange:
            return None
        return [(array.items[0], array.items[-1]) for array in arrays]

    def _pattern(self, point: Point) -> tuple[tuple[int | None, int | None], ...] | None:
        heights = self._heights(point, list(self._depends))
        return None if heights is None else tuple((sign(first), sign(last)) for first, last in heights)

    def _is_new(self, combination: Sequence[tuple[int | None, int | None]]) -> bool:
        """Whether some branch goes a way that it has not gone before."""
        is_new = False
        for seen, sides in zip(self._signs_seen.values(), combination, strict=True):
            is_new |= not seen.issuperset(sides)
            seen.update(sides)
        return is_new
