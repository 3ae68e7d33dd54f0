"""Shapes of gradients whose inputs the backward is not given."""

import numpy as np
import pytest

from opsmith import CallError
from opsmith.loader import load_specs
from opsmith.spec import parse_spec

TRANSPOSE = """
axes: {a: "x.shape[:1]", b: "x.shape[1:]"}
inputs: {x: [a, b], bias: [b]}
outputs: {y: [b, a]}
forward: y = x + bias
backward: {reads: []}
"""
ROW_SUM = """
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col]}
outputs: {y: [row]}
forward: y = Sum(x, col)
backward: {reads: []}
"""
PAIR_SUM = """
axes: {row: "x.shape[:1]", col: {run: "x.shape[1:]", split: [pair, side = 2]}}
inputs: {x: [row, col]}
outputs: {y: [row, pair]}
forward: y = Sum(x, side)
backward: {reads: []}
"""
TABLE = """
axes: {element: "x.shape[:]"}
inputs: {x: [element], table: {axes: [element], broadcast: true}}
outputs: {y: [element]}
forward: y = x + table
backward: {reads: []}
"""


@pytest.fixture(scope="module")
def gradient_shapes():
    texts = [TRANSPOSE, ROW_SUM, PAIR_SUM, TABLE]
    ops = load_specs([parse_spec(f"op: probe{i}\nsummary: A probe.\n{t}") for i, t in enumerate(texts)])

    def shapes(text, **given):
        arrays = {name: np.ones(shape, np.float32) for name, shape in given.items()}
        gradients = ops[f"probe{texts.index(text)}"].backward(**arrays)
        return {name: gradient.shape for name, gradient in gradients._asdict().items()}

    return shapes


def test_shapes_follow_from_the_upstream_gradient(gradient_shapes):
    assert gradient_shapes(TRANSPOSE, dy=(3, 4, 2)) == {"dx": (2, 3, 4), "dbias": (3, 4)}
    assert gradient_shapes(PAIR_SUM, dy=(5, 7, 3)) == {"dx": (5, 7, 6)}


@pytest.mark.parametrize("dy", [(), (4,)])
def test_a_reduced_length_is_never_guessed(gradient_shapes, dy):
    with pytest.raises(CallError, match="do not fix the shape of `x`"):
        gradient_shapes(ROW_SUM, dy=dy)
    assert gradient_shapes(ROW_SUM, dy=dy, x=(*dy, 9)) == {"dx": (*dy, 9)}


def test_a_broadcast_input_must_show_its_shape(gradient_shapes):
    with pytest.raises(CallError, match="`dtable` takes the shape of `table`"):
        gradient_shapes(TABLE, dy=(2, 3))
    assert gradient_shapes(TABLE, dy=(2, 3), table=(2, 1))["dtable"] == (2, 1)
