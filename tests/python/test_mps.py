"""Metal's two filters against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opsmith import CallError, mps

IMAGE = np.random.default_rng(0).normal(size=(6, 9, 3))


def arranged(image, channels):
    """A contiguous copy of channels-last pixels."""
    return np.ascontiguousarray(np.moveaxis(image, -1, -3) if channels == "first" else image)


@pytest.mark.parametrize("channels", ["first", "last"])
@pytest.mark.parametrize("image", [IMAGE, np.stack([IMAGE, IMAGE**2])], ids=["image", "batch"])
def test_both_filters_in_both_orders(image, channels):
    y = image - np.log(np.exp(image).sum(-1, keepdims=True))
    dy = np.cos(image)
    dx = mps.log_softmax_gradient(arranged(dy, channels), arranged(y, channels), channels=channels)
    assert_allclose(dx, arranged(dy - np.exp(y) * dy.sum(-1, keepdims=True), channels), atol=1e-14)

    want = np.concatenate([f(image, (-3, -2), keepdims=True) for f in (np.mean, np.var)], -2)
    assert_allclose(
        mps.mean_and_variance(arranged(image, channels), channels=channels), arranged(want, channels)
    )


@pytest.mark.parametrize("unbiased", [False, True])
def test_the_rectangle_is_cut_to_the_image_and_other_pixels_are_left(unbiased):
    destination = np.full((3, 4, 3), 9.0)
    clip = mps.Region(x=-2, y=4, width=7, height=2**64 - 1)
    mps.mean_and_variance(
        IMAGE, destination, channels="last", clip_rect_source=clip, origin=(2, 1), unbiased=unbiased
    )
    want = np.full((3, 4, 3), 9.0)
    want[1, 2:] = IMAGE[4:, :5].mean((0, 1)), IMAGE[4:, :5].var((0, 1), ddof=unbiased)
    assert_allclose(destination, want)


def test_a_small_rectangle_leaves_no_small_workspace_behind():
    image = np.random.default_rng(1).normal(size=(150, 160))
    for clip, part in (((0, 0, 2, 2), image[:2, :2]), (None, image)):
        assert_allclose(mps.mean_and_variance(image, clip_rect_source=clip), [[part.mean(), part.var()]])


def test_one_channel_with_a_large_offset_into_a_wider_destination():
    grey = (2000 + 2 * np.random.default_rng(0).integers(0, 4, (216, 384))).astype(np.float16)
    pixels = mps.mean_and_variance(grey, np.zeros((1, 2), np.float32))
    assert_allclose(pixels, [[grey.mean(dtype=float), grey.var(dtype=float)]], rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"clip_rect_source": (9, 0, 3, 3)}, "holds no pixel"),
        ({"destination": np.zeros((1, 2, 3)), "origin": (1, 0)}, "not both inside"),
        ({"origin": (-1, 0)}, "not both inside"),
        ({"destination": np.zeros((1, 2, 4))}, "`mean` has shape"),
        ({"channels": "middle"}, "`channels` is 'middle'"),
        ({"source": np.zeros(5)}, "2 to 4 dimensions"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(CallError, match=message):
        mps.mean_and_variance(**{"source": IMAGE, "channels": "last"} | arguments)
