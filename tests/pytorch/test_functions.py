"""The catalogue and a user's op as PyTorch operators."""

import inspect
import weakref
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import opsmith
import opsmith.torch as functions
from opsmith import CallError, ops
from support.tensors import DEVICE, Draw
from support.torch_calls import CALLS, WITHOUT_GRADIENTS, arguments_of, outputs_and_gradients

# Between them: optional inputs, two outputs, a mode, an integer tensor, a seed and an unread input.
VARIED = ("layer_norm", "add_rms_norm", "cross_entropy", "rrelu", "rope", "mean_variance")


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "opsmith":
            self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


def operator_calls(function, arguments):
    with Recorder() as recorder:
        outputs_and_gradients(function, arguments)
    return recorder.calls


def check_operators(function, arguments):
    (forward, inputs), (backward, upstream) = operator_calls(function, arguments)
    torch.library.opcheck(forward, inputs)
    torch.library.opcheck(backward, [a.detach() if torch.is_tensor(a) else a for a in upstream])


def test_every_op_has_a_call():
    assert sorted(CALLS | WITHOUT_GRADIENTS) == sorted(ops.__all__)


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(name):
    arguments = arguments_of(name)

    def function(*values):
        return getattr(functions, name)(**dict(zip(arguments, values, strict=True)))

    assert torch.autograd.gradcheck(function, tuple(arguments.values()))


@pytest.mark.parametrize(
    "name", [name if name in VARIED else pytest.param(name, marks=pytest.mark.slow) for name in CALLS]
)
def test_opcheck(name):
    check_operators(getattr(functions, name), arguments_of(name, torch.float32))


def test_every_op_compiles_whole():
    for name in CALLS:
        function, arguments = getattr(functions, name), arguments_of(name, torch.float32)
        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        assert_close(
            outputs_and_gradients(compiled, arguments),
            outputs_and_gradients(function, arguments),
            rtol=0,
            atol=0,
        )


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", WITHOUT_GRADIENTS)
def test_quantisers_and_updates_compile_whole(name, backend):
    def bytes_after(function):
        draw, call = Draw(), WITHOUT_GRADIENTS[name]
        arguments = {key: draw.normal(*v).abs() + 1 if isinstance(v, tuple) else v for key, v in call.items()}
        tensors = [*function(**arguments), *arguments.values()]
        return [t.reshape(-1).view(torch.uint8) for t in tensors if torch.is_tensor(t)]

    function = getattr(functions, name)
    assert_close(bytes_after(torch.compile(function, fullgraph=True, backend=backend)), bytes_after(function))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_one_graph_serves_all_sizes_and_keeps_channels_last(backend):
    def model(x, weight):
        return functions.log_softmax(functions.group_norm(x * 2, weight, num_groups=2)) + 1

    def reference(x, weight):
        return functional.group_norm(x * 2, 2, weight).log_softmax(1) + 1

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    draw = Draw()
    for batch, stance in ((3, "default"), (7, "fail_on_recompile")):
        x = draw.normal(batch, 4, 5, 6).to(memory_format=torch.channels_last).requires_grad_()
        arguments = {"x": x, "weight": draw.normal(4).requires_grad_()}
        with torch.compiler.set_stance(stance):
            got = outputs_and_gradients(compiled, arguments)
        assert got[0].is_contiguous(memory_format=torch.channels_last)
        assert_close(got, outputs_and_gradients(reference, arguments), rtol=1e-4, atol=1e-4)


def test_float32_weights_serve_bfloat16_activations():
    draw = Draw()
    x = draw.normal(64, 32).bfloat16().requires_grad_()
    weight, bias = draw.normal(32).requires_grad_(), draw.normal(32).requires_grad_()
    arguments = {"x": x, "weight": weight, "bias": bias}

    def reference(x, weight, bias):
        return functional.layer_norm(x.float(), [32], weight, bias).bfloat16()

    assert_close(
        outputs_and_gradients(functions.layer_norm, arguments), outputs_and_gradients(reference, arguments)
    )


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_unifies_types_and_keeps_losses_in_float32(compiled):
    def model(x, matrix, target):
        logits = x @ matrix
        y, h = functions.add_rms_norm(logits, x)
        return functions.silu(logits), y, h, functions.cross_entropy(logits, target)

    draw = Draw()
    x, matrix, target = draw.normal(4, 8), draw.normal(8, 8).requires_grad_(), draw.integers(0, 8, 4)
    run = torch.compile(model, fullgraph=True, backend="aot_eager") if compiled else model
    with torch.autocast(DEVICE, torch.bfloat16):
        activation, y, h, loss = run(x, matrix, target)
        want = functional.cross_entropy((x @ matrix).float(), target, reduction="none")
    assert [t.dtype for t in (activation, y, h)] == [torch.bfloat16, torch.float32, torch.float32]
    assert_close(loss, want)
    (y.sum() + loss.sum()).backward()
    assert matrix.grad.dtype == torch.float32 and matrix.grad.isfinite().all()
    with pytest.raises(CallError, match="`residual` is float32 but must be bfloat16"):
        functions.add_rms_norm(x.bfloat16(), x)


def test_only_the_gradients_that_are_needed_are_computed():
    arguments = arguments_of("layer_norm")
    arguments["weight"].requires_grad_(False)
    _, (backward, inputs) = operator_calls(functions.layer_norm, arguments)
    with torch.no_grad():
        assert [gradient.numel() for gradient in backward(*inputs)] == [24, 0, 8]


def test_an_input_that_the_backward_does_not_read_is_let_go():
    x = Draw().normal(3, 8).requires_grad_()
    hidden = x * 2
    storage = weakref.ref(hidden.untyped_storage())
    y, _ = functions.add_rms_norm(hidden, x)
    del hidden
    assert storage() is None
    y.square().sum().backward()
    assert x.grad.shape == x.shape


def test_what_autograd_cannot_give_is_an_error_and_not_a_zero():
    arguments = arguments_of("rope")
    arguments["cos"].requires_grad_()
    with pytest.raises(CallError, match="`cos` requires grad"):
        functions.rope(**arguments).sum().backward()
    with pytest.raises(CallError, match="`cos` has a tangent"):
        torch.func.jvp(lambda cos: functions.rope(**arguments | {"cos": cos}), *[(arguments["sin"],)] * 2)


def test_signatures_and_mistakes():
    assert str(inspect.signature(functions.gelu)) == "(x, approximate='none')"
    x = Draw().normal(2, 4)
    with pytest.raises(TypeError, match="missing `num_groups`"):
        functions.group_norm(x)
    with pytest.raises(TypeError, match="`eps`"):
        functions.layer_norm(x, eps=1)
    with pytest.raises(CallError, match=r"layer_norm\.forward: `weight` has shape \(2,\)"):
        functions.layer_norm(x, x[:, 0])
    assert functions.glu(x.to("meta")).shape == (2, 2)


def test_a_users_op_with_awkward_names():
    op = opsmith.load(Path(__file__).parents[1] / "python" / "specs" / "awkward_names.yaml")
    function = functions.register(op)
    assert functions.register(op).operator is function.operator

    def reference(self, out, in_, lambda_, others):
        return self * out * lambda_ + others, self.sum(-1) * 2, self * in_

    draw = Draw(torch.float64)
    tensors = {"self": draw.normal(3, 4), "out": draw.normal(4), "in_": draw.normal()}
    arguments = {name: t.requires_grad_() for name, t in tensors.items()} | {"lambda_": 0.5, "others": 1.0}
    assert_close(outputs_and_gradients(function, arguments), outputs_and_gradients(reference, arguments))
    check_operators(function, arguments)
    x = tensors["self"]
    assert_close(function(x, tensors["out"], 3, others=0, **{"lambda": 1})[2], x * 3)
