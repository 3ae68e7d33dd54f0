"""MIOpen's pooling and local response norm, against PyTorch in float64."""

import math

import pytest
import torch
from torch.nn import functional

from support.c_api import BAD_PARM, UNKNOWN_ERROR, Null, ints, poisoned, refused
from support.tensors import DEVICE, Draw, assert_close, tensor

FACTORS = {"alpha": 1.0, "beta": 0.0}


def pooling(api, mode, window, pad, stride):
    arrays = {"windowDimA": ints(*window), "padA": ints(*pad), "stridesA": ints(*stride)}
    return api.settings("Pooling", "miopenSetNdPoolingDescriptor", mode=mode, nbDims=len(window), **arrays)


def pooled(api, descriptor, x):
    dims = ints(*[0] * x.ndim)
    api.miopenGetPoolingNdForwardOutputDim(poolDesc=descriptor, tensor=x, dims=x.ndim, tensorDimArr=dims)
    y = poisoned(*dims, dtype=x.dtype)
    (size,) = api.results("miopenPoolingGetWorkSpaceSizeV2", poolDesc=descriptor, y=y)
    indices = torch.empty(size // 4, dtype=torch.int32, device=DEVICE)
    given = {"x": x, "y": y, "do_backward": True, "workSpace": indices, "workSpaceSize": size}
    api.miopenPoolingForward(poolDesc=descriptor, **FACTORS, **given)
    return y, indices


@pytest.mark.parametrize("mode", ["Max", "Average", "AverageInclusive"])
@pytest.mark.parametrize(
    ("shape", "window", "pad", "stride"),
    [
        ((2, 3, 13, 11), (3, 3), (1, 1), (2, 2)),
        ((1, 8, 7, 20), (2, 5), (0, 2), (3, 1)),
        ((2, 5, 7, 7), (7, 7), (0, 0), (1, 1)),
        ((2, 2, 5, 6, 7), (2, 3, 2), (1, 1, 0), (2, 1, 3)),
    ],
    ids=str,
)
def test_pooling(api, draw, mode, shape, window, pad, stride):
    descriptor = pooling(api, f"miopenPooling{mode}", window, pad, stride)
    x = (2 * draw.normal(shape[0], *shape[2:], shape[1])).round().movedim(-1, 1)  # Channels last, with ties.
    exact = x.double().detach().requires_grad_()
    if mode == "Max":
        wanted = getattr(functional, f"max_pool{len(window)}d")(exact, window, stride, pad)
    else:
        pool = getattr(functional, f"avg_pool{len(window)}d")
        wanted = pool(exact, window, stride, pad, count_include_pad=mode == "AverageInclusive")
    y, indices = pooled(api, descriptor, x)
    assert_close(y, wanted)
    dy, dx = draw.normal(*y.shape), poisoned(*shape, dtype=draw.dtype)
    api.miopenPoolingBackward(
        poolDesc=descriptor, **FACTORS, y=Null(y), dy=dy, x=Null(x), dx=dx, workSpace=indices
    )
    assert_close(dx, torch.autograd.grad(wanted, exact, dy.double())[0])


def test_the_indices_count_through_the_window_or_the_image(api):
    x, descriptor = Draw().normal(2, 3, 8, 9), pooling(api, "miopenPoolingMax", (3, 2), (1, 0), (2, 2))
    in_image = functional.max_pool2d(x, (3, 2), 2, (1, 0), return_indices=True)[1]
    top = torch.arange(4, device=DEVICE)[:, None] * 2 - 1
    assert torch.equal(
        pooled(api, descriptor, x)[1].long(), ((in_image // 9 - top) * 2 + in_image % 9 % 2).flatten()
    )
    api.miopenSetPoolingWorkSpaceIndexMode(
        poolDesc=descriptor, workspace_index="miopenPoolingWorkspaceIndexImage"
    )
    assert torch.equal(pooled(api, descriptor, x)[1].long(), in_image.flatten())


def test_a_maximum_skips_nan_and_padding(api):
    x = tensor([[[[-math.inf, math.nan, 2, math.nan, math.nan]]]])
    y, _ = pooled(api, pooling(api, "miopenPoolingMax", (1, 2), (0, 1), (1, 2)), x)
    torch.testing.assert_close(y.flatten(), tensor([-math.inf, 2, math.nan]), equal_nan=True)


def test_a_pooling_descriptor_gives_back_its_settings(api):
    settings = {
        "mode": 2,
        "windowHeight": 3,
        "windowWidth": 4,
        "pad_h": 1,
        "pad_w": 0,
        "stride_h": 2,
        "stride_w": 5,
    }
    own = {"poolDesc": pooling(api, 0, (2, 2, 2), (0, 0, 0), (1, 1, 1))}
    api.miopenSetPoolingIndexType(**own, index_type="miopenIndexUint32")
    assert api.results("miopenGetPoolingIndexType", **own) == [2]
    assert api.results("miopenGetPoolingWorkSpaceIndexMode", **own) == [1]
    api.miopenSet2dPoolingDescriptor(**own, **settings)
    assert api.results("miopenGet2dPoolingDescriptor", **own) == list(settings.values())
    assert (
        api.results("miopenGetPoolingIndexType", **own)
        == api.results("miopenGetPoolingWorkSpaceIndexMode", **own)
        == [0]
    )
    assert api.results("miopenGetPoolingForwardOutputDim", **own, tensor=torch.ones(2, 3, 9, 2)) == [
        2,
        3,
        5,
        1,
    ]
    arrays = {name: ints(9, 9, 9) for name in ("windowDimA", "padA", "stridesA")}
    assert api.results("miopenGetNdPoolingDescriptor", **own, nbDimsRequested=3, **arrays) == [2, 2]
    assert [list(array) for array in arrays.values()] == [[3, 4, 9], [1, 0, 9], [2, 5, 9]]


def test_pooling_refuses(api):
    x, y = Draw().normal(1, 2, 4, 4), poisoned(1, 2, 2, 2)
    given = FACTORS | {"poolDesc": pooling(api, 0, (2, 2), (0, 0), (2, 2)), "x": x, "y": y}
    given |= {"do_backward": False, "workSpace": None, "workSpaceSize": 0}
    for status, cause, change in [
        (UNKNOWN_ERROR, "alpha must be 1", {"alpha": 2.0}),
        (UNKNOWN_ERROR, "two dimensions more", {"x": x[0]}),
        (BAD_PARM, "workSpace is too small", {"do_backward": True}),
        (BAD_PARM, "y has the shape", {"x": x[:, :, :2]}),
        (BAD_PARM, "poolDesc is null", {"poolDesc": None}),
    ]:
        with refused(status, cause, y):
            api.miopenPoolingForward(**given | change)


@pytest.mark.parametrize("size", [1, 4, 5])
@pytest.mark.parametrize("mode", ["miopenLRNCrossChannel", "miopenLRNWithinChannel"])
def test_lrn(api, draw, mode, size):
    settings = {"mode": mode, "lrnN": size, "lrnAlpha": 0.5, "lrnBeta": 0.75, "lrnK": 2.0}
    given = FACTORS | {"lrnDesc": api.settings("LRN", **settings)}
    assert api.results("miopenGetLRNDescriptor", lrnDesc=given["lrnDesc"])[1:] == [size, 0.5, 0.75, 2.0]
    x, dy = draw.normal(2, 2, 7, 6, 9)
    exact, reach = x.double().detach().requires_grad_(), ((size - 1) // 2, size // 2)
    if mode == "miopenLRNCrossChannel":
        squares = functional.pad(exact**2, (0, 0, 0, 0, *reach)).unfold(1, size, 1).mean(-1)
    else:
        squares = functional.avg_pool2d(functional.pad(exact**2, reach * 2), size, 1)
    wanted = exact / (2 + 0.5 * squares) ** 0.75

    y, dx = poisoned(2, *x.shape, dtype=draw.dtype)
    kept = torch.empty(api.results("miopenLRNGetWorkSpaceSize", y=y), dtype=torch.uint8, device=DEVICE)
    for workspace in (None, kept):
        api.miopenLRNForward(**given, x=x, y=y, do_backward=workspace is kept, workSpace=workspace)
        assert_close(y, wanted)
    with refused(BAD_PARM, "workSpace is null", dx):
        api.miopenLRNBackward(**given, y=y, dy=dy, x=x, dx=dx, workSpace=None)
    api.miopenLRNBackward(**given, y=y, dy=dy, x=x, dx=dx, workSpace=kept)
    assert_close(dx, torch.autograd.grad(wanted, exact, dy.double())[0], stored_as=draw.dtype)
