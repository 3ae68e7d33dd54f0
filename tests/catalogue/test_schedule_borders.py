"""Widths and row counts on either side of each point where the launcher changes its schedule."""

import pytest
import torch

from opsmith.check import check_shapes
from opsmith.run import LaunchChoice
from support.catalogue_ops import ON_CARD, catalogue_op, catalogue_spec
from support.tensors import Draw

FEW_ROWS = 132 if ON_CARD else 4
SHORT = [1, 2, 7, 8, 15, 16, 17, 32, 40, 63, 65, 66, 100, 127, 129, 175, 177, 207, 209, 255, 257]
LONG = [4096, 4104, 8192, 8200]


def failures(name, rows, columns, dtype, choice=None, inner=()):
    spec = catalogue_spec(name)
    shapes, params = {"x": (rows, columns, *inner)}, {"dim": 1}
    if name == "layer_norm":
        shapes, params = shapes | {"weight": (columns,), "bias": (columns,)}, {"normalized_dim": 1}
    return check_shapes(catalogue_op(name), spec, spec.variants[0], shapes, params, dtype, choice).failures


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("name", ["layer_norm", "log_softmax"])
@pytest.mark.parametrize("columns", SHORT + LONG)
def test_few_rows_and_many(columns, name, dtype):
    for rows in (3, FEW_ROWS + 1) if columns in LONG else (3, 259):
        assert failures(name, rows, columns, dtype) == [], f"{rows} rows"


@pytest.mark.parametrize("name", ["layer_norm", "log_softmax"])
def test_a_block_of_short_rows_takes_several_tiles(name):
    assert failures(name, 1501, 21, "float16", LaunchChoice(grid_waves=1, row_lanes=32)) == []


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("columns", [1, 2, 8, 9, 33, 128, 129, 256, 257])
def test_rows_that_lie_side_by_side(columns, dtype):
    assert failures("log_softmax", 3, columns, dtype, inner=(56,)) == []


@pytest.mark.parametrize("rows", [1, 3, 4, 5, 32, 33])
def test_few_rows_give_the_same_bits_in_place_where_their_sums_need_a_second_launch(rows):
    op, draw = catalogue_op("layer_norm"), Draw(torch.bfloat16)
    x, dy, weight = draw.normal(rows, 1032), draw.normal(rows, 1032), draw.normal(1032)
    _, mean, rstd = op.forward(x=x, weight=weight)
    apart = op.backward(dy=dy, x=x, weight=weight, mean=mean, rstd=rstd)
    torch.testing.assert_close(apart.dbias, dy.double().sum(0).bfloat16())
    in_place = op.backward(dy=dy, x=x, weight=weight, mean=mean, rstd=rstd, out={"dx": dy})
    assert in_place.dx.data_ptr() == dy.data_ptr()
    for name in ("dx", "dweight", "dbias"):
        assert torch.equal(getattr(in_place, name), getattr(apart, name)), name


@pytest.mark.gpu
@pytest.mark.parametrize("columns", [65_544, 70_001, 73_736, 131_080])
def test_rows_for_which_clusters_of_two_sizes_compete(columns):
    assert failures("layer_norm", 9, columns, "bfloat16") == []
