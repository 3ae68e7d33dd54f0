"""PyTorch and DLPack tensors in the plain bindings."""

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from opsmith import CallError, mps, ops, thnn
from support.tensors import DEVICE, Draw


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_torch_in_gives_torch_out_with_the_same_layout():
    x = Draw(torch.bfloat16).normal(2, 4, 3, 5).to(memory_format=torch.channels_last)
    y = ops.silu.forward(x).y
    assert_close(y, functional.silu(x), check_stride=True)


def test_a_lazily_negated_view_is_read_by_its_values():
    x = Draw().normal(4)
    assert_close(ops.silu.forward(torch._neg_view(x)).y, functional.silu(-x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_dlpack_tensors_are_read_and_written_in_place(dtype):
    x = Draw(dtype).normal(6, 8)[1:, ::2]
    want = functional.silu(x)
    y = ops.silu.forward(Foreign(x)).y
    if DEVICE == "cpu":
        assert y.dtype == (ml_dtypes.bfloat16 if dtype == torch.bfloat16 else np.float32)
        y = torch.from_numpy(y.astype(np.float32)).to(dtype)
    assert_close(torch.from_dlpack(y), want)
    ops.silu.forward(Foreign(x), out=Foreign(x))
    assert_close(x, want)


def test_a_read_only_dlpack_array_takes_no_result():
    frozen = np.frombuffer(bytes(16), np.float32)
    with pytest.raises(CallError, match="read-only"):
        ops.silu.forward(Foreign(frozen), out=Foreign(frozen))


def test_autograd_is_never_misled_by_out():
    weight, x = Draw().normal(4).requires_grad_(), Draw(seed=1).normal(4)
    product = (weight * x).sum()
    ops.silu.forward(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()
    with pytest.raises(CallError, match="`y` requires grad"):
        ops.silu.forward(x, out=weight)


def test_tensors_without_plain_memory_are_refused():
    with pytest.raises(CallError, match="sparse"):
        ops.silu.forward(torch.eye(2).to_sparse())
    with pytest.raises(CallError, match="device `meta`"):
        ops.silu.forward(torch.empty(2, device="meta"))


def test_thnn_resizes_a_destination_and_in_place_shares_its_storage():
    x, y = Draw().normal(3, 4), torch.empty(0, device=DEVICE)
    want = functional.leaky_relu(x, 0.5)
    thnn.leakyReLU_updateOutput(x, y, 0.5, False)
    assert_close(y, want)
    thnn.leakyReLU_updateOutput(x, y, 0.5, True)
    assert_close(x, want)
    assert y.data_ptr() == x.data_ptr()


def test_mps_takes_tensors():
    image = Draw().normal(5, 6, 3)
    variance, mean = torch.var_mean(image, (0, 1), correction=0)
    assert_close(mps.mean_and_variance(image, channels="last"), torch.stack([mean, variance])[None])
