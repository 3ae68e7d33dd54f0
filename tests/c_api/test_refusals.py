"""Each wrong argument gets a status and a message that names it, and nothing is written."""

import random

import pytest
import torch

from support.c_api import BAD_PARM, NOT_IMPLEMENTED, UNKNOWN_ERROR, Null, Refused, poisoned
from support.tensors import Draw, assert_close


def good_call(api, name):
    """The arguments of a call that passes."""
    t = Draw().normal
    norm = {"mode": 1, "x": t(600, 8), "weight": t(8), "normalized_dim": 1, "mean": t(600), "rstd": t(600)}
    blend = {"alpha": 1.0, "x": t(2, 3, 4, 5), "beta": 0.0, "y": t(2, 3, 4, 5)}
    clip = {"clipX": 0, "clipY": 0, "clipWidth": 4, "clipHeight": 4, "correction": 0}
    origin = {"destinationX": 0, "destinationY": 0}
    return {
        "miopenLayerNormForward": norm | {"bias": t(8), "epsilon": 1e-5, "y": t(600, 8)},
        "miopenLayerNormBackward": norm | {"dy": t(600, 8), "dx": t(600, 8), "dw": t(8), "db": t(8)},
        "miopenGroupNormForward": {
            "mode": 0,
            "x": t(2, 6, 3),
            "weight": Null(),
            "bias": Null(),
            "num_groups": 3,
        }
        | {"epsilon": 1e-5, "y": t(2, 6, 3), "mean": t(2, 3), "rstd": t(2, 3)},
        "miopenSoftmaxForward_V2": blend | {"algorithm": 1, "mode": 1},
        "miopenActivationForward": blend | {"activDesc": api.activation(3, 0, 0, 0)},
        "miopenPReLUBackward": {"input": t(4, 3), "weight": t(3), "doutput": t(4, 3)}
        | {"dinput": t(4, 3), "dweight": t(3)},
        "miopenRoPEForward": {"x": t(2, 3, 4), "cos": t(3, 4), "sin": t(3, 4), "y": t(2, 3, 4)},
        "miopenGLUForward": {"input": t(3, 4), "output": t(3, 2), "dim": 1},
        "opsmithELUUpdateOutput": {
            "input": t(5),
            "output": t(5),
            "alpha": 1.0,
            "scale": 1.0,
            "inplace": False,
        },
        "opsmithImageStatisticsMeanAndVariance": {"source": t(1, 3, 4, 4), "destination": t(1, 3, 1, 2)}
        | clip
        | origin,
    }[name]


def reshaped(**shapes):
    return lambda given: {name: Draw().normal(*shape) for name, shape in shapes.items()}


def retyped(dtype, *names):
    return lambda given: {name: given[name].to(dtype) for name in names}


def nulled(name):
    return lambda given: {name: Null(given[name])}


def workspace(size):
    return lambda given: {"workspace": poisoned(size).view(torch.uint8)}


def within_workspace(name):
    def change(given):
        memory = poisoned(1 << 20)
        return {"workspace": memory.view(torch.uint8), name: memory[1:9]}

    return change


REFUSALS = {
    "miopenLayerNormForward": [
        ({"handle": None}, "handle is null"),
        ({"meanDesc": None, "mean": None}, "the descriptor of mean is null"),
        (nulled("x"), "x is null"),
        (nulled("y"), "y is null"),
        (nulled("bias"), "bias is null"),
        (lambda given: {"x": given["x"].data_ptr() + 1, "xDesc": given["x"]}, "x is not aligned"),
        (lambda given: {"xDesc": Null()}, "the descriptor of x has not been set"),
        ({"mode": 3}, "requires mode in"),
        ({"mode": -1}, "requires mode in"),
        ({"normalized_dim": -1}, "requires normalized_dim >= 0"),
        ({"normalized_dim": 3}, "normalized_dim is 3, which is out of range for x, of rank 2"),
        ({"epsilon": -1.0}, "epsilon is -1, but must be nonnegative"),
        ({"epsilon": float("nan")}, "epsilon is nan"),
        (reshaped(y=(8, 600)), "y has the shape (8, 600), but must have the shape (600, 8)"),
        (reshaped(weight=(9,)), "weight has the shape (9)"),
        (reshaped(weight=(1,)), "weight has the shape (1)"),
        (reshaped(rstd=(599,)), "rstd has the shape (599)"),
        (lambda given: {"weight": poisoned(2, 8)[:, :4]}, "weight has the shape (2, 4)"),
        (retyped(torch.float16, "y"), "y is float16, but must be float32 like x"),
        (retyped(torch.float16, "mean"), "mean is float16"),
        (retyped(torch.int32, "x", "y"), "x is int32", NOT_IMPLEMENTED),
        (lambda given: {"rstd": given["mean"]}, "rstd overlaps mean"),
        (lambda given: {"mean": given["x"].flatten()[:600]}, "mean overlaps x"),
        (lambda given: {"y": given["x"].reshape(8, 600).T}, "y overlaps x"),
        (lambda given: {"y": given["y"].as_strided((600, 8), (7, 1))}, "y overlaps itself"),
    ],
    "miopenLayerNormBackward": [
        (nulled("dy"), "dy is null"),
        (nulled("mean"), "mean is null"),
        (nulled("dx"), "dx is null"),
        (reshaped(dw=(7,)), "dw has the shape (7)"),
        ({"workspace": None}, "needs a workspace"),
        (workspace(1), "the workspace has 4 bytes"),
        (within_workspace("dw"), "dw overlaps the workspace"),
        (within_workspace("weight"), "weight overlaps the workspace"),
        (lambda given: {"db": given["dw"]}, "db overlaps dw"),
        ({"sizeInBytes": None}, "sizeInBytes is null"),
    ],
    "miopenGroupNormForward": [
        ({"num_groups": 4}, "length 6, which is not a multiple of num_groups, 4"),
        ({"num_groups": 0}, "num_groups is 0, but must be positive"),
        ({"num_groups": 2**32 + 3}, "does not fit an int32"),
    ],
    "miopenSoftmaxForward_V2": [
        ({"alpha": None}, "alpha is null"),
        ({"beta": None}, "beta is null"),
        ({"algorithm": 3}, "algorithm is 3"),
        ({"mode": -1}, "mode is -1"),
    ],
    "miopenActivationForward": [
        ({"activDesc": None}, "activDesc is null"),
        ({"alpha": 2.0}, "alpha must be 1", UNKNOWN_ERROR),
        ({"beta": 1.0}, "alpha must be 1", UNKNOWN_ERROR),
        (reshaped(y=(119,)), "number of elements", NOT_IMPLEMENTED),
    ],
    "miopenPReLUBackward": [
        (reshaped(weight=(4,), dweight=(4,)), "weight has the shape (4), but must broadcast to (3)"),
        (reshaped(weight=(1, 3)), "requires rank(weight) == 1"),
        (reshaped(dweight=(1,)), "dweight must have the shape of weight"),
        (reshaped(input=(3,), doutput=(3,), dinput=(3,)), "need an input of rank 2"),
        (reshaped(doutput=(3, 4)), "doutput has the shape (3, 4)"),
        (retyped(torch.float16, "input", "doutput", "dinput"), "requires dtype(weight) == dtype(input)"),
        (nulled("dweight"), "dweight is null"),
    ],
    "miopenRoPEForward": [
        (reshaped(x=(2, 3), cos=(3,), sin=(3,), y=(2, 3)), "length 3, which is not a multiple of 2"),
        (reshaped(cos=(2, 4), sin=(2, 4)), "cos has the shape (2, 4), but must broadcast to (2, 3, 4)"),
        (reshaped(sin=(4,)), "cos and sin differ"),
        (retyped(torch.float16, "y"), "x and y differ in type", NOT_IMPLEMENTED),
        (nulled("sin"), "sin is null"),
    ],
    "miopenGLUForward": [
        ({"dim": 0}, "not a multiple of 2"),
        ({"dim": 2}, "dim is 2, which is out of range"),
    ],
    "opsmithELUUpdateOutput": [
        ({"inplace": True}, "requires address(output) in (None, address(input))"),
        ({"alpha": -1.0}, "alpha is -1"),
        (nulled("output"), "output is null"),
    ],
    "opsmithImageStatisticsMeanAndVariance": [
        ({"destinationX": 1}, "index 2 lies outside dimension 3 of destination"),
        ({"destinationY": -1}, "index -1 lies outside dimension 2"),
        ({"clipWidth": -1}, "width is -1"),
        (reshaped(destination=(3, 1, 2)), "destination has rank 3"),
        (reshaped(destination=(1, 4, 1, 2)), "destination has the shape (1, 4)"),
        (lambda given: {"destination": given["source"]}, "destination overlaps source"),
    ],
}
CASES = [
    pytest.param(name, change, message, *status or [BAD_PARM], id=f"{name}: {message}")
    for name, cases in REFUSALS.items()
    for change, message, *status in cases
]


@pytest.mark.parametrize("name", REFUSALS)
def test_the_calls_pass_until_they_are_spoilt(api, name):
    given = good_call(api, name)
    before = {key: value.clone() for key, value in given.items() if isinstance(value, torch.Tensor)}
    api.call(name, **given)
    assert not all(torch.equal(given[key], value) for key, value in before.items())


@pytest.mark.parametrize(("name", "change", "message", "status"), CASES)
def test_a_refusal_names_its_cause_and_writes_nothing(api, name, change, message, status):
    given = good_call(api, name)
    given |= change(given) if callable(change) else change
    if "xDesc" in given:
        given["xDesc"] = api.descriptor(None if isinstance(given["xDesc"], Null) else given["xDesc"])
    tensors = [value for value in given.values() if isinstance(value, torch.Tensor)]
    before = [tensor.clone() for tensor in tensors]
    with pytest.raises(Refused) as refusal:
        api.call(name, **given)
    assert message in refusal.value.message and refusal.value.status == status
    torch.testing.assert_close(tensors, before, rtol=0, atol=0, equal_nan=True)


def test_an_unknown_activation_mode_is_refused_when_it_is_used(api):
    with pytest.raises(Refused, match="mode is 11"):
        api.miopenActivationForward(
            **good_call(api, "miopenActivationForward") | {"activDesc": api.activation(11, 0, 0, 0)}
        )


def test_column_slices_of_one_buffer_do_not_overlap(api):
    buffer = Draw().normal(1000, 18)
    x, y, mean, rstd = buffer[:, :8], buffer[:, 8:16], buffer[:, 16], buffer[:, 17]
    given = {"mode": 0, "weight": Null(), "bias": Null(), "epsilon": 0.0, "normalized_dim": 1}
    api.miopenLayerNormForward(**given, x=x, y=y, mean=mean, rstd=rstd)
    assert_close(y, torch.nn.functional.layer_norm(x.double(), (8,), eps=0.0), conditioning=4)
    assert_close(mean, x.double().mean(1))


def test_overlap_is_refused_exactly_where_elements_are_shared(api):
    generator, memory, positions = random.Random(0), Draw().normal(400), torch.arange(400)
    seen = []
    for _ in range(1500):
        shape = [generator.randint(1, 4) for _ in range(3)]
        views = [(shape, [generator.randint(1, 24) for _ in shape], generator.randint(0, 30)) for _ in "xy"]
        read, written = (positions.as_strided(*view).flatten().tolist() for view in views)
        unsafe = len(set(written)) < len(written) or (read != written and bool(set(read) & set(written)))
        x, y = (memory.as_strided(*view) for view in views)
        try:
            api.opsmithLeakyReLUUpdateOutput(input=x, output=y, negval=1.0, inplace=False)
            refused = False
        except Refused as refusal:
            refused = "overlaps" in refusal.message
        assert refused == unsafe, views
        seen.append(refused)
    assert 300 < sum(seen) < 1200
