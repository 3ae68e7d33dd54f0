"""uint8 as an image's pixels, a quantiser's result and a label. tests/test_element_types.py has the rest."""

import numpy as np
import pytest
import torch

import opsmith
import opsmith.torch
from opsmith.build import build_library
from opsmith.check import Checker
from opsmith.compile import compile_specs
from opsmith.spec import parse_spec
from support.c_api import Api
from support.tensors import DEVICE

SPEC = parse_spec("""
op: requantise
axes: {row: "pixel.shape[:-1]", col: "pixel.shape[-1:]"}
inputs:
  pixel: {axes: [row, col], dtype: uint8}
  label: {axes: [row], dtype: uint8}
  scale: [col]
outputs:
  y: [row, col]
  q: {axes: [row, col], dtype: uint8}
  total: {axes: [row], dtype: int32}
  picked: {axes: [row], dtype: uint8}
forward: |
  y = (pixel - 128) * scale
  q = y + 100
  total = Sum(pixel + q, col)
  picked = At(pixel, col, label)
""")
PIXEL = np.arange(2 * 256).astype(np.uint8).reshape(2, 256)
LABEL, SCALE = np.uint8([200, 255]), np.full(256, 1.5, np.float32)
Y = (PIXEL - 128.0) * 1.5
Q = np.trunc(Y + 100).clip(0, 255)
WANT = [Y.tolist(), Q.tolist(), (PIXEL + Q).sum(1).tolist(), [200, 255]]


@pytest.fixture(scope="module")
def op():
    return opsmith.load(SPEC)


def tensors():
    return [torch.tensor(array, device=DEVICE) for array in (PIXEL, LABEL, SCALE)]


def test_values_above_127_are_positive_and_nothing_wraps(op):
    got = op.forward(PIXEL, LABEL, SCALE)
    assert ([result.tolist() for result in got], got.q.dtype) == (WANT, np.uint8)


def test_int8_does_not_stand_in_for_it_in_python(op):
    with pytest.raises(opsmith.CallError, match="`pixel` is int8 but must be uint8"):
        op.forward(PIXEL.view(np.int8), LABEL, SCALE)


def test_autograd(op):
    pixel, label, scale = tensors()
    y, *_ = opsmith.torch.register(op)(pixel, label, scale.requires_grad_())
    y.sum().backward()
    assert scale.grad.tolist() == (PIXEL - 128.0).sum(0).tolist()


def test_a_c_program_describes_it_as_int8(target, tmp_path):
    sources = {name: text.encode() for name, text in compile_specs([SPEC]).items()}
    api = Api(build_library(sources, tmp_path, target), tmp_path / "include/miopen/miopen.h")
    pixel, label, scale = tensors()
    types = {"y": torch.float32, "q": torch.uint8, "total": torch.int32, "picked": torch.uint8}
    results = {
        name: torch.zeros(np.shape(want), dtype=dtype, device=DEVICE)
        for (name, dtype), want in zip(types.items(), WANT, strict=True)
    }
    api.opsmithRequantiseForward(pixel=pixel, label=label, scale=scale, **results)
    assert [result.tolist() for result in results.values()] == WANT


def test_opsmith_test_passes_it(op):
    outcome = Checker(op, SPEC, wave_sizes=(32,)).check_variant(SPEC.variants[0])
    assert outcome.elements and outcome.failures == []
