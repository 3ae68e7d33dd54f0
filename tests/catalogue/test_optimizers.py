"""The optimizers, over several steps, against those of torch.optim."""

import pytest
import torch

from support.catalogue_ops import catalogue_op
from support.tensors import Draw, assert_close

# All exact in float32.
RATES = {"lr": 0.125, "weight_decay": 0.25}
BETA1, BETA2, EPSILON = 0.875, 0.96875, 2**-20


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_adamw_keeps_float32_state_for_a_list_of_parameters(dtype):
    draw = Draw(dtype)
    ours = [draw.normal(*shape) for shape in [(5, 7), (1,), (3000,)]]
    theirs = [parameter.double() for parameter in ours]
    optimizer = torch.optim.AdamW(theirs, betas=(BETA1, BETA2), eps=EPSILON, **RATES)
    means, squares = ([torch.zeros_like(p, dtype=torch.float32) for p in ours] for _ in range(2))
    for step in (1.0, 2.0, 3.0):
        gradients = [draw.normal(*parameter.shape) for parameter in ours]
        for own, parameter, gradient in zip(ours, theirs, gradients, strict=True):
            parameter.copy_(own).grad = gradient.double()
        optimizer.step()
        rates = RATES | {"beta1": BETA1, "beta2": BETA2, "epsilon": EPSILON}
        catalogue_op("adamw").forward(ours, gradients, means, squares, step, **rates)
        for own, mean, square, parameter in zip(ours, means, squares, theirs, strict=True):
            assert_close(own, parameter)
            assert_close(mean, optimizer.state[parameter]["exp_avg"])
            assert_close(square, optimizer.state[parameter]["exp_avg_sq"])
