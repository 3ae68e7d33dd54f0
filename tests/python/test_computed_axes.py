"""An axis whose length is an expression: results get that length, and a bad one is refused with its cause."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opsmith
from opsmith.run.sizes import Lengths

X = np.ones((2, 3, 12), np.float32)


@pytest.fixture(scope="module")
def op():
    spec = opsmith.declare(
        "sized",
        params={name: {"type": "int64", "default": 1} for name in ("pad", "width", "stride", "n")},
        axes={
            "row": "x.shape[:-1]",
            "t": {"run": "x.shape[-1]", "split": ["group", "member = 4"]},
            "k": {"size": "width"},
            "o": {"size": "(Size(t) + 2 * pad - width) // stride + 1"},
            "odd": {"size": "Max(n % -5 + 4, Abs(n) // 3) if n != 7 else Min(ceil(Size(row) / 4), n**2)"},
            "both": {"size": "2 * Size(group) + 0 * Size(o)", "split": ["side = 2", "half"]},
        },
        inputs={"x": ["row", "t"], "w": ["k"]},
        outputs={"y": ["row", "o"], "a": ["odd"], "b": ["half", "side"]},
        forward="y = Sum(x, t) * Sum(w, k) + o\na = odd\nb = both",
        backward={"wrt": ["x"], "reads": ["w"]},
    )
    return opsmith.load(spec)


@pytest.mark.parametrize(
    ("pad", "width", "stride"), [(0, 1, 1), (2, 5, 3), (0, 13, 2), (0, 12, 5), (1, 0, 4)]
)
def test_a_window_gives_the_length_of_pooling(op, pad, width, stride):
    y, _, b = op.forward(X, np.ones(width, np.float32), pad=pad, width=width, stride=stride)
    length = len(range(0, 12 + 2 * pad - width + 1, stride))
    assert_array_equal(y, np.broadcast_to(12 * width + np.arange(length), (2, 3, length)))
    assert_array_equal(b, [[0, 3], [1, 4], [2, 5]])


@pytest.mark.parametrize("n", [-31, -5, -1, 0, 1, 5, 7, 44])
def test_the_arithmetic_is_pythons(op, n):
    wanted = max(n % -5 + 4, abs(n) // 3) if n != 7 else min(math.ceil(6 / 4), n**2)
    prepared = op.prepare("forward", {"x": X, "w": X[0, 0, :1], "n": n})
    assert prepared.results.a.shape == (wanted,)
    assert Lengths(prepared.frame, {"x": X.shape}).of(*prepared.frame.dimensions["a"]) == wanted


def test_lengths_follow_other_shapes_than_the_examples(op):
    frame = op.prepare("forward", {"x": X, "w": X[0, 0, :1], "pad": 0, "stride": 3}).frame
    lengths = Lengths(frame, {"x": (5, 7, 40)})
    assert [lengths.of(dim) for dim in frame.dimensions["y"] + frame.dimensions["b"]] == [5, 7, 14, 10, 2]


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"pad": -9}, r"axis `o`, .* is -6, which is negative; t has length 12, pad is -9, width is 1"),
        ({"stride": 0}, "divides by 0.*stride is 0"),
        ({"pad": 2**50}, "too large: the limit is 2"),
        ({"pad": 2**62}, "overflows 64-bit integers"),
        ({"n": -(2**63)}, "axis `odd`.*overflows"),
        ({"width": 3}, r"`w` has shape \(1,\) but must have shape \(3,\)"),
    ],
)
def test_a_bad_size_is_refused(op, params, cause):
    with pytest.raises(opsmith.CallError, match=cause):
        op.forward(X, np.ones(1, np.float32), **params)


def test_the_backward_finds_the_sizes(op):
    dy, w = np.ones((2, 3, 6), np.float32), np.ones(3, np.float32)
    assert_array_equal(op.backward(dy, w=w, x=X, width=3, stride=2).dx, 18 * X)
    with pytest.raises(opsmith.CallError, match="do not fix the shape of `x`"):
        op.backward(dy, w=w, width=3, stride=2)
    with pytest.raises(opsmith.CallError, match="`dy` has shape"):
        op.backward(dy, w=w, x=X, width=3, stride=3)


def test_the_largest_input_gives_the_type(op):
    assert op.forward(X.astype(ml_dtypes.bfloat16), np.ones(1, np.float32)).y.dtype == ml_dtypes.bfloat16
    with pytest.raises(opsmith.CallError, match="`w` is float16 but must be float32 like `x`"):
        op.forward(X, np.ones(1, np.float16))
