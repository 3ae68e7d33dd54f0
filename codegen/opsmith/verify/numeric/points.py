"""Points at which to compare gradients: sizes, params and tensors, all exact rationals."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from itertools import pairwise, product
from math import prod

from sympy import S, Symbol

from opsmith.ir.expr import Axes, Uniform
from opsmith.ir.forms import At, Reduce, Scatter
from opsmith.verify.budget import spend
from opsmith.verify.numeric.sizes import size_value
from opsmith.verify.program import SIZE_LIMIT, Program

Shape = tuple[tuple[str, int], ...]  # Axes in the order of their names, each with its stored length.
Values = dict[str, tuple[Fraction, ...]]

LONGEST_STORED = 8
STORED_OF_LONG = 3
LONGEST_INDEXED = 2048
MAX_ELEMENTS = 20_000
MAX_DRAWS = 300
# Where order matters: the elements of the largest value at a small point, at a usual one, and at any.
SMALL, USUAL, MAX_ORDERED = 60, 160, 6000
_LAYOUT_TRIES, _SHORT_TRIES, _SHORT = 64, 28, 6
_STRAYING = 0.4  # The share of the indices that may lie just outside their axis.
_OFFSETS = (1, 2, 3, 1, 2, 0, 2, 1, 3, 4, -1, -2)
_SHORT_SIZES = ((3, 2, 1), (2, 1, 3), (1, 1, 1), (1, 3, 2), (2, 4, 1), (5, 1, 2), (1, 2, 2))
_SIZES = (*_SHORT_SIZES, (1, 37, 1), (1009, 1, 1))
_ROUND_PARAMS = tuple(map(Fraction, ("0.4", "0.5", "0.8", "2", "2.5", "4")))
_RANGES = ((-3, 3), (0, 3), (0, 1), (-1, 1), (1, 4), (-3, 0), (10, 30), (-30, 30), (1000, 3000))


@lru_cache(maxsize=1024)
def positions(shape: Shape) -> list[tuple[int, ...]]:
    return list(product(*(range(length) for _, length in shape)))


@dataclass(frozen=True)
class Point:
    """Along each axis, an element is stored for each index in `starts`, and stands for all up to the next.

    A param has one value. A tensor's values are in row-major order of its shape.
    """

    sizes: Mapping[str, int]
    starts: Mapping[str, Sequence[int]]
    values: Values

    @cached_property
    def lengths(self) -> dict[str, int]:
        return {axis: len(starts) for axis, starts in self.starts.items()}

    def index(self, axes: Axes, element: int) -> dict[str, int]:
        """Where a stored element of a tensor with these axes lies."""
        places = zip(sorted(axes), positions(self.shape(axes))[element], strict=True)
        return {axis: self.starts[axis][place] for axis, place in places}

    def shape(self, axes: Iterable[str]) -> Shape:
        return tuple((axis, self.lengths[axis]) for axis in sorted(axes))

    def weights(self, axes: Iterable[str]) -> list[int]:
        """How many elements each stored one stands for."""
        ends = (pairwise([*self.starts[axis], self.sizes[axis]]) for axis in sorted(axes))
        return list(map(prod, product(*([stop - start for start, stop in pairs] for pairs in ends))))

    def with_values(self, name: str, values: Iterable[Fraction]) -> "Point":
        return Point(self.sizes, self.starts, {**self.values, name: tuple(values)})

    def moved(self, directions: Mapping[str, Sequence[Fraction]], step: Fraction) -> "Point":
        moved = {
            n: tuple(x + step * v for x, v in zip(self.values[n], way, strict=True))
            for n, way in directions.items()
        }
        return Point(self.sizes, self.starts, {**self.values, **moved})


class Space:
    """The points that a program admits."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.scope = program.variant.scope
        roots = [*map(Symbol, program.definitions), *program.tied_sizes.values(), program.admitted]
        self._nodes = list(program.nodes(roots))
        self._used = {node.name for node in self._nodes if node.is_Symbol}
        self.params = [name for name in program.params if name in self._used]
        self.names = [*self.params, *program.tensors]
        self.free_axes = [loop for loop in program.variant.loops if loop not in program.tied_sizes]
        self.size_params = {s.name for size in program.tied_sizes.values() for s in size.free_symbols}
        self.size_params &= {*self.params}
        self.reals = [name for name in self.names if self.program.kind(name) == "real"]

    @cached_property
    def indexed(self) -> set[str]:
        """The axes whose elements differ even when their values are equal."""
        drawn = {axis for node in self._nodes if isinstance(node, Uniform) for axis in node.axes}
        return drawn | self._used.intersection(self.program.variant.loops) | self._ordered_by_forms

    @cached_property
    def ordered(self) -> set[str]:
        """The axes that are always stored in full, and that need some length to show a fault."""
        return self.indexed if self._ordered_by_forms else set()

    @cached_property
    def _ordered_by_forms(self) -> set[str]:
        computed = (axis.loops for axis in self.program.variant.axes if axis.size is not None)
        return set().union(*computed, *(node.axes for node in self.program.indexing))

    @cached_property
    def _addressed(self) -> dict[str, tuple[str, ...]]:
        """The names that an index is made of, each with the axes along which that points."""
        return {
            name: node.targets if isinstance(node, Scatter) else node.axes
            for node in self.program.indexing
            if isinstance(node, At | Scatter)
            for name in self.program.variables(node.index)
        }

    @cached_property
    def _extents(self) -> set[Axes]:
        tensors = (frozenset(tensor.loops) for tensor in self.program.variant.tensors.values())
        return {*tensors, *map(self.program.axes, self._nodes)}

    def elements(self, point: Point) -> int:
        """How many the largest value stores, at most."""
        extents = self._extents if self.ordered else [frozenset(point.lengths)]
        return max(prod(point.lengths[axis] for axis in axes) for axes in extents)

    @cached_property
    def _coupled(self) -> list[str]:
        """The free axes along which the forward's elements depend on each other."""
        forward = self.program.forward_nodes
        reduced = {axis for node in forward if isinstance(node, Reduce) for axis in node.axes}
        return [axis for axis in reversed(self.free_axes) if axis in reduced]

    def is_laid_out_in_full(self, name: str) -> bool:
        """Whether this axis, or one whose size this param gives, stores all of its elements if it can."""
        tied = [axis for axis, size in self.program.tied_sizes.items() if size.has(Symbol(name))]
        return not self.indexed.isdisjoint([name, *tied])

    def admits(self, name: str, value: Fraction) -> bool:
        assume = self.program.params[name].assume if name in self.program.params else None
        if (assume and value < 0) or (assume == "positive" and value == 0):
            return False
        whole = self.program.integer_range(name) or range(2)
        return self.program.kind(name) == "real" or (value.denominator == 1 and value.numerator in whole)

    def changed(self, point: Point, name: str, values: tuple[Fraction, ...]) -> Point | None:
        if not all(self.admits(name, value) for value in set(values)):
            return None
        point = point.with_values(name, values)
        return self.resized(point, {}) if name in self.size_params else point

    def resized(self, point: Point, sizes: Mapping[str, int], skip: Mapping[str, int] = {}) -> Point | None:
        """The same elements, less the first `skip` along an axis. New ones are old ones, changed a little."""
        empty = self.laid_out({**point.sizes, **sizes}, point.values)
        if empty is None:
            return None
        values = dict(point.values)
        for name in self.program.tensors:
            old_shape, new_shape = point.shape(self.scope[name]), empty.shape(self.scope[name])
            old = dict(zip(positions(old_shape), point.values[name], strict=True))
            step = Fraction(1, 8) if self.program.kind(name) == "real" else 0
            moved = []
            for index in positions(new_shape):
                wanted = [i + skip.get(axis, 0) for i, (axis, _) in zip(index, new_shape, strict=True)]
                source = tuple(i % length for i, (_, length) in zip(wanted, old_shape, strict=True))
                moved.append(old[source] * (1 + step * ((sum(wanted) - sum(source)) % 7)))
            values[name] = tuple(moved)
        return replace(empty, values=values)

    def random_points(self, seed: int) -> Iterator[Point]:
        """Many may lie outside the forward's domain."""
        generator = random.Random(seed)
        order = self._coupled + [axis for axis in reversed(self.free_axes) if axis not in self._coupled]
        if self.ordered:
            yield from self._ordered_points(generator, USUAL, with_single=True)
            return
        for count in range(MAX_DRAWS):
            pattern = _SIZES[count % len(_SIZES)]
            sizes = {axis: pattern[(i + count // len(_SIZES) * (i > 0)) % 3] for i, axis in enumerate(order)}
            for axis in generator.sample(order, len(order)):
                is_long = sizes[axis] > LONGEST_STORED
                if is_long and axis in self.indexed:
                    sizes[axis] = 7
                if prod(STORED_OF_LONG if n > LONGEST_STORED else n for n in sizes.values()) > 24:
                    sizes[axis] = 1
            if point := self._drawn(generator, sizes, count):
                yield point

    def small_points(self, seed: int) -> Iterator[Point]:
        """Points with just enough elements to show how they depend on each other.

        Their values are round, so that the boundaries next to them often are.
        """
        generator = random.Random(seed)
        # An index that is always 0 would hide the other factor of a product.
        sizes = {axis: 2 if axis in self._used else 1 for axis in self.free_axes}
        sizes |= zip(self._coupled, (3, 2), strict=False)
        points: Iterable[Point | None] = (self._drawn(generator, sizes, n) for n in range(MAX_DRAWS))
        for count, point in enumerate(self._ordered_points(generator, SMALL) if self.ordered else points):
            if point:
                for name in self.reals:
                    values = point.values[name]
                    if name in self.params and count < 20:
                        values = (generator.choice(_ROUND_PARAMS) * (-1 if values[0] < 0 else 1),)
                    point = point.with_values(name, (round(value, 1) or value for value in values))
                yield point

    def laid_out(self, sizes: Mapping[str, int], values: Values) -> Point | None:
        sizes = dict(sizes)
        for axis, size in self.program.tied_sizes.items():
            sizes[axis] = size_value(size, sizes, values) or 0
        if not all(
            0 < n <= (LONGEST_INDEXED if a in self.ordered else SIZE_LIMIT - 1) for a, n in sizes.items()
        ):
            return None
        longest = {axis: LONGEST_INDEXED if axis in self.indexed else LONGEST_STORED for axis in sizes}
        starts = {axis: range(n if n <= longest[axis] else STORED_OF_LONG) for axis, n in sizes.items()}
        point = Point(sizes, starts, values)
        return point if self.elements(point) <= (MAX_ORDERED if self.ordered else MAX_ELEMENTS) else None

    def roomy_layout(
        self, generator: random.Random, most: int, params: Callable[[], Values], least: int = 2
    ) -> Point | None:
        """If it can be had, one of at most `most` elements, with at least `least` along each ordered axis."""

        def faults(point: Point) -> tuple[int, int]:
            cramped = sum(point.sizes[axis] < least for axis in self.ordered)
            elements = self.elements(point)
            return cramped + (elements - 1) // (4 * most), max(elements - most, 0)

        found = []
        for attempt in range(_LAYOUT_TRIES):
            # A computed size, such as Size(t) // 64, may need long axes to be more than 0.
            longest = int(_SHORT * 1.18 ** max(attempt - _SHORT_TRIES, 0))
            sizes = {
                axis: generator.randint(1, generator.choice((_SHORT, longest)))
                if axis in self._sized_with_room
                else generator.choice((1, 2, 2, 3) if axis in self._coupled else (1, 1, 2))
                for axis in self.free_axes
            }
            if point := self.laid_out(sizes, params()):
                if faults(point) == (0, 0):
                    return point
                found.append(point)
        return min(found, key=faults, default=None)

    @cached_property
    def _sized_with_room(self) -> set[str]:
        return self.ordered.union(*(self.program.variables(Symbol(axis)) for axis in self.ordered))

    def _ordered_points(
        self, generator: random.Random, most: int, *, with_single: bool = False
    ) -> Iterator[Point]:
        """`with_single` lets every third have axes of one element."""
        for count in range(MAX_DRAWS):
            spend(_LAYOUT_TRIES)
            least = 1 if with_single and count % 3 == 2 else 2
            if layout := self.roomy_layout(generator, most, partial(self._params, generator, count), least):
                yield self._filled(generator, layout, count)

    def _params(self, generator: random.Random, count: int) -> Values:
        return {name: (self._param(generator, name, count),) for name in self.params}

    def _drawn(self, generator: random.Random, sizes: Mapping[str, int], count: int) -> Point | None:
        layout = self.laid_out(sizes, self._params(generator, count))
        return layout and self._filled(generator, layout, count)

    def _filled(self, generator: random.Random, point: Point, count: int) -> Point:
        values = dict(point.values)
        for name in self.program.tensors:
            is_upstream = name != self.program.tensors[name].name
            plain = is_upstream or count % 3 == 0
            low, high = _RANGES[0] if plain else generator.choice(_RANGES[: 3 + count // 2])
            places = positions(point.shape(self.scope[name]))
            values[name] = tuple(self._element(generator, name, point, low, high) for _ in places)
        return replace(point, values=values)

    def _element(self, generator: random.Random, name: str, point: Point, low: int, high: int) -> Fraction:
        if whole := self.program.integer_range(name):
            label = self.program.labels.get(name)
            if label and self.program.admitted != S.One:
                return Fraction(generator.randrange(point.sizes[label]))
            if axes := (label,) if label else self._addressed.get(name):
                size = prod(point.sizes[axis] for axis in axes)
                low, high = (-2, size + 1) if generator.random() < _STRAYING else (0, size - 1)
            return Fraction(min(max(generator.randint(low, high), whole[0]), whole[-1]))
        if self.program.kind(name) == "bool":
            return Fraction(generator.random() < 0.65)
        # The denominator is a prime, so that no round constant of a formula is hit by chance.
        return low + (high - low) * Fraction(generator.randrange(1, 1009), 1009)

    def _param(self, generator: random.Random, name: str, count: int) -> Fraction:
        param, kind = self.program.params[name], self.program.kind(name)
        if count % 7 == 6 and param.default is not None and name not in self.size_params:
            return Fraction(str(float(param.default))) if kind == "real" else Fraction(param.default)
        if kind == "bool":
            return Fraction(1 if param.assume == "positive" else generator.randint(0, 1))
        if kind == "integer" and self.ordered:
            # A stride, a pad or a shift. Later points reach further, as a large window may call for.
            offsets = [n for n in (*_OFFSETS, 3 + count // 10) if self.admits(name, Fraction(n))]
            return Fraction(generator.choice(offsets))
        if name in self.size_params:
            return Fraction(generator.randint(1, 3 + count // 20))
        if kind == "integer" or count % 5 == 4:
            value = Fraction(generator.randint(2, 4))
        else:
            value = Fraction(generator.choice([generator.randint(20, 85), generator.randint(120, 300)]), 101)
        return value if param.assume or count % 3 == 1 or generator.random() < 0.5 else -value
