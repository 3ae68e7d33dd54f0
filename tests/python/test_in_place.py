"""A result may overwrite an input whatever their `dtype` keys say, as an optimizer's state does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith


@pytest.fixture(scope="module")
def step():
    whole = ["row", "col"]
    wide, count = {"axes": whole, "dtype": "float32"}, {"axes": whole, "dtype": "int32"}
    spec = opsmith.declare(
        "step",
        summary="State of fixed types.",
        axes={"row": "a.shape[:-1]", "col": "a.shape[-1:]"},
        inputs={"a": whole, "m": wide, "k": count, "v": whole},
        outputs={"m2": wide, "k2": count, "v2": wide},
        forward="m2 = m + a - Mean(m, col)\nk2 = k + 1\nv2 = v + m",
        backward={"wrt": []},
    )
    return opsmith.load(spec)


@pytest.mark.parametrize("shape", [(5, 7), (2, 3000)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_state_is_updated_in_place(step, shape, dtype):
    a, m, v = np.random.default_rng(0).integers(-9, 9, (3, *shape))
    a, m, v, k = a.astype(dtype), m.astype(np.float32), v.astype(dtype), a.astype(np.int32)
    wanted_m, wanted_v = m + a - m.mean(1, keepdims=True), v + m
    out = {"m2": m, "k2": k} | ({"v2": v} if dtype is np.float32 else {})
    results = step.forward(a, m, k, v, out=out)
    assert results.m2 is m and results.k2 is k
    assert_allclose(m, wanted_m, atol=1e-5)
    assert_array_equal(k, a + 1)
    assert_array_equal(results.v2, wanted_v)


def test_another_view_of_the_state_is_still_refused(step):
    a, m, k = np.ones((3, 3), np.float32), np.ones((3, 3), np.float32), np.ones((3, 3), np.int32)
    with pytest.raises(opsmith.CallError, match="m2 overlaps m"):
        step.forward(a, m, k, a, out={"m2": m.T})
