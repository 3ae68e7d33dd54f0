"""FusedAdam against torch.optim, and TransformersAdamW against the steps of Hugging Face's optimizer."""

import math

import pytest
import torch

from support.c_api import BAD_PARM, poisoned, refused
from support.tensors import Draw, assert_close, tensor

# All exact in float32.
RATES = {"lr": 0.125, "beta1": 0.875, "beta2": 0.96875, "weight_decay": 0.25, "eps": 2**-20}
FLAGS = {"amsgrad": False, "maximize": False, "adamw": False}


def omitted(*names):
    return {f"{name}{suffix}": None for name in names for suffix in ("", "Desc")}


def pytorchs(param, adamw, **flags):
    options = {"lr": 0.125, "betas": (0.875, 0.96875), "weight_decay": 0.25, "eps": 2**-20}
    return torch.optim.Adam([param], decoupled_weight_decay=adamw, **options, **flags)


@pytest.mark.parametrize("flag", [None, *FLAGS])
def test_fused_adam(api, flag):
    draw, flags = Draw(), {name: name == flag for name in FLAGS}
    param = draw.normal(7, 300)
    exact, (m, v, top) = param.double(), torch.zeros(3, 7, 300).to(param)
    optimizer = pytorchs(exact, **flags)
    for step in (1, 2, 3):
        grad = draw.normal(7, 300) / step**2
        exact.grad = grad.double()
        optimizer.step()
        given = {"param": param, "grad": grad, "expAvg": m, "expAvgSq": v, "state_step": step}
        given |= {"maxExpAvgSq": top} if flag == "amsgrad" else omitted("maxExpAvgSq")
        api.miopenFusedAdam(**given, **omitted("stateStep", "gradScale", "foundInf"), **RATES, **flags)
        assert_close(param, exact, conditioning=4)
    with refused(BAD_PARM, "amsgrad needs"):
        given |= omitted("maxExpAvgSq", "stateStep", "gradScale", "foundInf")
        api.miopenFusedAdam(**given, **RATES, **flags | {"amsgrad": True})


def test_mixed_precision_counts_its_steps_and_skips_an_overflow(api):
    draw = Draw()
    param, step = draw.normal(5000), tensor([0], torch.int32)
    exact, (m, v), half = param.double(), torch.zeros(2, 5000).to(param), poisoned(5000, dtype=torch.float16)
    optimizer = pytorchs(exact, adamw=False)
    state = {"param": param, "expAvg": m, "expAvgSq": v, "stateStep": step}
    given = {f"{name}{side}": value for name, value in state.items() for side in ("In", "Out")}
    given |= omitted("maxExpAvgSqIn", "maxExpAvgSqOut") | {
        "state_step": 0,
        "gradScale": tensor([64], torch.int32),
    }
    for overflows in (False, True, False):
        grad = (64 * draw.normal(5000)).half() * (math.inf if overflows else 1)
        if not overflows:
            exact.grad = grad.double() / 64
            optimizer.step()
        found = tensor([overflows], torch.bool)
        api.miopenFusedAdamWithOutput(
            **given, gradIn=grad, paramOutFloat16=half, foundInf=found, **RATES, **FLAGS
        )
        assert_close(param, exact, conditioning=4)
        assert torch.equal(half, param.half())
    assert step.item() == 2


@pytest.mark.parametrize(
    ("correct_bias", "step_size"), [(True, None), (False, None), (True, -1.0), (True, 0.5)]
)
def test_transformers_adamw(api, correct_bias, step_size):
    param, grad, m, root = Draw().normal(4, 900)
    v = root**2
    wanted_m, wanted_v = (
        0.875 * m.double() + 0.125 * grad,
        0.96875 * v.double() + 0.03125 * grad.double() ** 2,
    )
    size = 0.125 * (math.sqrt(1 - 0.96875**3) / (1 - 0.875**3) if correct_bias else 1)
    wanted = param.double().addcdiv(wanted_m, wanted_v.sqrt() + 2**-20, value=-max(step_size or 0, size))
    wanted -= 0.125 * 0.25 * wanted

    state = {"param": param, "expAvg": m, "expAvgSq": v}
    given = RATES | omitted("gradScale", "foundInf") | {"state_step": 3, "correct_bias": correct_bias}
    if step_size is None:
        api.miopenTransformersAdamW(**given, **state, grad=grad, **omitted("stateStep"))
    else:
        given |= {f"{name}In": value for name, value in state.items()} | {
            "gradIn": grad,
            "step_size": step_size,
        }
        state = dict(zip(state, poisoned(3, 900), strict=True))
        given |= {f"{name}Out": value for name, value in state.items()}
        api.miopenTransformersAdamWWithOutput(
            **given, **omitted("stateStepIn", "stateStepOut", "paramOutFloat16")
        )
    for found, right in zip(state.values(), (wanted, wanted_m, wanted_v), strict=True):
        assert_close(found, right, conditioning=4)
