"""The calls that a variant is put through, chosen from its axes and its forward."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from opsmith.check.edges import data_inputs
from opsmith.check.graph import row_loops
from opsmith.check.memory import LAYOUTS
from opsmith.check.roots import searches_for
from opsmith.check.shapes import is_free
from opsmith.check.values import DISTRIBUTIONS, INDICES, Distribution, index_reaches
from opsmith.dtypes import CALL_TYPES
from opsmith.spec.model import Spec, Variant

# The sizes of one axis, of a second one, and of all others.
Profile = tuple[int, int, int]

# Taken in all four types: a width that 16-byte accesses divide, and one that they do not.
_BASIC: tuple[Profile, ...] = ((24, 40, 2), (7, 13, 3))
_DEGENERATE: tuple[Profile, ...] = ((0, 8, 2), (1, 9, 1), (1, 1, 1))
# Rows of one lane, of part of a wave, of several waves and of a whole block; enough rows for a persistent
# grid to go round; and rows too long for registers.
_SCHEDULES: tuple[Profile, ...] = (
    (8, 333, 1),
    (49, 16, 8),
    (136, 67, 1),
    (1032, 5, 1),
    (2051, 3, 1),
    (4096, 2, 1),
    (17000, 1, 1),
    (16411, 2, 1),
)
# Dense rows and columns on two neighbouring axes, for the schedules that take no other layout. Reduced
# along its first axis, the last has more columns than a thread takes alone.
_MATRICES = ((4099, 3), (133, 65), (67, 72), (2, 1032), (259, 16))
# A card has a hundred times the emulator's compute units, and block clusters hold longer rows.
_DEVICE_SCHEDULES: tuple[Profile, ...] = ((40, 9001, 1), (520, 601, 1), (65544, 3, 1), (270001, 1, 1))
_FAST_LAYOUTS = ("dense", "dense", "offset", "channels_last", "padded")
_FAST_DTYPES = ("float32", "bfloat16", "float16")
_EDGE_ROWS, _EDGE_ROW = 240, (4, 2)
_MOST_AXIS_PAIRS = 3
_MOST_OTHER_ELEMENTS = 9


@dataclass(frozen=True)
class Case:
    """One forward and one backward call. `sizes` goes with the variant's axes, and `seed` fixes the rest."""

    sizes: tuple[int, ...]
    dtype: str
    layout: str = "dense"
    distribution: Distribution = "plain"
    stride_zero: bool = False
    float32_sides: bool = False
    left_out: bool = False
    blend: bool = False
    in_place: bool = False
    seed: int = 0

    def __str__(self) -> str:
        switches = [
            field.name.replace("_", " ") for field in fields(self) if getattr(self, field.name) is True
        ]
        return ", ".join([self.dtype, self.layout, f"{self.distribution} values", *switches])


def cases_for(spec: Spec, variant: Variant, seed: int, on_device: bool) -> list[Case]:
    rng = np.random.default_rng([seed, spec.variants.index(variant), *spec.name.encode()])
    cases = [
        *_shape_cases(variant, rng, on_device),
        *_feature_cases(spec, variant, rng),
        *_edge_cases(variant, seed),
    ]
    return [
        replace(case, sizes=within_budget(variant, case.sizes), seed=int(rng.integers(2**32)))
        for case in cases
    ]


def _shape_cases(variant: Variant, rng: np.random.Generator, on_device: bool) -> Iterator[Case]:
    for profile, dtype in itertools.product(_BASIC, CALL_TYPES):
        yield Case(_sizings(variant, profile, rng)[0], dtype)
    for profile in _DEGENERATE:
        for sizes in _sizings(variant, profile, rng):
            yield Case(sizes, CALL_TYPES[rng.integers(len(CALL_TYPES))])
    yield Case(_sizings(variant, (1031, 3, 1), rng)[0], "float64")
    dtypes = itertools.cycle(rng.permutation(_FAST_DTYPES).tolist())
    for profile in _SCHEDULES + (_DEVICE_SCHEDULES if on_device else ()):
        for sizes in _sizings(variant, profile, rng):
            layout = _FAST_LAYOUTS[rng.integers(len(_FAST_LAYOUTS))]
            yield Case(sizes, next(dtypes), layout, float32_sides=bool(rng.integers(2)))
    count = _free_count(variant)
    for matrix, first in itertools.product(_MATRICES, range(min(count - 1, _MOST_AXIS_PAIRS))):
        yield Case(_on_all_axes(variant, (1,) * first + matrix + (1,) * (count - first - 2)), next(dtypes))


def _feature_cases(spec: Spec, variant: Variant, rng: np.random.Generator) -> Iterator[Case]:
    dtypes = itertools.cycle(rng.permutation(CALL_TYPES).tolist())

    def basic(profile: Profile = _BASIC[0], dtype: str | None = None) -> Case:
        return Case(_sizings(variant, profile, rng)[0], dtype or next(dtypes))

    for layout in LAYOUTS[1:]:
        yield replace(basic(), layout=layout)
    has_integers = not all(tensor.is_float for tensor in variant.inputs)
    for distribution in DISTRIBUTIONS[1 : None if has_integers else -1]:
        yield replace(basic(dtype="float32"), distribution=distribution)
        yield replace(basic(_BASIC[1]), distribution=distribution, float32_sides=True)
    for indices in INDICES if index_reaches(variant) else ():
        for profile, dtype in ((_BASIC[0], "float32"), ((300, 7, 1), next(dtypes))):
            sizes = max(_sizings(variant, profile, rng), key=partial(_index_count, variant))
            yield Case(sizes, dtype, distribution=indices)
    wanted = {
        "stride_zero": True,
        "in_place": True,
        "left_out": True,
        "blend": bool(spec.blend),
        "float32_sides": any(variant.is_partial(tensor) for tensor in variant.tensors.values()),
    }
    for switch, profile in itertools.product(filter(wanted.get, wanted), _BASIC):
        yield replace(basic(profile), **{switch: True})  # type: ignore[arg-type]


def _index_count(variant: Variant, sizes: tuple[int, ...]) -> int:
    """About how many elements the tensors of indices have."""
    tensors = [variant.tensors[name] for name in index_reaches(variant)]
    pairs = list(zip(variant.axes, sizes, strict=True))
    return sum(math.prod(size for axis, size in pairs if axis.name in tensor.axes) for tensor in tensors)


def _edge_cases(variant: Variant, seed: int) -> Iterator[Case]:
    """Many short rows, each at an edge of its own."""
    apart, inputs = row_loops(variant), len(data_inputs(variant))
    is_reduced = [
        not {a.name, *([a.split.outer, a.split.inner] if a.split else [])} & set(apart) for a in variant.axes
    ]
    kept = [at for at, axis in enumerate(variant.axes) if is_free(axis) and not is_reduced[at]]
    longest = kept[0] if kept else 0

    def case(distribution: Distribution, rows: int, dtype: str = "float32") -> Case:
        short = iter(_EDGE_ROW)
        sizes = (
            rows if at == longest else next(short, 1) if reduced and is_free(variant.axes[at]) else 1
            for at, reduced in enumerate(is_reduced)
        )
        return Case(tuple(sizes), dtype, distribution=distribution)

    if searches_for(variant):
        yield case("root", _EDGE_ROWS)
    if not inputs:
        return
    others = [dtype for dtype in CALL_TYPES if dtype != "float32"]
    yield case("edge", _EDGE_ROWS * min(inputs, 4))
    yield case("edge", _EDGE_ROWS // 2, others[(seed + len(variant.label)) % len(others)])
    if not apart:
        yield from (case("zero", 4), case("large", 16))
    if len(apart) == len(variant.loops):
        yield case("extreme", _EDGE_ROWS)


def within_budget(variant: Variant, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """An axis that is split by a constant grows to a multiple of it; the longest one makes up for that."""
    growth = math.prod(
        max(axis.split.size.offset // size, 1)
        for axis, size in zip(variant.axes, sizes, strict=True)
        if axis.split and size and is_free(axis)
    )
    if growth <= 2:
        return sizes
    longest = sizes.index(max(sizes))
    return (*sizes[:longest], -(-sizes[longest] // growth), *sizes[longest + 1 :])


def _free_count(variant: Variant) -> int:
    return sum(map(is_free, variant.axes))


def _on_all_axes(variant: Variant, free: tuple[int, ...]) -> tuple[int, ...]:
    """The others follow from those, and take 1 for "not empty"."""
    sizes = iter(free)
    return tuple(next(sizes) if is_free(axis) else 1 for axis in variant.axes)


def _sizings(variant: Variant, profile: Profile, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """The profile with each axis in turn as the first, in random order; a lone axis takes the product."""
    first, second, other = profile
    count = _free_count(variant)
    if count < 2:
        return [_on_all_axes(variant, (first * second,) * count)]
    sizings = []
    for axis in rng.permutation(count)[:_MOST_AXIS_PAIRS]:
        partner, *others = rng.permutation([at for at in range(count) if at != axis])
        sizes = [1] * count
        for at in others:
            sizes[at] = other if math.prod(sizes) * other <= _MOST_OTHER_ELEMENTS else 1
        sizes[axis], sizes[partner] = first, second
        sizings.append(_on_all_axes(variant, tuple(sizes)))
    return list(dict.fromkeys(sizings))
