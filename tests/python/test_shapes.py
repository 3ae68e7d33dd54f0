"""Shapes of gradients whose inputs the backward is not given. Nothing is built."""

import pytest

from opsmith import CallError
from opsmith.render.python_table import signature_of
from opsmith.run.layout import dense_view, lay_out
from opsmith.spec import parse_spec


def gradient_shapes(text, **given):
    (variant,) = signature_of(parse_spec(f"op: probe\nsummary: A probe.\n{text}")).variants
    views = {name: dense_view(shape, "float32") for name, shape in given.items()}
    laid_out = lay_out(variant, "backward", {}, views, {})
    return {name: laid_out[name].shape for name in variant.results["backward"]}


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


def test_shapes_follow_from_the_upstream_gradient():
    assert gradient_shapes(TRANSPOSE, dy=(3, 4, 2)) == {"dx": (2, 3, 4), "dbias": (3, 4)}
    assert gradient_shapes(PAIR_SUM, dy=(5, 7, 3)) == {"dx": (5, 7, 6)}


@pytest.mark.parametrize("dy", [(), (4,)])
def test_a_reduced_length_is_never_guessed(dy):
    with pytest.raises(CallError, match="do not fix the shape of `x`"):
        gradient_shapes(ROW_SUM, dy=dy)
    assert gradient_shapes(ROW_SUM, dy=dy, x=(*dy, 9)) == {"dx": (*dy, 9)}


def test_a_broadcast_input_must_show_its_shape():
    with pytest.raises(CallError, match="`dtable` takes the shape of `table`"):
        gradient_shapes(TABLE, dy=(2, 3))
    assert gradient_shapes(TABLE, dy=(2, 3), table=(2, 1))["dtable"] == (2, 1)
