"""OpTensor, SetTensor, ScaleTensor and TransformTensor."""

import pytest
import torch

from support.c_api import BAD_PARM, NOT_IMPLEMENTED, UNKNOWN_ERROR, poisoned, refused
from support.tensors import DEVICE, Draw, assert_close

OPERATIONS = {"Add": torch.add, "Mul": torch.mul, "Min": torch.minimum, "Max": torch.maximum}


def op_tensor(api, operation, a, b, c, beta):
    tensors = {"aDesc": a, "A": a, "bDesc": b, "B": b, "cDesc": c, "C": c}
    api.miopenOpTensor(tensorOp=f"miopenTensorOp{operation}", alpha1=2.0, alpha2=-0.5, beta=beta, **tensors)


@pytest.mark.parametrize("b_shape", [(3, 4, 5, 6), (1, 4, 1, 1), (3, 1, 1, 6), (1, 1, 1, 1)], ids=str)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_op_tensor(api, draw, operation, b_shape):
    (a, c), b = draw.normal(2, 3, 4, 5, 6), draw.normal(*b_shape)
    wanted = OPERATIONS[operation](2 * a.double(), -0.5 * b.double())
    blended, fresh = wanted + 0.25 * c.double(), poisoned(*a.shape, dtype=draw.dtype)
    op_tensor(api, operation, a.flatten(), b, fresh, 0.0)
    op_tensor(api, operation, a, b, c, 0.25)
    op_tensor(api, operation, a, b, a, 0.0)
    for found, right in ((fresh, wanted), (c, blended), (a, wanted)):
        assert_close(found, right)


def test_op_tensor_refuses(api):
    a, c = Draw().normal(3, 4), poisoned(3, 4)
    for tensors, cause in [
        ((a[:2], a), "number of elements"),
        ((a, a[0]), "rank"),
        ((a, a[:2]), "broadcast"),
    ]:
        with refused(UNKNOWN_ERROR, cause, c):
            op_tensor(api, "Add", *tensors, c, 0.0)


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8, torch.int32], ids=str
)
def test_factors_have_the_tensors_own_type(api, dtype):
    three, minus_two, zero = torch.tensor([3, -2, 0], dtype=dtype)
    whole = torch.arange(60, device=DEVICE).to(dtype).view(3, 4, 5)
    wanted = whole.clone()
    api.miopenSetTensor(y=whole[:, 1], alpha=three)
    api.miopenScaleTensor(y=whole[..., ::2], alpha=minus_two)
    wanted[:, 1] = 3
    wanted[..., ::2] *= -2
    assert torch.equal(whole, wanted)

    y = torch.ones(5, 4, 3, dtype=dtype, device=DEVICE).permute(2, 1, 0)
    beta = three if dtype.is_floating_point else zero
    api.miopenTransformTensor(alpha=minus_two, x=whole, beta=beta, y=y)
    assert torch.equal(y, whole if dtype == torch.int8 else (beta.item() - 2 * whole.double()).to(dtype))
    if dtype == torch.int32:
        with refused(NOT_IMPLEMENTED, "cannot be blended"):
            api.miopenTransformTensor(alpha=three, x=whole, beta=three, y=y)
    with refused(BAD_PARM, "differ in their lengths"):
        api.miopenTransformTensor(alpha=three, x=whole[:2], beta=zero, y=y)


def test_what_is_overwritten_may_be_nan(api):
    y, one, zero = poisoned(2, 9), torch.tensor(1.0), torch.tensor(0.0)
    api.miopenSetTensor(y=y[0], alpha=one)
    api.miopenTransformTensor(alpha=one, x=y[0], beta=zero, y=y[1])
    assert (y == 1).all()
