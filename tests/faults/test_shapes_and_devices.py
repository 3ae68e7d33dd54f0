"""Faults of shapes, strides and devices that other kernel libraries have shipped."""

import pytest
import torch

from opsmith.run import Library
from support.catalogue_ops import ON_CARD, catalogue_op
from support.layer_norm import assert_layer_norm_is_right, run_layer_norm
from support.tensors import DEVICE, Draw, assert_close

WAVE_SIZES = [None] if ON_CARD else [32, 64]


@pytest.fixture(params=WAVE_SIZES, ids="wave {}".format)
def layer_norm(request, monkeypatch):
    op = catalogue_op("layer_norm")
    if request.param is None:
        return op
    monkeypatch.setenv("OPSMITH_WAVE_SIZE", str(request.param))
    return op.on(Library(op.library.path, op.library.target))


def arguments(rows, columns, dtype=torch.float32):
    draw = Draw(dtype)
    shapes = {"x": (rows, columns), "weight": (columns,), "bias": (columns,), "dy": (rows, columns)}
    return {name: draw.normal(*shape) for name, shape in shapes.items()}


def assert_same_as_dense(given, op):
    """Another layout may take another kernel, whose sums have another order."""
    dense = run_layer_norm(
        **{name: t.clone(memory_format=torch.contiguous_format) for name, t in given.items()}, op=op
    )
    for name, result in assert_layer_norm_is_right(**given, op=op).items():
        assert_close(result, dense[name], name)


def test_every_lane_counts_in_dbias(layer_norm):
    given = arguments(128, 64) | {"dy": torch.ones(128, 64, device=DEVICE)}
    assert run_layer_norm(**given, op=layer_norm)["dbias"].tolist() == [128] * 64


@pytest.mark.parametrize("columns", [64, 61])
def test_three_rows_at_a_stride_of_2_to_the_30(columns):
    # On the CPU the 4 GiB are only reserved.
    memory = torch.empty(2**31 + 2 * columns, dtype=torch.float16, device=DEVICE)
    x, y = (memory.as_strided((3, columns), (2**30, 1), start) for start in (0, columns))
    given = arguments(3, columns, torch.float16)
    x.copy_(given["x"])
    results = assert_layer_norm_is_right(**given | {"x": x})
    catalogue_op("layer_norm").forward(x=x, weight=given["weight"], bias=given["bias"], out={"y": y})
    assert_close(y, results["y"])
    del memory, x, y
    torch.cuda.empty_cache()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shifted", ["x", "weight", "bias", "dy"])
def test_a_tensor_that_starts_one_element_into_its_buffer(layer_norm, shifted, dtype):
    given = arguments(9, 256, dtype)
    aligned = given[shifted]
    given[shifted] = aligned.new_empty(aligned.numel() + 1)[1:].view(aligned.shape).copy_(aligned)
    assert_same_as_dense(given, layer_norm)


@pytest.mark.parametrize("rows", [1, 3, 33, 257, 1031])
def test_the_last_rows_count_in_dweight_and_stay_inside_the_workspace(layer_norm, rows):
    given = arguments(rows, 40)
    given["dy"][:-1] = 0
    results = assert_layer_norm_is_right(**given, op=layer_norm)
    assert torch.equal(results["dbias"], given["dy"][-1])

    read = {name: (given | results)[name] for name in ("dy", "x", "weight", "mean", "rstd")}
    size = layer_norm.workspace_bytes("backward", read)
    memory = torch.full((size + 4096,), 0xFF, dtype=torch.uint8, device=DEVICE)
    assert torch.equal(layer_norm.call("backward", read, workspace=memory[:size]).dweight, results["dweight"])
    assert (memory[size:] == 0xFF).all()


VIEWS = {
    "transposed": lambda t: t.transpose(0, -1).contiguous().transpose(0, -1),
    "channels last": lambda t: t.contiguous(memory_format=torch.channels_last),
    "sliced": lambda t: t.repeat(1, 2, 1, 3)[:, ::2, :, 1:-1][..., : t.shape[-1]],
    "stride 0 across rows": lambda t: t[:1].expand(t.shape),
    "stride 0 everywhere": lambda t: t[:1, :1, :1, :1].expand(t.shape),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("viewed", [["x"], ["dy"], ["x", "dy"]], ids=" and ".join)
def test_views_give_what_dense_copies_give(layer_norm, viewed, view):
    given = arguments(3 * 8 * 5, 16)
    given |= {name: given[name].view(3, 8, 5, 16) for name in ("x", "dy")}
    assert_same_as_dense(given | {name: VIEWS[view](given[name]) for name in viewed}, layer_norm)


def test_no_rows_give_an_empty_dx_and_eight_zeros():
    results = run_layer_norm(**arguments(0, 8))
    assert results["dx"].shape == (0, 8)
    assert results["dweight"].tolist() == results["dbias"].tolist() == [0] * 8


def test_each_type_runs_its_own_kernel_at_one_shape():
    for dtype in (torch.float16, torch.float32, torch.bfloat16, torch.float64, torch.float16):
        assert assert_layer_norm_is_right(**arguments(16, 128, dtype))["dx"].dtype == dtype


@pytest.mark.parametrize("shape", [(37, 4096), (3, 20_000)], ids=str)
def test_shared_memory_is_reused_safely_under_any_order_of_waves(layer_norm, shape, monkeypatch):
    given = arguments(*shape)
    first = assert_layer_norm_is_right(**given, op=layer_norm)
    for order in ("reverse", "shuffled"):
        monkeypatch.setenv("OPSMITH_WAVE_ORDER", order)
        for name, result in run_layer_norm(**given, op=layer_norm).items():
            assert torch.equal(result, first[name]), f"{name} in {order} order"


@pytest.mark.parametrize("shape", [(432, 12), (40, 10), (3000, 7)], ids=str)
def test_the_bits_do_not_depend_on_where_the_workspace_lies(shape):
    op, given = catalogue_op("layer_norm"), arguments(*shape)
    results = run_layer_norm(**given)
    read = {name: (given | results)[name] for name in ("dy", "x", "weight", "mean", "rstd")}
    size = op.workspace_bytes("backward", read)
    memory = torch.empty(size + 256, dtype=torch.uint8, device=DEVICE)
    for start in range(1, 256, 32):
        dweight = op.call("backward", read, workspace=memory[start : start + size]).dweight
        assert torch.equal(dweight, results["dweight"]), start
