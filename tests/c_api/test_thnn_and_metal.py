"""THNN's eleven functions and Metal's two filters, against PyTorch in float64."""

import pytest
import torch
import torch.nn.functional as F

from support.c_api import Null, leaves, poisoned
from support.tensors import Draw, assert_close

EVALUATING = {"noise": Null(), "lower": 0.125, "upper": 0.5, "train": False, "seed": 0, "offset": 0}
POINTWISE = {
    "Threshold": ({"threshold": 0.25, "val": -3.0}, lambda x: F.threshold(x, 0.25, -3.0)),
    "LeakyReLU": ({"negval": 0.375}, lambda x: F.leaky_relu(x, 0.375)),
    "RReLU": (EVALUATING, lambda x: F.rrelu(x, 0.125, 0.5)),
}


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("layer", POINTWISE)
def test_pointwise_layers(api, draw, layer, inplace):
    scalars, reference = POINTWISE[layer]
    x, dy = draw.normal(5, 33), draw.normal(5, 33)
    (leaf,) = leaves(x.clone())
    want = reference(leaf)
    want.backward(dy.double())

    y, dx = (x, dy) if inplace else (poisoned(like=x), poisoned(like=x))
    given = {"input": x, "inplace": inplace, **scalars}
    api.call(f"opsmith{layer}UpdateOutput", **given, output=Null() if inplace else y)
    api.call(f"opsmith{layer}UpdateGradInput", **given, gradOutput=dy, gradInput=dx)
    assert_close(y, want, "y")
    assert_close(dx, leaf.grad, "dx")


@pytest.mark.parametrize("inplace", [False, True])
def test_elu_takes_its_gradient_from_the_output(api, draw, inplace):
    x, dy, dx = draw.normal(5, 33), draw.normal(5, 33), poisoned(5, 33, dtype=draw.dtype)
    (leaf,) = leaves(x.clone())
    want = 1.25 * F.elu(leaf, 1.5)
    want.backward(dy.double())

    y = x if inplace else poisoned(like=x)
    api.opsmithELUUpdateOutput(input=x, output=y, alpha=1.5, scale=1.25, inplace=inplace)
    api.opsmithELUUpdateGradInput(gradOutput=dy, gradInput=dx, output=y, alpha=1.5, scale=1.25)
    assert_close(y, want, "y")
    assert_close(dx, leaf.grad, "dx", stored_as=draw.dtype)


@pytest.mark.parametrize(("shape", "slopes"), [((3, 4, 5), 4), ((3, 4, 5), 1), ((7,), 7), ((7,), 1)])
def test_prelu_accumulates_a_scaled_gradient(api, draw, shape, slopes):
    x, dy, weight, old = (draw.normal(*size) for size in (shape, shape, (slopes,), (slopes,)))
    y, dx, accumulated = poisoned(like=x), poisoned(like=x), old.clone()
    api.opsmithPReLUUpdateOutput(input=x, output=y, weight=weight)
    given = {"input": x, "gradOutput": dy, "weight": weight}
    api.opsmithPReLUUpdateGradInput(**given, gradInput=dx)
    api.opsmithPReLUAccGradParameters(**given, gradInput=Null(), gradWeight=accumulated, scale=-0.75)

    x, weight = leaves(x, weight)
    want = F.prelu(x if x.dim() > 1 else x[None], weight).reshape(shape)
    want.backward(dy.double())
    assert_close(y, want, "y")
    assert_close(dx, x.grad, "dx")
    assert_close(accumulated, old.double() - 0.75 * weight.grad, "gradWeight", 4)


def trained(api, x, seed, offset=0):
    y, noise = poisoned(like=x), poisoned(like=x)
    given = {"lower": 0.125, "upper": 0.5, "train": True, "inplace": False, "seed": seed, "offset": offset}
    api.opsmithRReLUUpdateOutput(input=x, output=y, noise=noise, **given)
    return y, noise


def test_rrelu_in_training(api, draw):
    x, dy = draw.normal(40, 50), draw.normal(40, 50)
    y, noise = trained(api, x, seed=2**64 - 1)
    dx = poisoned(like=x)
    given = {"lower": 0.125, "upper": 0.5, "train": True, "inplace": False}
    api.opsmithRReLUUpdateGradInput(input=x, gradOutput=dy, gradInput=dx, noise=noise, **given)

    slopes = noise[x <= 0].double()
    assert (noise[x > 0] == 1).all() and 0.125 <= slopes.min() < 0.13 and 0.49 < slopes.max() <= 0.5
    assert_close(y, x.double() * noise.double(), "y", stored_as=draw.dtype)
    assert_close(dx, dy.double() * noise.double(), "dx")
    assert torch.equal(trained(api, x, seed=2**64 - 1)[1], noise)
    assert not torch.equal(trained(api, x, seed=2**32 - 1)[1], noise)
    assert not torch.equal(trained(api, x, seed=2**64 - 1, offset=1)[1], noise)


def test_rrelu_draws_the_published_philox_words(api):
    words = torch.tensor([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])  # Philox4x32-10 of all zeros
    _, noise = trained(api, -Draw(torch.float64).normal(4).abs(), seed=0)
    assert torch.equal(noise.cpu(), 0.125 + 0.375 * (words >> 8).double() / 2**24)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_log_softmax_gradient(api, draw, layout):
    x, dy = (draw.normal(2, 5, 3, 4).contiguous(memory_format=layout) for _ in range(2))
    y, dx, filtered = (poisoned(like=x) for _ in range(3))
    api.opsmithLogSoftmaxForward(x=x, dim=-3, y=y)
    api.opsmithLogSoftmaxBackward(dy=dy, y=y, dim=1, dx=dx)
    api.opsmithCNNLogSoftMaxGradient(primary=dy, secondary=y, destination=filtered)
    assert_close(y, x.double().log_softmax(1), "y")
    assert_close(dx, dy.double() - y.double().exp() * dy.double().sum(1, keepdim=True), "dx")
    assert torch.equal(filtered, dx)


CLIPS = [
    ((0, 0, 2**31 - 1, 2**31 - 1), (slice(None), slice(None))),
    ((2, 1, 4, 3), (slice(1, 4), slice(2, 6))),
    ((-3, 4, 5, 100), (slice(4, None), slice(0, 2))),
    ((7, 2, 9, 1), (slice(2, 3), slice(7, None))),
]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("correction", [0, 1])
@pytest.mark.parametrize(("clip", "window"), CLIPS)
def test_image_statistics_fill_two_pixels_and_no_others(api, draw, clip, window, correction, layout):
    image = draw.normal(2, 3, 6, 9).contiguous(memory_format=layout)
    destination = poisoned(2, 3, 2, 4, dtype=draw.dtype).contiguous(memory_format=layout)
    rectangle = dict(zip(("clipX", "clipY", "clipWidth", "clipHeight"), clip, strict=True))
    origin = {"destination": destination, "destinationX": 2, "destinationY": 1}
    api.opsmithImageStatisticsMeanAndVariance(source=image, **rectangle, correction=correction, **origin)

    variance, mean = torch.var_mean(image[:, :, *window].double(), (2, 3), correction=correction)
    assert_close(destination[:, :, 1, 2], mean, "mean", 4)
    assert_close(destination[:, :, 1, 3], variance, "variance")
    assert destination.isnan().sum() == 2 * 3 * 6


@pytest.mark.parametrize(("clip", "window"), CLIPS)
def test_the_gradient_of_the_statistics_is_zero_outside_the_rectangle(api, draw, clip, window):
    x, dmean, dvariance = draw.normal(2, 3, 6, 9), draw.normal(2, 3), draw.normal(2, 3)
    mean, dx = poisoned(like=dmean), poisoned(like=x)
    given = {"x": x, "correction": 0, **dict(zip(("left", "top", "width", "height"), clip, strict=True))}
    api.opsmithMeanVarianceForward(**given, mean=mean, variance=Null())
    api.opsmithMeanVarianceBackward(**given, dmean=dmean, dvariance=dvariance, dx=dx)

    (x,) = leaves(x)
    want = torch.var_mean(x[:, :, *window], (2, 3), correction=0)
    torch.autograd.backward(want, (dvariance.double(), dmean.double()))
    assert_close(mean, want[1], "mean", 4)
    assert_close(dx, x.grad, "dx")


def test_a_rectangle_that_misses_the_image_has_no_mean(api):
    x, mean = Draw().normal(2, 3, 6, 9), Draw().normal(2, 3)
    rectangle = {"top": 6, "left": 0, "height": 2, "width": 9}
    api.opsmithMeanVarianceForward(x=x, **rectangle, correction=0, mean=mean, variance=Null())
    assert mean.isnan().all()
