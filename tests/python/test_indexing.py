"""Compiled kernels that read by index, scatter, scan and rank, against PyTorch and its autograd."""

import pytest
import torch

from support.indexing_ops import CASES, inputs_of, op_of
from support.tensors import DEVICE, assert_close


def both_passes(name, inputs, upstream=None):
    op, params = op_of(name), CASES[name].params
    inputs = {key: tensor.to(DEVICE) for key, tensor in inputs.items()}
    outputs = op.named(op.forward(**inputs, **params))
    generator = torch.Generator().manual_seed(0)
    upstream = {
        f"d{key}": torch.randn(y.shape, generator=generator).to(y)
        for key, y in outputs.items()
        if y.is_floating_point()
    }
    found = outputs | op.named(op.backward(**upstream, **inputs, **params))
    return ({key: tensor.cpu() for key, tensor in group.items()} for group in (found, upstream))


def assert_matches(name, inputs):
    found, upstream = both_passes(name, inputs)
    exact = {key: t.double().requires_grad_() if t.is_floating_point() else t for key, t in inputs.items()}
    returned = CASES[name].reference(**exact, **CASES[name].params)
    wanted = dict(zip(found, returned if isinstance(returned, tuple) else [returned], strict=False))
    sum((wanted[key[1:]] * seed).sum() for key, seed in upstream.items()).backward()
    wanted |= {f"d{key}": t.grad for key, t in exact.items() if t.requires_grad}
    assert found.keys() == wanted.keys()
    for key, want in wanted.items():
        if want.is_floating_point():
            assert_close(found[key], want, key, conditioning=4)
        else:
            assert torch.equal(found[key].long(), want), key


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    for n in (1, 2, 33, 64, 700, 2500):
        for dtype in (torch.float64, torch.float32):
            assert_matches(name, inputs_of(name, n, dtype))


@pytest.mark.parametrize("name", CASES)
def test_the_layout_does_not_matter(name):
    def reversed_in_memory(tensor):
        order = tuple(range(tensor.ndim))[::-1]
        return tensor.permute(order).contiguous().permute(order)

    assert_matches(
        name, {key: reversed_in_memory(t) for key, t in inputs_of(name, 45, torch.float32).items()}
    )


@pytest.mark.parametrize("name", ["lookup", "histogram"])
def test_an_index_may_hold_anything(name):
    inputs = inputs_of(name, 40)
    inputs["ids"].view(-1)[::4] = torch.tensor([-(2**63), 2**63 - 1, 2**32, 2**32 + 1, -(2**32) + 2] * 6)
    assert_matches(name, inputs)


@pytest.mark.parametrize("name", CASES)
def test_the_workspace_grows_no_faster_than_the_tensors(name):
    def workspace(n):
        op, inputs = op_of(name), inputs_of(name, n, torch.float32)
        arguments = inputs | CASES[name].params
        outputs = op.named(op.prepare("forward", arguments).fetch())
        upstream = {f"d{key}": y for key, y in outputs.items() if y.is_floating_point()}
        return op.workspace_bytes("forward", arguments) + op.workspace_bytes("backward", arguments | upstream)

    assert workspace(50_000) <= 11 * workspace(5_000) + 2**20
