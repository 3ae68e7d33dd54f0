"""GetitemBackward and MultiMarginLoss, against PyTorch in float64."""

import pytest
import torch
from torch.nn import functional

from support.c_api import BAD_PARM, NOT_IMPLEMENTED, as_lists, ints, poisoned, refused
from support.tensors import DEVICE, Draw, assert_close, tensor


def getitem_backward(api, dy, indices, dx, dims, slices=(), offset=0):
    error = torch.zeros(len(indices), dtype=torch.int32, device=DEVICE)
    lists = as_lists(api, index=indices) | {"indexCount": len(indices)}
    (size,) = api.results("miopenGetGetitemWorkspaceSize", **lists)
    given = {
        "dimCount": len(dims),
        "dims": ints(*dims),
        "sliceCount": len(slices) // 4,
        "slices": ints(*slices),
    }
    workspace = torch.empty(size, dtype=torch.uint8, device=DEVICE)
    api.miopenGetitemBackward(workspace=workspace, dy=dy, dx=dx, error=error, offset=offset, **lists, **given)
    return error.tolist()


@pytest.mark.parametrize("index_type", [torch.int32, torch.int64], ids=str)
@pytest.mark.parametrize("dims", [(0,), (3,), (1, 2), (0, 1, 2)], ids=str)
def test_getitem_adds_to_dx(api, draw, dims, index_type):
    dx = draw.normal(4, 5, 3, 6)
    indices = [draw.integers(-dx.shape[dim], dx.shape[dim], 40) for dim in dims]
    exact = dx.double().detach().clone().requires_grad_()
    y = exact[(*[slice(None)] * dims[0], *indices)]
    dy = draw.normal(*y.shape)
    wanted = exact + torch.autograd.grad(y, exact, dy.double())[0]
    assert getitem_backward(api, dy, [index.to(index_type) for index in indices], dx, dims) == [0] * len(dims)
    assert_close(dx, wanted)


def test_a_bad_index_is_reported_and_adds_nothing(api):
    dx, indices = tensor([[0] * 3] * 2), [tensor(own, torch.int32) for own in ([1, 0, -2], [3, -4, -1])]
    assert getitem_backward(api, tensor([1, 2, 4]), indices, dx, (0, 1)) == [0, -1]
    assert dx.tolist() == [[0, 0, 4], [0, 0, 0]]


def test_getitem_takes_slices_first(api):
    dx, dy, index = tensor([[0] * 8] * 5), Draw().normal(2, 3), tensor([2, 0], torch.int32)
    wanted = dx.clone()
    wanted[1:4, 2:8:2][index] = dy
    getitem_backward(api, dy, [index], dx, (0,), (0, 1, 4, 1, 1, 2, 99, 2))
    assert torch.equal(dx, wanted)
    with refused(NOT_IMPLEMENTED, "neighbours"):
        getitem_backward(api, dy, [index, index], dx, (0, 2))
    with refused(BAD_PARM, "dy has the shape"):
        getitem_backward(api, dy, [index], dx, (0,))
    assert torch.equal(dx, wanted)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_multi_margin_loss(api, draw, reduction, p):
    x, weight, target = draw.normal(37, 100), draw.normal(100).abs(), draw.integers(0, 100, 37)
    rows = functional.multi_margin_loss(x.double(), target, p, 0.5, weight.double(), reduction="none")
    target[3], target[4], rows[3:5] = 100, -1, 0
    wanted = rows if reduction == "none" else getattr(rows, reduction)()
    output = poisoned(*wanted.shape, dtype=draw.dtype)
    given = {"input": x, "target": target, "weight": weight, "output": output, "margin": 0.5}
    given["reduction"] = f"MIOPEN_LOSS_REDUCTION_{reduction.upper()}"
    with refused(BAD_PARM, r"p in \(1, 2\)", output):
        api.miopenMultiMarginLossForward(**given, p=3)
    api.miopenMultiMarginLossForward(**given, p=p)
    assert_close(output, wanted)
