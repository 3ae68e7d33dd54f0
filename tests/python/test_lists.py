"""A call over lists gives what a call for each item gives, in few launches."""

import copy
import ctypes

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from opsmith.run import abi


@pytest.fixture(scope="module")
def op():
    whole = ["element"]
    spec = opsmith.declare(
        "momentum",
        axes={"element": "p.shape"},
        params={"rate": "float"},
        inputs={
            "p": whole,
            "g": {"axes": whole, "default": 2},
            "m": {"axes": whole, "dtype": "float32"},
            "frozen": {"axes": whole, "dtype": "bool", "default": False},
            "scale": [],
        },
        outputs={
            "p_next": {"axes": whole, "updates": "p"},
            "m_next": {"axes": whole, "updates": "m"},
            "place": {"axes": whole, "dtype": "float32"},
        },
        forward="m_next = m / 2 + scale * g\np_next = p if frozen else p - rate * m\nplace = element",
    )
    return opsmith.load(spec)


def whole_numbers(shapes, dtype, seed):
    random = np.random.default_rng(seed)
    return [random.integers(-9, 9, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32, np.float64])
def test_each_item_is_updated_in_any_layout(op, dtype):
    shapes = [(), (1,), (0, 3), (3,), (4,), (2048,), (5, 1231), (7, 3), (40,), (41,), *[(6,)] * 70]
    p, g, m = (whole_numbers(shapes, kind, seed) for seed, kind in enumerate([dtype, dtype, np.float32]))
    frozen = [own > 5 for own in whole_numbers(shapes, np.int8, 3)]
    frozen[0] = np.array(False)
    p[7], m[8], p[9] = np.asfortranarray(p[7]), np.repeat(m[8], 2)[::2], np.append(p[9], p[9][:1])[1:]
    scales = [float(i % 3) for i in range(len(shapes))]
    wanted_p = [np.where(f, a, a - b / 4) for f, a, b in zip(frozen, p, m, strict=True)]
    wanted_m = [a / 2 + scale * b for a, b, scale in zip(m, g, scales, strict=True)]
    results = op.forward(p, g, m=m, frozen=frozen, scale=scales, rate=0.25)
    for i, shape in enumerate(shapes):
        assert results.p_next[i] is p[i] and results.m_next[i] is m[i]
        assert_array_equal(p[i].astype(float), wanted_p[i].astype(float))
        assert_array_equal(m[i], wanted_m[i])
        assert_array_equal(results.place[i], np.arange(p[i].size).reshape(shape))


def test_dense_items_share_launches():
    sizes = [1, 255, 1024, 4096, 4097, 9000, *range(2, 58)]
    p, g, m, v = (whole_numbers(sizes, np.float32, seed) for seed in range(4))
    state = {"parameter": p, "gradient": g, "exp_avg": m, "exp_avg_sq": [own**2 for own in v], "step": 2.0}
    singly = copy.deepcopy(state)
    for item in range(len(sizes)):
        opsmith.ops.adamw.forward(
            **{name: own if name == "step" else own[item] for name, own in singly.items()}
        )
    opsmith.ops.adamw.forward(**state)
    np.testing.assert_allclose(np.concatenate(p), np.concatenate(singly["parameter"]), rtol=1e-6)

    launches, prepared = [], opsmith.ops.adamw.prepare("forward", state)
    note = abi.Launched(lambda grid, _: launches.append(grid.contents.blocks))
    trace = abi.Trace(None, abi.Offered(lambda *_: None), abi.Refused(lambda _: None), note)
    prepared.call.trace = ctypes.pointer(trace)
    prepared.run()
    assert launches == [34, 31]


def test_a_single_call_reads_the_default_of_an_input_that_is_left_out(op):
    p, m = np.zeros(4099, np.float16), np.arange(4099, dtype=np.float32) % 16
    wanted_p, wanted_m = -m, m / 2 + 6
    op.forward(p, m=m, scale=3, rate=1)
    assert_array_equal(p, wanted_p)
    assert_array_equal(m, wanted_m)


def test_a_bad_item_is_named_before_anything_is_written(op):
    a, b, m, n = np.ones((4, 8), np.float32)
    strided = np.ones(16, np.float32)[::2]
    repeated = np.lib.stride_tricks.as_strided(n, strides=(0,))
    for arguments, cause in [
        ({"p": [a, b], "m": [m]}, "`m` has 1 items, but `p` has 2"),
        ({"p": [], "m": []}, "`p` is an empty list"),
        ({"p": [a, b], "m": [m, 0.0]}, "item 1 of the lists: `m` is a float"),
        ({"p": [a, b], "m": [m, n], "out": a}, "takes no `out`"),
        ({"p": [a, b], "m": [m, n[:7]]}, r"item 1 of the lists: `m` has shape \(7,\)"),
        ({"p": [a, b], "m": [m, None]}, "item 1 of the lists: `m` is a NoneType"),
        ({"p": [strided, b], "m": [m, repeated]}, "item 1 of the lists: m overlaps itself"),
        ({"p": [a, a], "m": [m, n]}, "p of item . overlaps p of item ."),
        ({"p": [a, b], "m": m}, "m of item . overlaps m of item ."),
        ({"p": [a, b], "m": [m, n], "g": [b[::-1], strided]}, "[gp] of item . overlaps [gp] of item ."),
    ]:
        with pytest.raises(opsmith.CallError, match=cause):
            op.forward(**arguments, scale=1, rate=1)
    assert all((array == 1).all() for array in (a, b, m, n, strided))


@pytest.fixture(scope="module")
def packed():
    """Sequences of different lengths, normalised and packed into one tensor."""
    tokens = ["token", "col"]
    spec = opsmith.declare(
        "packed",
        axes={"token": "x.shape[:-1]", "col": "x.shape[-1]"},
        inputs={"x": tokens, "weight": ["col"], "shift": {"axes": ["token"], "joins": "token", "default": 0}},
        outputs={"y": {"axes": tokens, "joins": "token"}},
        forward="y = (x - MaxOver(x, col)) * weight + shift + token",
        backward={"wrt": ["weight", "shift"]},
    )
    return opsmith.load(spec)


def test_items_lie_end_to_end_in_a_joined_tensor(packed):
    xs = whole_numbers([(3, 5), (0, 5), (1, 5), (4, 5)], np.float32, 0)
    weight, shift, dy = whole_numbers([5, 8, (8, 5)], np.float32, 1)
    centred = [x - x.max(1, keepdims=True) for x in xs]
    wanted = np.concatenate([c * weight + np.arange(len(c))[:, None] for c in centred])
    assert_array_equal(packed.forward(xs, weight).y, wanted)
    assert_array_equal(packed.forward(xs, weight, shift[::-1]).y, wanted + shift[::-1, None])

    dweight, dshift = packed.backward(dy, x=xs, weight=weight)
    assert_array_equal(dshift, dy.sum(1))
    assert_array_equal(
        dweight, [(c * d).sum(0) for c, d in zip(centred, np.split(dy, [3, 3, 4]), strict=True)]
    )


@pytest.mark.parametrize(
    ("shapes", "length", "cause"),
    [
        ([(3, 5), (2, 5)], 6, "shift has length 6 along the axis token, but the items have 5 in all"),
        ([(3, 5), (2, 5)], 4, r"item 1 .* shift, of shape \(2\), does not fit into \(4\) from index 3"),
        ([(3, 2, 5)], 6, "shift joins the axis token, which must then be one dimension"),
    ],
)
def test_items_must_fill_a_joined_tensor(packed, shapes, length, cause):
    *xs, weight, shift = whole_numbers([*shapes, 5, length], np.float32, 0)
    with pytest.raises(opsmith.CallError, match=cause):
        packed.forward(xs, weight, shift)
