"""Moves ordinary inputs to the edges at which formulas overflow, cancel or divide by zero."""

import math
from collections.abc import Mapping
from typing import Literal, assert_never

import numpy as np

from opsmith.check.formats import Array, Shape
from opsmith.check.geometry import Geometry
from opsmith.check.graph import graph_of, row_loops
from opsmith.spec.model import Tensor, Variant

# `edge` and `extreme` values differ from row to row. `zero` and `large` ones fill the tensors, for an op
# whose one row is everything.
Edge = Literal["edge", "extreme", "zero", "large"]

# An exponential loses its digits beside 1 near 17, and overflows at 89, or at 710 in float64.
_SIZES = (0, 1e-8, 1e-6, 2e-4, 0.01, 1, 5.5, 9, 17, 30, 60, 100, 300, 2000)
_MEANS = (*_SIZES, 1e4, 3e4)
_EXTREMES = (1e-30, 1e20, 1e30)


def data_inputs(variant: Variant) -> list[Tensor]:
    """Weights and tables keep their ordinary values."""
    return [tensor for tensor in variant.inputs if tensor.is_float and not variant.is_partial(tensor)]


def at_edges(
    variant: Variant, geometry: Geometry, inputs: Mapping[str, Array], edge: Edge, rng: np.random.Generator
) -> dict[str, Array]:
    """In each row, one input is at an edge, or two are at the same one."""
    data, moved = data_inputs(variant), dict(inputs)
    for loops in dict.fromkeys(frozenset(tensor.loops) for tensor in data):
        alike = [tensor for tensor in data if set(tensor.loops) == loops and inputs[tensor.name].size]
        moved |= _moved(variant, geometry, alike, inputs, edge, rng) if alike else {}
    return moved


def _moved(
    variant: Variant,
    geometry: Geometry,
    data: list[Tensor],
    inputs: Mapping[str, Array],
    edge: Edge,
    rng: np.random.Generator,
) -> dict[str, Array]:
    ordinary = [geometry.to_loops(tensor, inputs[tensor.name]) for tensor in data]
    whole, apart = ordinary[0].shape, row_loops(variant)
    rows = tuple(size if loop in apart else 1 for loop, size in zip(variant.loops, whole, strict=True))
    if edge in ("edge", "extreme") and math.prod(rows) == 1:
        rows = whole
    first = rng.integers(len(data), size=rows)
    second = np.where(rng.random(rows) < 0.3, rng.integers(len(data), size=rows), first)
    values = _edge_values(np.choose(first, ordinary), rows, edge, rng)
    if (
        rows != whole
        and edge == "edge"
        and any(node.shift_of_exponentials for node in graph_of(variant).values())
    ):
        values = np.where(rng.random(rows) < 0.03, -np.inf, values)
    return {
        tensor.name: geometry.from_loops(tensor, np.where((first == at) | (second == at), values, own))
        for at, (tensor, own) in enumerate(zip(data, ordinary, strict=True))
    }


def _edge_values(ordinary: Array, rows: Shape, edge: Edge, rng: np.random.Generator) -> Array:
    def each_row(choices: tuple[float, ...]) -> Array:
        """Every choice about equally often."""
        return rng.permutation(np.resize(choices, math.prod(rows))).reshape(rows)

    signs = np.sign(ordinary)
    match edge:
        case "zero":
            return np.zeros_like(ordinary)
        case "large":
            return 100 * ordinary
        case "extreme":
            return np.asarray(signs * each_row(_EXTREMES))
        case "edge":
            jitter = np.where(rng.random(rows) < 0.5, 1, rng.uniform(1, 1.1, rows))
            if rows == ordinary.shape:
                near_one = 1 + each_row((-1e-2, -1e-4, -1e-6, 1e-6, 1e-4))
                return np.asarray(
                    signs * np.where(rng.random(rows) < 0.1, near_one, each_row(_SIZES) * jitter)
                )
            size, mean = each_row(_SIZES) * jitter, each_row(_MEANS) * jitter * each_row((1, -1))
            with_spikes = np.where(rng.random(ordinary.shape) < 0.25, signs * size, ordinary)
            kinds = [size * ordinary, size * ordinary, mean + ordinary, mean, with_spikes]
            return np.asarray(np.choose(rng.integers(len(kinds), size=rows), kinds))
        case _:
            assert_never(edge)
