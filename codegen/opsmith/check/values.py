"""Draws params and input values that lie where a spec's forward is defined."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, assert_never, get_args

import numpy as np

from opsmith.check.edges import Edge, at_edges
from opsmith.check.formats import Array, Shape
from opsmith.check.geometry import Geometry
from opsmith.check.graph import graph_of
from opsmith.check.reference import Reference
from opsmith.check.roots import at_roots
from opsmith.check.shapes import Sizing, admits, find_sizing
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.spec.model import Param, Tensor, Variant

# `round` values meet kinks and ties exactly; `special` ones hold infinities and NaN.
Ordinary = Literal["plain", "round", "large_mean", "huge_mean", "wide", "tiny", "special", "large_integers"]
# For tensors of indices: some outside their axis, nearly all the same, and in ascending order.
Indices = Literal["stray_indices", "repeated_indices", "sorted_indices"]
# `root` values lie where a condition turns.
Distribution = Ordinary | Edge | Indices | Literal["root"]
INDICES: tuple[Indices, ...] = get_args(Indices)
DISTRIBUTIONS: tuple[Ordinary, ...] = get_args(Ordinary)
EDGES: tuple[Edge, ...] = get_args(Edge)

# From the widest to the narrowest. The first stands for a normal distribution.
Interval = tuple[float, float]
_SIGNED: Interval = (-np.inf, np.inf)
_INTERVALS: tuple[Interval, ...] = (_SIGNED, (0.25, 3), (-0.9, 0.9), (0.05, 0.95), (1.25, 4), (-3, -0.25))
_MEANS = {
    "large_mean": {"float16": 200, "bfloat16": 50, "float32": 1e3, "float64": 1e8},
    "huge_mean": {"float16": 2e3, "bfloat16": 1e3, "float32": 1e6, "float64": 1e14},
}
# Large integers have the first of these widths at which nothing in the forward overflows.
_INTEGER_BITS = (61, 56, 30, 20, 12, 4)
_PROBE_SIZE = 3
_PROBES = 8


@dataclass(frozen=True)
class Domain:
    """The interval that each floating-point input and param is drawn from."""

    variant: Variant
    intervals: Mapping[str, Interval]

    def params(
        self, sizing: Sizing, distribution: Distribution, rng: np.random.Generator
    ) -> dict[str, float]:
        """Distributions that probe rounding keep the defaults, such as a small epsilon."""
        keeps_defaults = distribution in ("large_mean", "huge_mean", "wide", "tiny", *EDGES)
        drawn = {
            param.name: param.default
            if keeps_defaults and param.default is not None
            else self._param(param, distribution, rng)
            for param in self.variant.params
        }
        single = {p.name: float(np.float32(drawn[p.name])) for p in self.variant.params if p.type == "float"}
        return {**drawn, **single, **sizing.params}

    def inputs(
        self,
        sizing: Sizing,
        params: Mapping[str, float],
        distribution: Distribution,
        dtype: str,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        """Values for every input, not yet rounded to their types."""
        geometry = Geometry.of(self.variant, sizing.shapes, params)
        values = {}
        for tensor in self.variant.inputs:
            shape = sizing.shapes[tensor.name]
            if tensor.is_float:
                drawn = draw_floats(shape, self.intervals[tensor.name], rng)
                is_data = not self.variant.is_partial(tensor)
                values[tensor.name] = _distributed(drawn, distribution, dtype, rng) if is_data else drawn
            else:
                values[tensor.name] = self._integers(tensor, shape, params, geometry, rng)
        if distribution in EDGES:
            return at_edges(self.variant, geometry, values, distribution, rng)
        if distribution == "root":
            single = values | {n: x.astype(np.float32) for n, x in values.items() if x.dtype.kind == "f"}
            return at_roots(Reference(self.variant, single, params, dtype).tape, geometry, single, rng)
        if distribution in INDICES:
            return self._with_indices(values, distribution, geometry, params, dtype, rng)
        if distribution != "large_integers":
            return values
        for bits in _INTEGER_BITS:
            integers = (
                tensor for tensor in self.variant.inputs if not tensor.is_float and tensor.dtype != "bool"
            )
            large = values | {t.name: _with_large(values[t.name], str(t.dtype), bits, rng) for t in integers}
            if not Reference(self.variant, large, params, dtype).overflows_integers():
                return large
        return values

    def _with_indices(
        self,
        values: dict[str, Array],
        kind: Indices,
        geometry: Geometry,
        params: Mapping[str, float],
        dtype: str,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        """Strays go to the ends of their type, unless the forward's arithmetic on them would overflow."""
        for bits in (64, *_INTEGER_BITS):
            changed = dict(values)
            for name, reaches in index_reaches(self.variant).items():
                count = math.prod(geometry.sizes[loop] for loop in reaches)
                own_type = str(self.variant.tensors[name].dtype)
                changed[name] = _rearranged(values[name], kind, count, own_type, bits, rng)
            if not Reference(self.variant, changed, params, dtype).overflows_integers():
                return changed
        return values

    def _param(self, param: Param, distribution: Distribution, rng: np.random.Generator) -> float:
        if param.type == "bool":
            return bool(rng.integers(2))
        if not param.is_float:
            most = int(np.iinfo(param.type).max) if self._is_seed(param.name) else 4
            return int(rng.integers(1 if param.assume == "positive" else 0, most))
        value = float(draw_floats((), self.intervals[param.name], rng))
        if distribution == "round":
            value = round(2 * value) / 2 or 0.5
        return value if admits(param, value) else -value

    def _is_seed(self, name: str) -> bool:
        """Whether it is a seed or an offset as it stands. Arithmetic on a large one could overflow."""
        draws = (node for node in graph_of(self.variant).values() if isinstance(node.expr, nodes.Uniform))
        return any(name == part.opened.name for node in draws for part in node.operands)

    def _integers(
        self,
        tensor: Tensor,
        shape: Shape,
        params: Mapping[str, float],
        geometry: Geometry,
        rng: np.random.Generator,
    ) -> Array:
        """Mostly indices of the axes that it indexes or is compared with, and now and then such a param."""
        if tensor.dtype == "bool":
            return np.asarray(rng.random(shape) < 0.7)
        rivals = set().union(*(n for n in _names_within(self.variant, nodes.Condition) if tensor.name in n))
        limits = np.iinfo(str(tensor.dtype))
        count = max((size for loop, size in geometry.sizes.items() if loop in rivals), default=5)
        if reaches := index_reaches(self.variant).get(tensor.name):
            count = math.prod(geometry.sizes[loop] for loop in reaches)
        elif self._is_seed(tensor.name):
            # Half of the range, so that an offset can be advanced.
            count = limits.max // 2
        values = rng.integers(min(max(count, 1), limits.max), size=shape)
        for param in self.variant.params:
            if param.name in rivals and not param.is_float and limits.min <= params[param.name] <= limits.max:
                values = np.where(rng.random(shape) < 0.2, params[param.name], values)
        return np.asarray(values)


def draw_floats(shape: Shape, interval: Interval, rng: np.random.Generator) -> Array:
    return np.asarray(
        1.5 * rng.standard_normal(shape) if interval == _SIGNED else rng.uniform(*interval, shape)
    )


def _distributed(values: Array, distribution: Distribution, dtype: str, rng: np.random.Generator) -> Array:
    match distribution:
        case "plain" | "large_integers" | "root" | "edge" | "extreme" | "zero" | "large":
            pass
        case "stray_indices" | "repeated_indices" | "sorted_indices":
            pass
        case "round":
            values = np.round(2 * values) / 2
        case "large_mean" | "huge_mean":
            values = values + _MEANS[distribution][dtype]
        case "wide" | "tiny":
            values = values * 10 ** rng.uniform(
                *{"wide": (0, 2), "tiny": (-9, 0)}[distribution], values.shape
            )
        case "special":
            # Few of them, so that most rows stay clean and must not catch any.
            if values.size:
                values.flat[rng.integers(values.size, size=6)] = [np.nan, np.inf, -np.inf, -np.inf, 0.0, -0.0]
        case _:
            assert_never(distribution)
    return np.asarray(values)


def _with_large(values: Array, dtype: str, bits: int, rng: np.random.Generator) -> Array:
    """Some are kept and some are -1. The others are large, and differ only in their last bits."""
    limits = np.iinfo(dtype)
    end = max(limits.min, -(2**bits)) if limits.min and rng.random() < 0.3 else min(limits.max, 2**bits - 1)
    large = end - np.sign(end) * rng.integers(8, size=values.shape)
    return np.asarray(
        np.choose(rng.choice([0, 0, 1, 2, 2, 2], values.shape), [values, max(limits.min, -1), large])
    )


def _rearranged(
    indices: Array, kind: Indices, count: int, dtype: str, bits: int, rng: np.random.Generator
) -> Array:
    match kind:
        case "sorted_indices":
            return np.sort(indices, None).reshape(indices.shape)
        case "repeated_indices":
            return np.where(rng.random(indices.shape) < 0.9, indices.max(initial=0), indices)
        case "stray_indices":
            # Those that a wrap from the end, a clamp or a cut to 8, 16 or 32 bits would bring back inside.
            limits = np.iinfo(dtype)
            least, most = max(limits.min, -(2**bits)), min(limits.max, 2**bits - 1)
            strays = [-1, -2, -count, count, count + 1, 2**8, 2**16, 2**31, 2**32, -(2**32), least, most]
            fitting = np.array([stray for stray in strays if least <= stray <= most])
            return np.where(rng.random(indices.shape) < 0.5, rng.choice(fitting, indices.shape), indices)
        case _:
            assert_never(kind)


@lru_cache(maxsize=64)
def index_reaches(variant: Variant) -> dict[str, tuple[str, ...]]:
    """For each integer input that goes into an index, the loops of the first form that it indexes."""
    integers = [t.name for t in variant.inputs if not t.is_float and t.dtype != "bool"]
    return {
        name: node.expr.targets if isinstance(node.expr, forms.Scatter) else node.expr.axes
        for node in reversed(graph_of(variant).values())
        for name in integers
        if node.index and name in node.index.names
    }


@lru_cache(maxsize=64)
def _names_within(variant: Variant, kind: type) -> list[frozenset[str]]:
    return [node.names for node in graph_of(variant).values() if isinstance(node.expr, kind)]


@lru_cache(maxsize=64)
def find_domain(variant: Variant) -> Domain:
    """The widest intervals in which the forward is a number nearly everywhere, found by trying them."""
    names = [t.name for t in variant.inputs if t.is_float] + [p.name for p in variant.params if p.is_float]
    starts = (Domain(variant, dict.fromkeys(names, interval)) for interval in _INTERVALS)
    best = next(starts)
    share = _defined_share(best)
    if share == 1:
        return best
    share, best = max(((_defined_share(start), start) for start in (best, *starts)), key=lambda pair: pair[0])
    for name in (*names, *names):
        for interval in reversed(_INTERVALS):
            candidate = replace(best, intervals={**best.intervals, name: interval})
            if (candidate_share := _defined_share(candidate)) >= share:
                share, best = candidate_share, candidate
    return best


def _defined_share(domain: Domain) -> float:
    rng = np.random.default_rng(0)
    variant = domain.variant
    sizing = find_sizing(variant, {axis.name: _PROBE_SIZE for axis in variant.axes}, rng)
    defined = []
    for _ in range(_PROBES):
        params = domain.params(sizing, "plain", rng)
        inputs = domain.inputs(sizing, params, "plain", "float32", rng)
        for result in Reference(variant, inputs, params, "float32").forward().values():
            defined += np.isfinite(result.error).ravel().tolist()
    return float(np.mean(defined)) if defined else 1.0
