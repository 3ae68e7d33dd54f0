"""Sizes at which 32-bit indices and launch limits break."""

import pytest
import torch

from support.catalogue_ops import catalogue_op
from support.layer_norm import assert_layer_norm_is_right
from support.tensors import DEVICE, Draw

pytestmark = pytest.mark.gpu

# A prime, so that an offset that wraps round at a power of two lands on other values.
PERIOD = 1021


@pytest.fixture(autouse=True)
def return_memory():
    """Other test processes share the card."""
    yield
    torch.cuda.empty_cache()


def tiled(block, elements):
    """The block again and again along its first dimension, to more than that many elements."""
    return block.expand(elements // block.numel() + 2, *block.shape).flatten(0, 1)


def assert_repeats(whole, block):
    """Every repeat is within a last place of the block. Comparing in parts keeps temporaries small."""
    tolerance = torch.finfo(block.dtype).eps * block.abs().max()
    repeats = whole.view(-1, *block.shape)
    for part in repeats.split(max(2**27 // block.numel(), 1)):
        assert (part - block).abs().max() <= tolerance


def test_2_to_the_23_plus_one_rows_of_3():
    draw = Draw()
    # Rows that are nearly constant would magnify rounding, and so loosen the comparison for all.
    x = draw.hundredths(2**23 + 1, 3) + torch.tensor([-2, 0, 2], device=DEVICE)
    assert_layer_norm_is_right(x, draw.normal(3), draw.normal(3), 1 + draw.normal(2**23 + 1, 3))


def test_a_pointwise_op_on_more_than_2_to_the_31_elements():
    op, block = catalogue_op("silu"), Draw(torch.bfloat16).normal(PERIOD)
    x = tiled(block, 2**31)
    assert x.numel() > 2**31
    assert_repeats(op.forward(x=x).y, op.forward(x=block).y)
    assert_repeats(op.backward(dy=x, x=x).dx, op.backward(dy=block, x=block).dx)


def test_layer_norm_on_more_than_2_to_the_31_elements():
    op, draw = catalogue_op("layer_norm"), Draw(torch.bfloat16)
    block, weight = draw.normal(PERIOD, 1024), draw.normal(1024).float()
    small = assert_layer_norm_is_right(block, weight, torch.zeros_like(weight), block)
    x = tiled(block, 2**31)
    y, mean, rstd = op.forward(x=x, weight=weight)
    assert_repeats(y, small["y"])
    del y
    gradients = op.backward(dy=x, x=x, weight=weight, mean=mean, rstd=rstd)
    assert_repeats(gradients.dx, small["dx"])
    torch.testing.assert_close(gradients.dweight, small["dweight"] * (len(x) // PERIOD), rtol=1e-4, atol=0)


def test_a_reduction_along_a_strided_axis_on_more_than_2_to_the_31_elements():
    op, block = catalogue_op("log_softmax"), Draw(torch.bfloat16).normal(PERIOD, 5, 256)
    assert_repeats(op.forward(x=tiled(block, 2**31)).y, op.forward(x=block).y)


def test_one_sum_of_more_than_2_to_the_31_elements():
    op, block = catalogue_op("soft_margin_loss"), Draw(torch.bfloat16).normal(PERIOD)
    x = tiled(block, 2**31)
    want = torch.nn.functional.soft_margin_loss(block.double(), block.double())
    assert op.forward(x=x, target=x, reduction="mean").loss.item() == pytest.approx(want.item(), rel=2**-7)
