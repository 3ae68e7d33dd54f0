"""Widths and row counts on either side of each point where the launcher changes its schedule."""

import pytest

from opsmith.check import check_shapes
from opsmith.run import LaunchChoice
from support.catalogue_ops import ON_CARD, catalogue_op, catalogue_spec

FEW_ROWS = 132 if ON_CARD else 4
SHORT = [1, 2, 7, 8, 15, 16, 17, 32, 40, 63, 65, 66, 100, 127, 129, 207, 209, 255, 257]
LONG = [4096, 4104, 8192, 8200]


def failures(name, rows, columns, dtype, choice=None):
    spec = catalogue_spec(name)
    shapes, params = {"x": (rows, columns)}, {"dim": 1}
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
def test_a_staged_block_takes_several_tiles(name):
    assert failures(name, 1501, 21, "float16", LaunchChoice(grid_waves=1, row_lanes=32)) == []
