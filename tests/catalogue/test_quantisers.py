"""The ops that round on purpose, against ml_dtypes and PyTorch."""

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

from support.catalogue_ops import catalogue_op
from support.tensors import Draw

every_type = pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
every_format = pytest.mark.parametrize("format", ["e4m3fn", "e4m3fnuz"])


def spread(dtype, *shape, seed=0):
    """Rows of many sizes. Few bits make ties, and one row is all zeros."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(shape) * 2.0 ** rng.integers(-8, 6, (*shape[:-1], 1))
    x[::2] = x[::2].astype(ml_dtypes.bfloat16)
    x[1] = 0
    return x.astype(dtype)


def microscaled(blocks, element_type):
    """Section 6.3 of the OCP Microscaling specification, version 1.0."""
    blocks, info = blocks.astype(np.float64), ml_dtypes.finfo(element_type)
    largest = np.abs(blocks).max(-1, keepdims=True)
    exponent = np.where(largest > 0, np.frexp(largest)[1] - np.frexp(float(info.max))[1], -127)
    scale = 2.0 ** np.maximum(exponent, -127)
    elements = (blocks / scale).clip(-float(info.max), float(info.max)).astype(element_type)
    return elements.view(np.uint8), scale[..., 0].astype(ml_dtypes.float8_e8m0fnu).view(np.uint8)


@every_type
def test_mxfp8_is_bit_exact(dtype):
    x = spread(dtype, 37, 160)
    q, scale = catalogue_op("quantise_mxfp8").forward(x)
    codes, scales = microscaled(x.reshape(37, 5, 32), ml_dtypes.float8_e4m3fn)
    assert_array_equal(scale.view(np.uint8), scales)
    assert_array_equal(q.view(np.uint8), codes.reshape(x.shape))


@every_type
def test_mxfp4_is_bit_exact(dtype):
    x = spread(dtype, 37, 5, 32)
    q, scale = catalogue_op("quantise_mxfp4").forward(x)
    codes, scales = microscaled(x, ml_dtypes.float4_e2m1fn)
    assert_array_equal(scale.view(np.uint8), scales)
    assert_array_equal(q, codes[..., ::2] | codes[..., 1::2] << 4)


@every_type
def test_int8(dtype):
    x = spread(dtype, 37, 200)
    q, scale = catalogue_op("quantise_int8").forward(x)
    wide = x.astype(np.float32)
    wanted = np.maximum(np.abs(wide).max(1), np.float32(1e-10)) / np.float32(127)
    assert_array_equal(scale, wanted)
    # A kernel multiplies by the reciprocal, which may move an element across a middle that it lies next to.
    assert np.abs(q - wide.astype(np.float64) / wanted[:, None]).max() < 0.5001


def assert_quantised(q, scale, exact, format):
    """Float32 arithmetic may move an element only across a middle that it lies next to."""
    element_type = getattr(ml_dtypes, f"float8_{format}")
    top = float(ml_dtypes.finfo(element_type).max)
    wanted = np.maximum(np.abs(exact).max(-1), 1e-10) / top
    assert q.dtype == element_type
    assert_allclose(scale, wanted, rtol=2e-6)
    sides = [
        (exact / wanted[..., None] * side).clip(-top, top).astype(element_type) for side in (0.99999, 1.00001)
    ]
    assert ((q == sides[0]) | (q == sides[1])).all()


@every_format
@every_type
def test_add_rms_norm_fp8(dtype, format):
    x, residual, weight = spread(dtype, 37, 264), spread(dtype, 37, 264, seed=1), spread(dtype, 2, 264)[0]
    q, scale, h = catalogue_op("add_rms_norm_fp8").forward(x, residual, weight, epsilon=2**-10, format=format)
    wide = [torch.tensor(array.astype(np.float64)) for array in (x, residual, weight)]
    assert_array_equal(h, (x.astype(np.float32) + residual.astype(np.float32)).astype(dtype))
    assert_quantised(q, scale, functional.rms_norm(wide[0] + wide[1], [264], wide[2], 2**-10).numpy(), format)


@every_format
@every_type
def test_swiglu_fp8(dtype, format):
    gate, up = spread(dtype, 21, 384).clip(-9, 9).astype(dtype), spread(dtype, 21, 384, seed=1)
    q, scale = catalogue_op("swiglu_fp8").forward(gate, up, format=format)
    exact = functional.silu(torch.tensor(gate.astype(np.float64))).numpy() * up.astype(np.float64)
    assert_quantised(q.reshape(21, 3, 128), scale, exact.reshape(21, 3, 128), format)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_llamas_norm_rounds_where_hugging_faces_does(dtype):
    from transformers.models.llama.modeling_llama import LlamaRMSNorm

    x, module = Draw(dtype).normal(40, 512), LlamaRMSNorm(512)
    module.weight.data = Draw(dtype, seed=1).normal(512)
    wanted, weight = module(x).detach(), module.weight.data

    def share_that_differs(name):
        return (catalogue_op(name).forward(x, weight, epsilon=1e-6).y != wanted).float().mean()

    assert share_that_differs("llama_rms_norm") < 0.001 < 0.2 < share_that_differs("t5_layer_norm")
