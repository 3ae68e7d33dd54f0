"""What `forward` and `backward` take, give and refuse."""

import inspect
import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opsmith import CallError, ops


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def rms_norm(x, weight):
    x = x.astype(np.float64)
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weight


def test_results_are_named_tuples_and_the_backward_takes_the_forwards_tensors():
    x, weight, bias, dy = normal(5, 8), normal(8), normal(8, seed=1), normal(5, 8, seed=1)
    forward = ops.layer_norm.forward(x=x, weight=weight, bias=bias)
    assert forward._fields == ("y", "mean", "rstd")
    assert_allclose(forward.mean, x.mean(1), atol=1e-6)
    backward = ops.layer_norm.backward(dy=dy, x=x, weight=weight, bias=bias, **forward._asdict())
    assert backward._fields == ("dx", "dweight", "dbias")
    assert_allclose(backward.dbias, dy.sum(0), atol=1e-6)


def test_bindings_have_real_signatures_and_docstrings():
    parameters = inspect.signature(ops.t5_layer_norm.forward).parameters
    assert list(parameters) == ["x", "weight", "epsilon", "out"]
    assert (parameters["epsilon"].annotation, parameters["epsilon"].default) == (float, 1e-5)
    assert "y = x * rstd * weight" in ops.t5_layer_norm.forward.__doc__


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_statistics_of_a_half_call_are_float32_and_gradients_follow_their_tensors(dtype):
    x, weight = normal(3, 16, dtype=dtype), normal(16)
    y, mean, rstd = ops.layer_norm.forward(x, weight)
    assert (y.dtype, mean.dtype, rstd.dtype) == (dtype, np.float32, np.float32)
    gradients = ops.layer_norm.backward(x, x=x, weight=weight, mean=mean, rstd=rstd)
    assert [gradient.dtype for gradient in gradients] == [dtype, np.float32, np.float32]


def packed_field(x):
    records = np.zeros(x.shape, [("flag", np.int8), ("value", np.float32)])
    records["value"] = x
    return records["value"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[::-1, ::-1],
        lambda x: x.T,
        lambda x: x[1:, 1::2],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        packed_field,
    ],
    ids=["reversed", "transposed", "sliced", "broadcast", "read-only", "unaligned"],
)
def test_any_view_serves_as_an_input(view):
    x = view(normal(6, 10))
    weight = normal(x.shape[1])[::-1]
    assert_allclose(ops.t5_layer_norm.forward(x, weight).y, rms_norm(x, weight), rtol=1e-6)


def test_results_keep_a_channels_last_layout():
    x = normal(2, 3, 5, 4).transpose(0, 3, 1, 2)
    y = ops.log_softmax.forward(x).y
    assert y.strides == x.strides
    assert_allclose(np.exp(y).sum(1), 1, rtol=1e-6)
    assert ops.log_softmax.backward(np.ones(x.shape, np.float32), y=y).dx.strides == x.strides
    assert ops.glu.forward(x, dim=1).y.transpose(0, 2, 3, 1).flags.c_contiguous


def test_empty_and_zero_dimensional_arrays():
    x, weight = normal(0, 8), normal(8)
    rstd = ops.t5_layer_norm.forward(x, weight).rstd
    dx, dweight = ops.t5_layer_norm.backward(x, x=x, weight=weight, rstd=rstd)
    assert dx.shape == (0, 8)
    assert_array_equal(dweight, np.zeros(8))
    y = ops.leaky_relu.forward(np.array(-2, np.float16), negative_slope=0.25).y
    assert (y.shape, y.dtype, y) == ((), np.float16, -0.5)


def test_one_element_may_be_a_number_or_have_any_rank():
    x, target = normal(4), np.array([1, -1, 1, 1], np.float32)
    want = -3 * target / (1 + np.exp(x * target))
    for dloss in (3, 3.0, np.float64(3), np.full((1, 1), 3, np.float32)):
        dx = ops.soft_margin_loss.backward(dloss, x=x, target=target, reduction="sum").dx
        assert_allclose(dx, want, rtol=1e-6)
    assert ops.leaky_relu.forward(2.0).y.dtype == np.float64
    assert ops.leaky_relu.forward(np.float32(2)).y.dtype == np.float32


def test_out_takes_results_by_name_in_order_or_in_place():
    x, weight = normal(4, 8), normal(8)
    want = rms_norm(x, weight)
    buffer = np.zeros((4, 16), np.float32)
    y = buffer[:, ::2]
    results = ops.t5_layer_norm.forward(x, weight, out={"y": y, "rstd": None})
    assert results.y is y and results.rstd is None
    assert_allclose(y, want, rtol=1e-6)
    assert not buffer[:, 1::2].any()

    first = ops.t5_layer_norm.forward(x + 1, weight)
    assert ops.t5_layer_norm.forward(x, weight, out=first).rstd is first.rstd
    assert_allclose(first.y, want, rtol=1e-6)

    assert ops.t5_layer_norm.forward(x, weight, out=x).y is x
    assert_allclose(x, want, rtol=1e-6)


def test_blend_mixes_with_what_out_holds():
    x, y = normal(3, 5), np.full((3, 5), 10, np.float32)
    ops.softmax.forward(x, out=y, blend={"y": (2, 0.5)})
    assert_allclose(y, 2 * np.exp(x) / np.exp(x).sum(1, keepdims=True) + 5, rtol=1e-6)


def test_modes_go_by_name_and_a_result_that_the_variant_lacks_is_none():
    y, noise = ops.rrelu.forward(np.array([-4.0, 4.0]), lower=0.25, upper=0.75, phase="eval")
    assert (list(y), noise) == ([-2, 4], None)


def test_an_upstream_gradient_that_is_left_out_is_zero():
    x = normal(3, 8)
    _, h, rstd = ops.add_rms_norm.forward(x, x)
    assert_array_equal(ops.add_rms_norm.backward(dh=x, h=h, rstd=rstd).dresidual, x)


def test_a_prepared_call_can_be_repeated_and_take_a_workspace():
    x, weight, dweight = normal(300, 4), normal(4), np.zeros(4, np.float32)
    arguments = {"dy": x, "x": x, "weight": weight}
    workspace = np.empty(ops.prelu.workspace_bytes("backward", arguments), np.uint8)
    options = {"out": {"dweight": dweight}, "blend": {"dweight": (1, 1)}}
    prepared = ops.prelu.prepare("backward", arguments, workspace=workspace, **options)
    prepared.run()
    prepared.run()
    assert_allclose(prepared.fetch().dweight, 2 * (np.minimum(x, 0) ** 2).sum(0), rtol=1e-5)


def test_threads_call_at_once():
    results = {}

    def work(seed):
        x = normal(16, 64, seed=seed)
        results[seed] = x, [ops.t5_layer_norm.forward(x).y for _ in range(10)]

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 4
    for x, ys in results.values():
        assert_allclose(ys, [rms_norm(x, 1)] * 10, rtol=1e-6)


X = normal(4, 6)
FROZEN = np.broadcast_to(X, X.shape)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        ("layer_norm", {"weight": normal(5)}, r"`weight` has shape \(5,\) but must have shape \(6,\)"),
        ("layer_norm", {"weight": normal(1, 6)}, r"`weight` has shape \(1, 6\)"),
        ("layer_norm", {"weight": normal(6, dtype=np.float64)}, "is float64 but must be float32 like `x`"),
        ("layer_norm", {"x": X.astype(np.int32)}, "`x` is int32 but must be float16"),
        ("layer_norm", {"x": X.astype(np.complex64)}, "`x` has type complex64"),
        ("layer_norm", {"x": X.astype(X.dtype.newbyteorder())}, "native byte order"),
        ("layer_norm", {"x": X.tolist()}, "`x` is a list"),
        ("layer_norm", {"x": None}, "`x` is missing"),
        ("layer_norm", {"normalized_dim": 3}, "normalized_dim=3 is out of range, as `x` has rank 2"),
        ("layer_norm", {"normalized_dim": 1.0}, "must be an integer"),
        ("layer_norm", {"epsilon": "small"}, "must be a real number"),
        ("layer_norm", {"epsilon": -1}, "must be nonnegative"),
        ("layer_norm", {"out": FROZEN}, "`y` is read-only"),
        ("layer_norm", {"out": normal(6, 4)}, r"`y` has shape \(6, 4\)"),
        ("layer_norm", {"out": {"z": X}}, "`out` names `z`"),
        ("layer_norm", {"out": (X,)}, "`out` has 1 items"),
        ("layer_norm", {"x": X[:3], "out": X[1:]}, "overlap"),
        ("group_norm", {"num_groups": 4}, r"length 6, which 4 \(num_groups\) does not divide"),
        ("group_norm", {"num_groups": 1 << 40}, "outside the range of int32"),
        ("rope", {"cos": normal(2, 6), "sin": normal(6)}, r"`cos` has shape \(2, 6\) but must broadcast"),
        ("softmax", {"algorithm": "quick"}, "must be one of `fast`, `accurate`, `log`"),
        ("softmax", {"blend": {"y": (1, 1)}}, "`out` must give it"),
        ("softmax", {"blend": {"x": (1, 0)}}, "`x` cannot be blended"),
    ],
)
def test_bad_arguments_are_refused_by_name(op, arguments, message):
    with pytest.raises(CallError, match=f"^{op}.forward: .*{message}"):
        getattr(ops, op).forward(**{"x": X} | arguments)


def test_the_backward_refuses_a_name_that_the_op_lacks():
    with pytest.raises(CallError, match="there is no argument `slope`"):
        ops.leaky_relu.backward(X, x=X, slope=0.5)
