"""Streams, graphs and devices: what the Python face does only on a card."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import opsmith.torch
from opsmith import CallError, ops
from support.catalogue_ops import TARGET
from support.tensors import Draw

pytestmark = pytest.mark.gpu


def small_models():
    torch.manual_seed(0)
    original = nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256), nn.PReLU(), nn.RMSNorm(256)).cuda()
    return original, opsmith.torch.replace_modules(copy.deepcopy(original))


def step(model, x, dy):
    y = model(x)
    return [y.detach(), *torch.autograd.grad(y, list(model.parameters()), dy)]


def assert_steps_agree(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, rtol=1e-3, atol=1e-3 * max(theirs.abs().max().item(), 1))


@pytest.mark.parametrize("silu", [lambda x: ops.silu.forward(x).y, opsmith.torch.silu], ids=["ops", "torch"])
def test_work_is_queued_on_the_current_stream(silu):
    x = torch.zeros(1 << 16, device="cuda")
    silu(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream our kernel would run during this wait, and see zeros.
        torch.cuda._sleep(200_000_000)
        y = silu(x.fill_(1))
    torch.cuda.synchronize()
    assert_close(y, functional.silu(x))


def test_a_captured_step_replays_on_new_data():
    original, swapped = small_models()
    draw = Draw()
    x, dy = draw.normal(2048, 256), draw.normal(2048, 256)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(swapped, x, dy)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        captured = step(swapped, x, dy)
    x.copy_(draw.normal(2048, 256))
    graph.replay()
    torch.cuda.synchronize()
    assert_close(captured, step(swapped, x, dy), rtol=1e-4, atol=1e-3)
    assert_close(captured[0], original(x), rtol=1e-4, atol=1e-4)


def test_inductor_with_its_own_graphs():
    _, swapped = small_models()
    compiled = torch.compile(swapped, fullgraph=True, mode="reduce-overhead")
    draw = Draw()
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        x, dy = draw.normal(64, 256), draw.normal(64, 256)
        assert_steps_agree(step(compiled, x, dy), step(swapped, x, dy))


def test_each_kind_of_array_runs_where_it_should():
    x = Draw().normal(5, 8)
    want = functional.silu(x)
    assert ops.silu.library.target == TARGET
    assert_close(torch.from_numpy(ops.silu.forward(x.cpu().numpy()).y), want.cpu())
    assert_close(opsmith.torch.silu(x.cpu()), want.cpu())
    with pytest.raises(CallError, match="`up` is on the CPU"):
        ops.swiglu.forward(x, np.ones((5, 8), np.float32))
    with pytest.raises(CallError, match="`up` is on cpu"):
        opsmith.torch.swiglu(x, x.cpu())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there is one card")
def test_a_tensor_on_another_card_runs_there():
    x = Draw().normal(5, 8).to("cuda:1")
    assert_close(opsmith.torch.silu(x), functional.silu(x))
    assert_close(ops.silu.forward(x).y, functional.silu(x))
    assert torch.cuda.current_device() == 0
