"""What the vendors' APIs promise beyond the gradient: tensors used as given, kinks, and work in place."""

import pytest
import torch

from support.catalogue_ops import catalogue_op
from support.tensors import FLOAT_TYPES, Draw, assert_close, tensor

every_type = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
# In registers, at an odd width, and too long to stay on chip.
every_width = pytest.mark.parametrize("shape", [(70, 64), (5, 333), (2, 17_000)], ids=str)


def in_double(tensors):
    return [given.double().clone() for given in tensors.values()]


@every_type
@every_width
def test_layer_norm_uses_unrelated_statistics_as_given(shape, dtype):
    draw = Draw(dtype)
    shapes = {"dy": shape, "x": shape, "weight": shape[1:], "mean": shape[:1], "rstd": shape[:1]}
    given = {name: draw.hundredths(*size) for name, size in shapes.items()}
    dy, x, weight, mean, rstd = in_double(given)
    g, unit = dy * weight, (x - mean[:, None]) * rstd[:, None]
    dx = rstd[:, None] * (g - g.mean(1, keepdim=True) - unit * (g * unit).mean(1, keepdim=True))

    gradients = catalogue_op("layer_norm").backward(**given)
    assert_close(gradients.dx, dx, "dx")
    assert_close(gradients.dweight, (dy * unit).sum(0), "dweight")
    assert_close(gradients.dbias, dy.sum(0), "dbias")


@every_type
@every_width
def test_t5_layer_norm_uses_an_unrelated_rstd_as_given(shape, dtype):
    draw = Draw(dtype)
    shapes = {"dy": shape, "x": shape, "weight": shape[1:], "rstd": shape[:1]}
    given = {name: draw.hundredths(*size) for name, size in shapes.items()}
    dy, x, weight, rstd = in_double(given)
    g, r = dy * weight, rstd[:, None]

    gradients = catalogue_op("t5_layer_norm").backward(**given)
    assert_close(gradients.dx, r * g - r**3 * x * (g * x).mean(1, keepdim=True), "dx")
    assert_close(gradients.dweight, (dy * x * r).sum(0), "dweight")


@every_type
@pytest.mark.parametrize("mode", ["instance", "channel"])
@pytest.mark.parametrize("algorithm", ["fast", "accurate", "log"])
def test_softmax_uses_an_arbitrary_y_as_given_and_blends(algorithm, mode, dtype):
    draw = Draw(dtype)
    given = {name: draw.hundredths(3, 21, 4, 8) for name in ("dy", "y", "dx")}
    dy, y, old = in_double(given)
    dims = (1, 2, 3) if mode == "instance" else 1
    if algorithm == "log":
        plain = dy - y.exp() * dy.sum(dims, keepdim=True)
    else:
        plain = y * (dy - (y * dy).sum(dims, keepdim=True))

    dx = given.pop("dx")
    catalogue_op("softmax").backward(
        **given, algorithm=algorithm, mode=mode, out=dx, blend={"dx": (0.5, 0.5)}
    )
    assert_close(dx, 0.5 * plain + 0.5 * old)


@every_type
def test_elu_takes_its_gradient_from_y_alone(dtype):
    given = {name: Draw(dtype, seed).hundredths(301) for seed, name in enumerate(["dy", "y"])}
    dy, y = in_double(given)
    dx = catalogue_op("elu").backward(**given, alpha=1.5, scale=0.75).dx
    assert_close(dx, torch.where(y <= 0, dy * (y + 1.5 * 0.75), 0.75 * dy))


@every_type
@pytest.mark.parametrize(
    ("name", "options", "x", "slope"),
    [
        ("activation", {"mode": "relu"}, 0, 0),
        ("activation", {"mode": "abs"}, 0, -1),
        ("activation", {"mode": "power", "alpha": 1, "beta": 2, "gamma": 1}, -0.5, 0),
        ("activation", {"mode": "clippedrelu", "alpha": 1.5}, 0, 0),
        ("activation", {"mode": "clippedrelu", "alpha": 1.5}, 1.5, 1),
        ("activation", {"mode": "leakyrelu", "alpha": 0.25}, 0, 0.25),
        ("activation", {"mode": "elu", "alpha": 0.25}, 0, 0.25),
        ("activation", {"mode": "clamp", "alpha": -1, "beta": 2}, -1, 0),
        ("activation", {"mode": "clamp", "alpha": -1, "beta": 2}, 2, 1),
        ("threshold", {"threshold": 0.5, "value": 3}, 0.5, 0),
        ("leaky_relu", {"negative_slope": 0.25}, 0, 0.25),
        ("elu", {"alpha": 0.25, "scale": 2}, 0, 0.5),
        ("rrelu", {"phase": "eval", "lower": 0.25, "upper": 0.5}, 0, 0.375),
    ],
)
def test_each_kink_has_its_vendors_slope(name, options, x, slope, dtype):
    op, x = catalogue_op(name), tensor([x] * 19, dtype)
    read = {"y": op.forward(x=x, **options).y} if name == "elu" else {"x": x}
    assert op.backward(dy=torch.full_like(x, 2), **read, **options).dx.tolist() == [2 * slope] * 19


def test_prelu_takes_the_slope_at_zero_and_passes_nan_to_its_own_channel():
    x, weight = tensor([[0, torch.nan, -2], [0, 1, 3]]), tensor([0.25, 0.5, 0.75])
    dx, dweight = catalogue_op("prelu").backward(dy=torch.ones_like(x), x=x, weight=weight)
    assert dx.tolist() == [[0.25, 0.5, 0.75], [0.25, 1, 1]]
    assert dweight.tolist() == pytest.approx([0, torch.nan, -2], nan_ok=True)


@pytest.mark.parametrize("width", [64, 30])
@pytest.mark.parametrize("name", ["rope", "rope_half", "threshold", "leaky_relu", "elu", "rrelu", "silu"])
def test_in_place_gives_the_same_bits(name, width):
    op, draw = catalogue_op(name), Draw(torch.float16)
    x, dy = draw.normal(3, 7, width), draw.normal(3, 7, width)
    tables = {"cos": draw.normal(7, width), "sin": draw.normal(7, width)} if "rope" in name else {}
    results = op.named(op.forward(x=x, **tables))
    read = {"elu": results, "rrelu": {"noise": results.get("noise")}}.get(name, tables or {"x": x})
    dx = op.backward(dy=dy, **read).dx

    op.backward(dy=dy, **read, out={"dx": dy})
    op.forward(x=x, **tables, out={"y": x})
    assert torch.equal(x, results["y"])
    assert torch.equal(dy, dx)


@pytest.mark.parametrize(("offset", "spread", "channels_last"), [(1e6, 4, False), (10_000, 1, True)])
def test_mean_and_variance_of_a_4k_image_with_a_large_offset(offset, spread, channels_last):
    x = offset + spread * Draw().normal(1, 2, 2160, 3840)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    variance, mean = torch.var_mean(x.double(), (2, 3), correction=0)
    results = catalogue_op("mean_variance").forward(x=x)
    torch.testing.assert_close(results.mean.double(), mean, rtol=3 * torch.finfo(torch.float32).eps, atol=0)
    # The variance is taken about the mean as fp32 holds it.
    shift = (results.mean - mean).abs().max().item()
    torch.testing.assert_close(results.variance.double(), variance, rtol=1e-6, atol=shift**2)
