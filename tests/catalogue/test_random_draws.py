"""RReLU's noise: Philox4x32-10, and the same for one seed whatever the layout, type or wave size."""

import numpy as np
import pytest
import torch

from opsmith.check.philox import philox, uniform
from support.catalogue_ops import catalogue_op
from support.tensors import DEVICE, Draw, assert_close

# Counter, key and result, as Random123 publishes them in its kat_vectors.
KNOWN_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def draws(x, **options):
    """With slopes in [0, 1), the noise of a negative input is the draw itself."""
    return catalogue_op("rrelu").forward(x=x, lower=0, upper=1, **options).noise.cpu().numpy()


def negatives(*shape, dtype=torch.float32):
    return -torch.ones(shape, dtype=dtype, device=DEVICE)


@pytest.mark.parametrize(("counter", "key", "words"), KNOWN_ANSWERS)
def test_the_reference_gives_the_published_words(counter, key, words):
    assert philox(counter, key) == words


def test_the_kernel_gives_the_published_words():
    assert draws(negatives(4)).tolist() == [(word >> 8) / 2**24 for word in KNOWN_ANSWERS[0][2]]


@pytest.mark.parametrize(("seed", "offset"), [(-1, -1), (0x299F31D0A4093822, 0x0370734413198A2E), (7, 2**32)])
def test_all_64_bits_of_seed_and_offset_count(seed, offset):
    got = draws(negatives(1001), seed=seed, offset=offset)
    np.testing.assert_array_equal(got, uniform(seed, offset, np.arange(1001)))


LAYOUTS = {
    "dense": lambda: negatives(3, 8, 5, 16),
    "float64": lambda: negatives(3, 8, 5, 16, dtype=torch.float64),
    "one element in": lambda: negatives(1921)[1:].view(3, 8, 5, 16),
    "channels last": lambda: negatives(3, 5, 16, 8).permute(0, 3, 1, 2),
    "transposed": lambda: negatives(16, 5, 8, 3).permute(3, 2, 1, 0),
    "sliced": lambda: negatives(3, 8, 7, 35)[:, :, 1:6, 2:34:2],
    "stride 0": lambda: negatives(1).expand(3, 8, 5, 16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_seed_gives_the_same_noise_in_every_layout(layout):
    got = draws(LAYOUTS[layout](), seed=11, offset=5)
    np.testing.assert_array_equal(got.ravel(), uniform(11, 5, np.arange(got.size)))


def test_training_slopes_fill_their_range_and_give_y_and_dx():
    op, draw = catalogue_op("rrelu"), Draw()
    x, dy = draw.normal(20_000), draw.normal(20_000)
    y, noise = op.forward(x=x, lower=0.125, upper=0.375, seed=3)
    slopes = noise[x <= 0]
    assert (noise[x > 0] == 1).all()
    assert 0.125 <= slopes.min() < 0.126
    assert 0.374 < slopes.max() <= 0.375
    assert slopes.mean().item() == pytest.approx(0.25, abs=0.003)
    assert_close(y, x.double() * noise)
    assert_close(op.backward(dy=dy, noise=noise).dx, dy.double() * noise)
