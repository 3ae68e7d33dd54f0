"""Floating-point faults that other kernel libraries have shipped, each with the right value."""

import math
from pathlib import Path

import pytest
import torch

import opsmith
from opsmith.spec import parse_spec
from opsmith.verify import verify_spec
from support.catalogue_ops import TARGET, catalogue_op
from support.tensors import DEVICE, Draw, tensor


@pytest.fixture(scope="module")
def raw():
    """A user's op: the generator must prevent these faults for any spec, not only for the catalogue's."""
    return opsmith.load(Path(__file__).with_name("raw_formulas.yaml"), TARGET)


def filled(value, dtype=torch.float32):
    """Long enough for whole vectors and a tail."""
    return torch.full((67,), value, dtype=dtype, device=DEVICE)


def everywhere(value, **tolerance):
    return pytest.approx([value] * 67, **({"rel": 1e-6, "abs": 0} | tolerance))


@pytest.mark.parametrize("repeats", [1, 256, 10_000])
def test_layer_norm_of_a_large_mean(repeats):
    x = tensor([[40000, 40001, 40002, 40003] * repeats])
    y = catalogue_op("layer_norm").forward(x=x).y
    # Beyond 2**24 the sum itself is rounded, which moves the mean by a few last places of 0.004.
    tolerance = 1e-4 if repeats == 1 else 1.2e-2
    assert y[0].tolist() == pytest.approx([-1.3416, -0.4472, 0.4472, 1.3416] * repeats, abs=tolerance)


def test_layer_norm_of_a_constant_is_zero():
    y = catalogue_op("layer_norm").forward(x=tensor([[1234.0] * 256])).y
    assert y.tolist() == [[0.0] * 256]


@pytest.mark.parametrize("shape", [(1, 4096), (3, 4096), (1, 40_000), (1, 300_000), (1, 4096, 8)], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
def test_softmax_where_most_threads_see_only_minus_infinity(shape, dtype):
    x = torch.full(shape, -math.inf, dtype=dtype, device=DEVICE)
    x[:, -1] = 0
    assert torch.equal(catalogue_op("softmax").forward(x=x).y, x.exp())
    assert torch.equal(catalogue_op("log_softmax").forward(x=x).y, x)


def test_elu_gradient_at_100_is_selected_and_not_masked(raw):
    assert raw.backward(dy=filled(1), x=filled(100), function="elu").dx.tolist() == [1] * 67
    elu = catalogue_op("elu")
    assert elu.backward(dy=filled(1), y=elu.forward(x=filled(100)).y).dx.tolist() == [1] * 67


def test_elu_keeps_its_digits_near_zero(raw):
    assert raw.forward(x=filled(-1e-8), function="elu").y.tolist() == everywhere(-1e-8)
    assert catalogue_op("elu").forward(x=filled(-1e-8)).y.tolist() == everywhere(-1e-8)


def test_elu_gradient_from_x_keeps_its_digits_far_below_zero(raw):
    assert raw.backward(dy=filled(1), x=filled(-20), function="elu").dx.tolist() == everywhere(
        2.0612e-9, rel=1e-4
    )


def test_silu_gradient_at_zero(raw):
    assert raw.backward(dy=filled(1), x=filled(0), function="silu").dx.tolist() == everywhere(0.5)
    assert catalogue_op("silu").backward(dy=filled(1), x=filled(0)).dx.tolist() == everywhere(0.5)


def test_silu_gradient_written_with_y_over_x_gets_a_warning():
    spec = parse_spec(
        "op: silu\nsummary: s\naxes: {i: 'x.shape[:]'}\ninputs: {x: [i]}\noutputs: {y: [i]}\n"
        "forward: y = x * sigmoid(x)\n"
        "backward:\n  documented:\n  - source: a forum\n    formula: dx = dy * (y + y / x * (1 - y))\n"
    )
    [finding] = (finding for finding in verify_spec(spec) if not finding.is_derivation)
    assert finding.verdict != "wrong"
    assert any("NaN" in warning for warning in finding.warnings)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [("sigmoid", -100, 0), ("silu", -100, 0), ("softplus", 100, 1), ("power", 0, 0)],
)
def test_slopes_whose_raw_derivatives_give_nan(raw, function, x, slope, dtype):
    dx = raw.backward(dy=filled(1, dtype), x=filled(x, dtype), function=function).dx
    assert dx.tolist() == everywhere(slope, abs=1e-30)


def test_softplus_does_not_overflow(raw):
    assert raw.forward(x=filled(100), function="softplus").y.tolist() == everywhere(100)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_relu_passes_nan_on(raw, dtype):
    x = filled(math.nan, dtype)
    assert raw.forward(x=x, function="relu").y.isnan().all()
    assert catalogue_op("activation").forward(x=x, mode="relu").y.isnan().all()


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    ("exact", "rounded"), [(1.005859375, 1.0078125), (1.00390625, 1), (1.01171875, 1.015625)]
)
def test_bfloat16_rounds_to_nearest_even(exact, rounded, stride):
    x = filled(-1, torch.bfloat16)[::stride]
    assert catalogue_op("leaky_relu").forward(x=x, negative_slope=-exact).y.unique().tolist() == [rounded]


@pytest.mark.parametrize(
    ("side_type", "total"), [(torch.float32, 100_000), (torch.bfloat16, 99_840)], ids=str
)
def test_dbias_over_100000_rows_of_bfloat16_ones_is_rounded_once(side_type, total):
    op, x, weight = (
        catalogue_op("layer_norm"),
        Draw(torch.bfloat16).normal(100_000, 8),
        tensor([1] * 8, side_type),
    )
    _, mean, rstd = op.forward(x=x, weight=weight)
    out = {"dbias": torch.empty_like(weight)}
    dbias = op.backward(dy=torch.ones_like(x), x=x, weight=weight, mean=mean, rstd=rstd, out=out).dbias
    assert dbias.tolist() == [total] * 8
