"""Axes that are too long to store, and whose index is read: they are cut into runs that behave alike."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain

from sympy import Expr, Symbol

from opsmith.ir.forms import Reduce
from opsmith.verify.numeric.arithmetic import Arithmetic, Real
from opsmith.verify.numeric.arrays import Array
from opsmith.verify.numeric.evaluate import Evaluation, watched
from opsmith.verify.numeric.points import Point, Space, positions
from opsmith.verify.numeric.roots import RootFinder

MAX_CUTS = 8
# Where in a run its index is put to see that nothing changes along it, as a share of its length.
_PROBES = (Fraction(0), Fraction(1), Fraction(1, 2), Fraction(1, 7))


class LongAxes:
    def __init__(self, space: Space, bits: int) -> None:
        self._space, self._program, self._bits = space, space.program, bits
        self._sums = [node for node in self._program.all_nodes if isinstance(node, Reduce)]
        self._watched = list(chain(*watched(self._program.all_nodes)))

    def in_runs(self, point: Point) -> Point | None:
        """The same tensors, with an element for each run. None if a reduction's terms differ within one."""
        far = [axis for axis in sorted(self._space.indexed) if point.lengths[axis] < point.sizes[axis]]
        if not far:
            return point
        runs = {axis: self._starts(point, axis) for axis in far}
        cut = replace(point, starts={**point.starts, **runs})
        for name in self._program.tensors:
            shape = point.shape(self._space.scope[name])
            stored = dict(zip(positions(shape), point.values[name], strict=True))
            sources = (
                tuple(min(i, length - 1) for i, (_, length) in zip(index, shape, strict=True))
                for index in positions(cut.shape(self._space.scope[name]))
            )
            cut = cut.with_values(name, map(stored.__getitem__, sources))
        bodies = [node.body for node in self._sums if not runs.keys().isdisjoint(node.axes)]
        first, *others = (self._values(cut, far, share, bodies) for share in _PROBES)
        return cut if all(other == first for other in others) else None

    def _starts(self, point: Point, axis: str) -> tuple[int, ...]:
        """A run ends wherever a branch changes, and a boundary or a pole has a run to itself."""
        stored, last = range(point.lengths[axis]), point.sizes[axis] - 1
        line = RootFinder(partial(self._heights, point, axis), self._bits, is_integer=True)
        roots = line.roots(map(Fraction, {stored[-1], last // 2, last}))[:MAX_CUTS]
        cuts = {int(root) + step for root in roots for step in (0, 1)}
        return tuple(sorted({*stored, last, *(cut for cut in cuts if 0 <= cut < last)}))

    def _heights(self, point: Point, axis: str, index: Fraction) -> list[Real]:
        at = self._evaluation(point, {axis: [*range(point.lengths[axis] - 1), int(index)]})
        return [
            x for array in map(at.margin, self._watched) if axis in dict(array.shape) for x in array.items
        ]

    def _values(self, point: Point, axes: list[str], share: Fraction, bodies: list[Expr]) -> list[Array]:
        runs = {axis: zip(point.starts[axis], point.weights([axis]), strict=True) for axis in axes}
        probed = {axis: [start + int(share * (n - 1)) for start, n in own] for axis, own in runs.items()}
        return list(map(self._evaluation(point, probed).value, bodies))

    def _evaluation(self, point: Point, indices: dict[str, list[int]]) -> Evaluation:
        math = Arithmetic(self._bits)
        given = {Symbol(a): Array(point.shape([a]), [*map(math.number, own)]) for a, own in indices.items()}
        return Evaluation(self._program, point, math, given=given)
