"""Integers are exact, float64 tensors keep their digits, and a rounded log-sum-exp costs a gradient none."""

import math

import numpy as np
import pytest

import opsmith
from opsmith.compile import plan_op
from opsmith.spec import parse_spec
from support.catalogue_ops import catalogue_op
from support.small_specs import spec_text

BIG = 2**62 + 1


def declare(name, inputs, outputs, forward, **more):
    """Each tensor is `axes:dtype`, with a letter for each axis: r for rows, c for columns."""

    def tensors(short):
        parts = {name: text.partition(":") for name, text in short.items()}
        return {n: {"axes": list(p[0])} | ({"dtype": p[2]} if p[2] else {}) for n, p in parts.items()}

    first = next(iter(inputs))
    axes = {"r": f"{first}.shape[:-1]", "c": f"{first}.shape[-1:]"}
    forward = forward.replace("; ", "\n")
    return opsmith.declare(
        name, axes=axes, inputs=tensors(inputs), outputs=tensors(outputs), forward=forward, **more
    )


@pytest.fixture(scope="module")
def integers():
    elements = dict.fromkeys(["copy", "least", "picked", "square", "shifted"], "rc:int64")
    rows = {"total": "r:int64", "top": "r:int64", "mean": "r"}
    return opsmith.load(
        declare(
            "integers",
            {"k": "rc:int64", "j": "rc:int32"},
            elements | rows | {"above": "rc:bool", "narrow": "rc:int32", "near": "rc", "all": "c:int64"},
            f"copy = k; least = Min(Abs(k), {BIG + 2}); picked = Piecewise((k, j > 0), (j, True)); "
            "square = j * j; shifted = k - MaxOver(k, c); total = Sum(k, c); top = MaxOver(k, c); "
            f"mean = Mean(k, c); above = Max(k, j) > {BIG}; narrow = k; near = k - {BIG}; "
            "all = Sum(shifted, r)",
        )
    )


def test_expressions_of_integers_are_exact(integers):
    k = np.array([[BIG, BIG + 1, 1 - BIG, 2 - BIG], [2**24 + 1, -5, 2**53 + 1, -(2**53)]])
    j = np.array([[2**31 - 1, -3, 46341, 0], [1, -(2**31), 7, 2**24 + 1]], np.int32)
    k[0, 2:] += 4
    got = integers.forward(k=k, j=j)
    want = {
        "copy": k,
        "least": np.minimum(np.abs(k), BIG + 2),
        "picked": np.where(j > 0, k, j),
        "square": j.astype(np.int64) ** 2,
        "total": k.sum(1),
        "top": k.max(1),
        "mean": np.float32(k.sum(1) / 4),
        "above": k > BIG,
        "narrow": k.clip(-(2**31), 2**31 - 1),
        "near": np.float32(k - BIG),
        "shifted": k - k.max(1, keepdims=True),
        "all": (k - k.max(1, keepdims=True)).sum(0),
    }
    assert {name: getattr(got, name).tolist() for name in want} == {n: v.tolist() for n, v in want.items()}


def test_a_long_row_of_integers_is_exact_across_blocks(integers):
    k = np.random.default_rng(0).integers(-(2**50), -(2**40), (1, 5000)) // 4
    got = integers.forward(k=k, j=np.ones(k.shape, np.int32))
    assert (got.total.tolist(), got.top.tolist()) == ([k.sum()], [k.max()])


@pytest.mark.parametrize(
    ("forward", "want"),
    [
        ("h = k / 2; n = h", [2**29 + 1, 2**24 + 1]),
        ("n = k + x", [2**30 + 2, 2**25 + 3]),
        ("n = MaxOver(Piecewise((k, x > 0), (-oo, True)), c)", [2**25 + 2] * 2),
    ],
)
def test_an_int32_that_passes_through_a_float_keeps_its_digits(forward, want):
    op = opsmith.load(declare("through", {"k": "rc:int32", "x": "rc"}, {"n": "rc:int32"}, forward))
    assert op.forward(k=np.int32([2**30 + 2, 2**25 + 2]), x=np.float32([0, 1])).n.tolist() == want


def test_a_count_past_the_integers_of_a_float():
    op = opsmith.load(declare("count", {"x": "rc"}, {"n": "r:int32"}, "n = Sum(x > 0, c)"))
    assert op.forward(x=np.broadcast_to(np.float32(1), (1, 2**24 + 1))).n.tolist() == [2**24 + 1]


@pytest.mark.parametrize(
    ("forward", "is_wide"),
    [
        ("r = Sum(x * mask, col) / Max(Sum(mask, col), 1)", False),
        ("n = Sum(mask, col); r = Piecewise((0, n == 0), (Sum(x, col) / (n - 1), True))", False),
        ("r = MaxOver(x, col)", False),
        ("s = Sum(x, row, col) / Sum(target, row)", False),
        ("r = Sum(x, col) * (Size(col) - Sum(mask, col))", True),
        ("y = x * (target == MaxOver(target, row))", True),
    ],
)
def test_a_count_that_is_only_used_rounded_keeps_the_fast_schedules(forward, is_wide):
    passes = plan_op(parse_spec(spec_text(forward))).variants[0].passes
    assert {step.is_wide for plan in passes.values() for step in plan.steps} == {is_wide}


def test_float64_tensors_are_computed_in_float64_in_any_call():
    inputs, outputs = {"x": "rc", "z": "rc:float64"}, {"y": "rc", "u": "rc:float64", "s": "r:float64"}
    op = opsmith.load(declare("mixed", inputs, outputs, "y = 2 * x; u = z + 1; s = Sum(x * z, c)"))
    x, z = np.float32([[0, 3]]), np.array([[1e100, 1e-12]])
    y, u, s = op.forward(x=x, z=z)
    assert (y.dtype, y.tolist(), u.tolist(), s.tolist()) == (
        "f4",
        [[0, 6]],
        [[1e100, 1 + 1e-12]],
        [3 * 1e-12],
    )
    dz = op.backward(dy=x, du=z, ds=np.array([1e-30]), x=x, z=z).dz
    assert dz.tolist() == [[1e100, 1e-12 + 3e-30]]


def test_a_store_truncates_and_saturates_and_later_lines_see_it():
    outputs = {"q": "rc:int8", "w": "rc:int32", "b": "rc:bool", "y": "rc", "p": "rc"}
    op = opsmith.load(
        declare("quantise", {"a": "rc"}, outputs, "q = a; w = a; b = a; y = a - q; p = a * q * b")
    )
    a = np.float32([[0.9, 200, -200, -1.9, 0, 3e9, -np.inf, np.nan]])
    got = op.forward(a=a)
    q = [0, 127, -128, -1, 0, 127, -128, 0]
    assert got.q.tolist() == [q]
    assert got.w.tolist() == [[0, 200, -200, -1, 0, 2**31 - 1, -(2**31), 0]]
    assert got.b.tolist() == (a != 0).tolist()
    np.testing.assert_array_equal(got.y, a - np.float32(q))
    assert op.backward(dy=np.zeros_like(a), dp=np.ones_like(a), a=a).da.tolist() == [q]


def softmax(x):
    weights = np.exp(np.float64(x) - np.float64(x).max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def cross_entropy_gradient(logits, target, lse=None):
    op, target = catalogue_op("cross_entropy"), np.array(target)
    loss, saved = op.forward(logits, target)
    lse = saved if lse is None else lse
    return loss, op.backward(np.ones_like(loss), logits=logits, target=target, lse=lse).dlogits


@pytest.mark.parametrize("columns", [2, 9001])
@pytest.mark.parametrize("order", ["C", "F"])
def test_cross_entropy_of_large_logits(columns, order):
    offsets = np.array([[0], [1e4], [1e6], [-1e6], [1e8], [3e38], [5], [200]])
    logits = np.asarray(offsets + np.arange(columns) % 4, np.float32, order=order)
    _, dlogits = cross_entropy_gradient(logits, [0] * len(logits))
    np.testing.assert_allclose(dlogits, softmax(logits) - np.eye(1, columns), rtol=3e-6, atol=1e-10)


def test_a_large_lse_of_more_classes_than_these_is_used_as_given():
    _, dlogits = cross_entropy_gradient(np.float32([[1000, 1000]]), [0], lse=np.float32([1002]))
    np.testing.assert_allclose(dlogits, [[math.exp(-2) - 1, math.exp(-2)]], rtol=1e-6)


def test_a_target_that_is_no_class_gives_its_row_nan():
    loss, dlogits = cross_entropy_gradient(np.zeros((6, 5), np.float32), [7, 5, -1, 2**32, -100, 4])
    assert np.isnan(loss[:4]).all() and np.isnan(dlogits[:4]).all()
    np.testing.assert_allclose(loss[4:], [0, math.log(5)], rtol=1e-6)
    np.testing.assert_allclose(dlogits[4:], [[0] * 5, [0.2, 0.2, 0.2, 0.2, -0.8]], rtol=1e-6)


def test_any_stored_log_sum_exp_is_made_good():
    forward = (
        "e = x * w; m = MaxOver(e, c); s = Sum(Piecewise((exp(e - m), keep), (0, True)), c); y = log(s) + m"
    )
    inputs, backward = {"x": "rc", "w": "c", "keep": "rc:bool"}, {"reads": ["x", "w", "keep", "y"]}
    op = opsmith.load(declare("masked", inputs, {"y": "r"}, forward, backward=backward))
    given = {
        "x": np.float32([[1e7, 1e7 + 1, 1e7]]),
        "w": np.float32([1, 1, 1]),
        "keep": np.array([[1, 1, 0]], bool),
    }
    dx = op.backward(np.float32([1]), **given, y=op.forward(**given).y).dx
    np.testing.assert_allclose(dx, [[*softmax([0, 1]), 0]], rtol=2e-6)


@pytest.mark.parametrize(
    ("lse", "factor"),
    [
        ("m = MaxOver(x, c); y = m / 2 + log(Sum(exp((x - m) / 2), c))", 0.5),
        ("m = MaxOver(x, c); y = m + 2 * log(Sum(exp((x - m) / 2), c))", 1),
        ("m = MaxOver(x / 2, c); y = 2 * (m + log(Sum(exp(x / 2 - m), c)))", 1),
    ],
)
def test_a_log_sum_exp_with_a_temperature_is_made_good(lse, factor):
    op = opsmith.load(declare("tempered", {"x": "rc"}, {"y": "r"}, lse, backward={"reads": ["x", "y"]}))
    x = np.float32([[1e6, 1e6], [1e8, 1e8], [10002, 9999]])
    dx = op.backward(np.ones(3, np.float32), x=x, y=op.forward(x=x).y).dx
    np.testing.assert_allclose(dx, factor * softmax(x / 2), rtol=2e-6)


def test_an_integer_default_is_exact_or_refused():
    def with_default(default):
        whole = {"axes": ["e"], "dtype": "int64"}
        inputs = {"x": ["e"], "k": whole | {"default": default}}
        return opsmith.declare(
            "filled", axes={"e": "x.shape"}, inputs=inputs, outputs={"n": whole}, forward="n = k - (x > 0)"
        )

    assert opsmith.load(with_default(2**63 - 1)).forward(x=np.float32([0, 1])).n.tolist() == [
        2**63 - 1,
        2**63 - 2,
    ]
    with pytest.raises(opsmith.SpecError, match="would be rounded"):
        opsmith.load(with_default(2**53 + 1))
