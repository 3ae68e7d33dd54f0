"""Entry points that take arrays of descriptors and pointers."""

import ctypes

import pytest
import torch

from support.c_api import BAD_PARM, Refused, as_lists, poisoned
from support.tensors import Draw, assert_close


def test_cat_has_miopens_prototype(api):
    assert ", ".join(map(" ".join, api.prototypes["miopenCatForward"])) == (
        "miopenHandle_t handle, const int32_t xCount, const miopenTensorDescriptor_t* xDescs, "
        "const void* const* xs, const miopenTensorDescriptor_t yDesc, void* y, const int32_t dim"
    )


@pytest.mark.parametrize("dim", [0, 1, 2, -1])
@pytest.mark.parametrize("lengths", [[4], [3, 1, 8], [2, 1] * 6], ids=str)
def test_cat(api, draw, lengths, dim):
    xs = [draw.normal(length, 3, 5).movedim(0, dim) for length in lengths]
    xs[::2] = [x.contiguous() for x in xs[::2]]
    wanted = torch.cat(xs, dim)
    y = poisoned(*wanted.shape, 2, dtype=draw.dtype)
    for columns in (y[..., 0], y[..., 0].contiguous()):
        api.miopenCatForward(xCount=len(xs), **as_lists(api, x=xs), y=columns, dim=dim)
        assert torch.equal(columns, wanted)
    assert y[..., 1].isnan().all()


def test_a_refused_cat_writes_nothing(api):
    a, y = Draw().normal(2, 3), poisoned(4, 3)
    for xs, changes, cause in [
        ([a], {}, "y has length 4 along the axis along, but the items have 2"),
        ([a, a, a], {}, r"item 2 .* does not fit into \(4, 3\) from index 4"),
        ([a, a[:, :2]], {}, r"item 1 .* of shape \(2, 2\), does not fit"),
        ([a, a.half()], {}, "item 1 .* y is float32, but must be float16 like x"),
        ([a, y[:2]], {}, "x of item 1 overlaps y|y overlaps x of item 1"),
        ([a[:1]] * 4, {"y": y.as_strided((4, 3), (1, 1))}, "y overlaps itself"),
        ([a, a], {"dim": 2}, "dim is 2, which is out of range"),
        ([a, a], {"xCount": 0}, "nothing to join"),
        ([a, a], {"xCount": -1}, "cannot have -1 items"),
        ([a, a], {"xs": None}, "the list of x is null"),
        ([a, a], {"xDescs": None}, "the list of the descriptors of x is null"),
        ([a, a], {"xs": (ctypes.c_void_p * 2)(a.data_ptr())}, "item 1 of the lists: x is null"),
    ]:
        with pytest.raises(Refused, match=cause) as raised:
            api.miopenCatForward(**{"xCount": len(xs), "y": y, "dim": 0} | as_lists(api, x=xs) | changes)
        assert raised.value.status == BAD_PARM
    assert y.isnan().all()


def test_adamw_over_lists_follows_pytorch(api):
    draw, shapes = Draw(), [(5, 7), (1,), (3000,)]
    ours = [draw.normal(*shape) for shape in shapes]
    theirs = [p.double() for p in ours]
    options = {"lr": 0.125, "weight_decay": 0.25}
    optimizer = torch.optim.AdamW(theirs, betas=(0.875, 0.96875), eps=2**-20, **options)
    state = {name: [torch.zeros_like(p) for p in ours] for name in ("exp_avg", "exp_avg_sq")}
    for step in (1.0, 2.0, 3.0):
        gradients, steps = [draw.normal(*shape) for shape in shapes], [ours[0].new_tensor(step)] * 3
        lists = as_lists(api, parameter=ours, gradient=gradients, step=steps, **state)
        api.opsmithAdamwForwardEach(count=3, **lists, beta1=0.875, beta2=0.96875, epsilon=2**-20, **options)
        for p, gradient in zip(theirs, gradients, strict=True):
            p.grad = gradient.double()
        optimizer.step()
    for got, wanted in zip(ours, theirs, strict=True):
        assert_close(got, wanted)
