"""The inputs that are tried: an ordinary point, with one, two or more inputs moved to an edge."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import combinations, islice, product
from math import prod
from typing import TypeVar

import numpy as np

from opsmith.ir import expr as nodes
from opsmith.ir.forms import Reduce
from opsmith.verify.floats.tape import Array, Float, rounded
from opsmith.verify.numeric.points import SMALL, Point, Space, Values

# Milder ones come first, so that a warning shows the mildest input that fails.
_SIZES = (1, 0.5, 2, 0.1, 3, 5.5, 10, 20, 1e-2, 1e-4, 1e-6, 1e-8, 0.9999, 1.0001, 40, 100, 1e3, 1e4, 1e6)
_FLOAT64_SIZES = (1e-12, 1e-16)
_JOINT_LEVELS = (0, 1, -1, 20, -20, 1e-4, 1e-8, -1e-8, 0.9999, 100, -100, 1e4, -1e4)
TINY, HUGE = 1e-30, 1e20
_LARGEST_WEIGHT = 20
_ORDINARY_RANGES = ((0.2, 0.9), (1.2, 2.9), (-0.9, -0.2), (3.2, 9.9))
_ORDINARY_TRIES = 64
_MOST_JOINT = 1200
_MOST_CONSTANTS = 8

# A tensor at a level c is `c * scale + ordinary * rest`. Both repeat along its elements.
Pattern = tuple[tuple[float, ...], tuple[float, ...]]
_EQUAL: Pattern = (1,), (0,)
_UNEVEN: Pattern = (1, 0.7, 1.3, 0.9, 1.1), (0,)
_CLOSE: Pattern = (1.001, 0.6998, 1.3004, 0.8993, 1.1), (0,)
_BOTH_SIGNS: Pattern = (1, -0.7, 0.4, -1.3, 0.9), (0,)
_SHIFTED: Pattern = (1,), (1,)
_ONE_APART: Pattern = (1, *[0] * 10), (0, *[1] * 10)
_OFF_ROUND: Pattern = (1.37,), (0,)
Probe = tuple[tuple[str, float, Pattern], ...]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Probes:
    """`values` has every input, param and upstream gradient. The first probe is the ordinary point.

    `extreme` is `TINY` or `HUGE` for a probe that moves an input to one of those, and otherwise 0.
    """

    space: Space
    layout: Point
    values: dict[str, Array]
    extreme: Array

    def __len__(self) -> int:
        return len(self.extreme)

    def __getitem__(self, chosen: Array | list[int]) -> "Probes":
        values = {name: array[chosen] for name, array in self.values.items()}
        return replace(self, values=values, extreme=self.extreme[chosen])

    @property
    def inputs(self) -> list[str]:
        """Those that are moved."""
        return [tensor.name for tensor in self.space.program.variant.inputs if tensor.is_float]

    def moved(self, name: str) -> Array:
        """Whether an input differs from the first probe's."""
        values = self.flat(name, self.values[name])
        return np.asarray((values != values[0]).any(1))

    def shape(self, name: str) -> tuple[int, ...]:
        return (len(self), *_shape(self.space, self.layout, name))

    def flat(self, name: str, array: Array) -> Array:
        """A row for each probe, with a tensor's elements in the order of a `Point`'s values."""
        loops = self.space.program.variant.loops
        order = [0, *(1 + loops.index(loop) for loop in sorted(loops))]
        shape = self.shape(name)
        # As written a line may have more axes than its tensor, as with `+ 0 * x`.
        array = array[(slice(None), *(slice(length) for length in shape[1:]))]
        return np.broadcast_to(array, shape).transpose(order).reshape(len(self), prod(shape[1:]))

    def point(self, *, is_short: bool = False) -> Point:
        """The first probe, exactly or in the shortest decimals that round to it."""
        values = {
            name: tuple(Fraction(str(x) if is_short else x.item()) for x in self.flat(name, array)[0])
            for name, array in self.values.items()
        }
        return replace(self.layout, values=values)


def layout_of(space: Space) -> Point | None:
    """Just enough elements to show how they depend on each other."""
    program = space.program
    if space.ordered:
        return _ordered_layout(space)
    used = space.indexed.union(*(n.axes for n in program.forward_nodes if isinstance(n, nodes.Size | Reduce)))
    coupled = [axis for axis in reversed(space.free_axes) if axis in used]
    sizes = dict.fromkeys(space.free_axes, 1) | dict(zip(coupled, (3, 2, 2, 2), strict=False))
    for least in (1, 8, 64):
        defaults = {name: int(program.params[name].default or 2) for name in space.size_params}
        if layout := space.laid_out(sizes, {n: (Fraction(max(v, least)),) for n, v in defaults.items()}):
            return layout
    return None


def _ordered_layout(space: Space) -> Point | None:
    generator = random.Random(0)

    def params(*, with_defaults: bool) -> Values:
        defaults = {name: space.program.params[name].default for name in sorted(space.size_params)}
        return {
            name: (Fraction(default if with_defaults and default is not None else generator.randint(1, 3)),)
            for name, default in defaults.items()
        }

    layouts = (space.roomy_layout(generator, SMALL, partial(params, with_defaults=d)) for d in (True, False))
    return next(filter(None, layouts), None)


def probes_of(
    space: Space, layout: Point, dtype: Float, most: int, has_value: Callable[[Probes], Array]
) -> Probes | None:
    """None if `has_value` holds at no ordinary point."""
    generator = random.Random(0)
    tries = _ordinary(space, layout, dtype, generator)
    if not (usable := np.flatnonzero(has_value(tries))).size:
        return None
    start = tries[[usable[0]]]
    chosen: list[Probe] = [(), *_thinned(list(_moves(start, dtype, generator)), most, generator)]
    values = {name: np.repeat(array, len(chosen), 0) for name, array in start.values.items()}
    for name, array in values.items():
        rows = array.reshape(len(chosen), -1)
        if name in start.inputs:
            _move(rows, name, chosen)
            values[name] = rounded(array, space.program.tensors[name].dtype)
        elif name not in space.reals:
            rows[1:] = tries.values[name].reshape(len(tries), -1)[np.arange(1, len(chosen)) % len(tries)]
    extreme = [next((abs(c) for _, c, _ in probe if abs(c) in (TINY, HUGE)), 0) for probe in chosen]
    probes = Probes(space, layout, values, np.array(extreme))
    return probes[np.all([np.isfinite(probes.flat(n, v)).all(1) for n, v in values.items()], 0)]


def _move(rows: Array, name: str, chosen: Sequence[Probe]) -> None:
    moves: dict[Pattern, list[tuple[int, float]]] = {}
    for index, probe in enumerate(chosen):
        for moved, level, pattern in probe:
            if moved == name:
                moves.setdefault(pattern, []).append((index, level))
    for pattern, places in moves.items():
        indices, levels = map(list, zip(*places, strict=True))
        scale, rest = (np.resize(part, rows.shape[1]) for part in pattern)
        rows[indices] = np.outer(levels, scale) + rows[indices] * rest


def _moves(start: Probes, dtype: Float, generator: random.Random) -> Iterator[Probe]:
    space, names = start.space, start.inputs
    sizes = dict.fromkeys([*_SIZES, *(_FLOAT64_SIZES if dtype is np.float64 else ()), *_constants(start)])
    levels = [0, *(sign * size for size in (*sizes, TINY, HUGE) for sign in (1, -1))]
    has_rows = any(start.values[name].size > 1 for name in names)
    patterns = (_EQUAL, _UNEVEN, _BOTH_SIGNS, _SHIFTED, _ONE_APART) if has_rows else (_EQUAL, _OFF_ROUND)
    weights = {name for name in names if any(space.scope[name] < space.scope[other] for other in names)}

    def allowed(probe: Probe) -> bool:
        return all(abs(level) <= _LARGEST_WEIGHT for name, level, _ in probe if name in weights)

    def alone() -> Iterator[Probe]:
        return (((name, level, pattern),) for level, pattern, name in product(levels, patterns, names))

    pairs = list(combinations(names, 2))

    def alike() -> Iterator[Probe]:
        groups = [*_thinned(pairs, 6, generator), *([names] if len(names) > 2 else [])]
        for level, (first, *others) in product(levels, groups):
            for own, theirs in (*zip(patterns, patterns, strict=True), (_UNEVEN, _CLOSE)):
                yield (first, level, own), *((name, level, theirs) for name in others)

    def apart() -> Iterator[Probe]:
        grid = list(product(pairs[:64], product(_JOINT_LEVELS, repeat=2)))
        groups: list[Sequence[tuple[str, float]]]
        groups = [tuple(zip(*item, strict=True)) for item in _thinned(grid, _MOST_JOINT // 2, generator)]
        for _ in range(_MOST_JOINT // 4 if len(names) > 2 else 0):
            groups.append([(name, generator.choice(_JOINT_LEVELS)) for name in generator.sample(names, 3)])
        for group in groups:
            yield tuple((n, c, generator.choice(patterns) if has_rows else _EQUAL) for n, c in group)

    for moves in (alone, alike, apart):
        yield from filter(allowed, moves())


def _constants(start: Probes) -> list[float]:
    """The formula's own numbers, at which a branch or a singularity may lie."""
    space = start.space
    numbers = [start.values[name].item() for name in space.params if name in space.reals]
    numbers += [float(node) for node in space.program.forward_nodes if node.is_Rational]
    return list(islice(dict.fromkeys(abs(x) for x in numbers if 1e-4 < abs(x) < 1e6), _MOST_CONSTANTS))


def _thinned(items: list[_Item], most: int, generator: random.Random) -> list[_Item]:
    return (
        items if len(items) <= most else [items[i] for i in sorted(generator.sample(range(len(items)), most))]
    )


def _ordinary(space: Space, layout: Point, dtype: Float, generator: random.Random) -> Probes:
    """Points with values of a few tenths or units. The first has all in (0, 1), where most formulas live."""
    program, values = space.program, {}
    for name in space.names:
        shape = _shape(space, layout, name)
        rows = [_elements(space, layout, name, prod(shape), n, generator) for n in range(_ORDINARY_TRIES)]
        if name in space.reals:
            array = np.nan_to_num(np.array(rows).astype(dtype))
            array = rounded(array, program.tensors[name].dtype) if name in program.tensors else array
        else:
            array = np.array(rows, np.int64)
        values[name] = array.reshape(-1, *shape)
    return Probes(space, layout, values, np.zeros(_ORDINARY_TRIES))


def _elements(
    space: Space, layout: Point, name: str, count: int, attempt: int, generator: random.Random
) -> list[float]:
    program = space.program
    if name in layout.values:
        return [int(layout.values[name][0])]
    if name in program.params and (default := program.params[name].default) is not None:
        return [default]
    if name in program.labels:
        choices = [*layout.starts[program.labels[name]]]
    elif program.kind(name) != "real":
        choices = [n for n in (1, 0, 1, 2, -1, 3, 5) if space.admits(name, Fraction(n))]
    elif name in program.tensors and name != program.tensors[name].name:
        # Unlike for each output, since equal upstream gradients may cancel.
        first = 3 * program.variant.upstream.index(program.tensors[name].name)
        return [(1, -0.6, 1.7, 0.4, -1.3, 0.8, 1.1)[(first + i) % 7] for i in range(count)]
    else:
        low, high = generator.choice([r for r in _ORDINARY_RANGES if space.admits(name, Fraction(r[0]))])
        low, high = (low, high) if attempt else _ORDINARY_RANGES[0]
        # The last tries are for formulas that multiply their inputs by thousands.
        scale = 1e-4 if attempt >= _ORDINARY_TRIES - 8 else 1
        return [scale * round(generator.uniform(low, high), 2) for _ in range(count)]
    return [generator.choice(choices) if attempt else choices[0] for _ in range(count)]


def _shape(space: Space, layout: Point, name: str) -> tuple[int, ...]:
    return tuple(layout.lengths[n] if n in space.scope[name] else 1 for n in space.program.variant.loops)
