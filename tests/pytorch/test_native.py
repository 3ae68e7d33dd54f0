"""The C++ path of eager calls: that it is taken, and that nothing else tells it from the path in Python."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import opsmith.torch as functions
from opsmith.errors import CallError
from opsmith.paths import PACKAGE
from support.processes import run
from support.tensors import Draw
from support.torch_calls import CALLS, arguments_of, outputs_and_gradients


@contextmanager
def python_calls():
    """The names of opsmith's Python functions that this thread enters."""
    names = []

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename.startswith(str(PACKAGE)):
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(None)


class Listening(TorchDispatchMode):
    """Any mode sends a call through the dispatcher, and so through Python."""

    def __init__(self):
        super().__init__()
        self.heard = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.heard.append(function)
        return function(*args, **kwargs or {})


def rms_norm(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * weight


@pytest.fixture
def norm():
    """The function and its two tensors, after the calls that load its library and the binding."""
    draw = Draw(torch.float64)
    x, weight = draw.normal(3, 8).requires_grad_(), draw.normal(8).requires_grad_()
    for _ in range(2):
        torch.autograd.grad(functions.t5_layer_norm(x, weight).sum(), (x, weight))
    return functions.t5_layer_norm, x, weight


@pytest.mark.parametrize("name", CALLS)
def test_every_op_gives_the_same_bits_and_layouts_on_both_paths(name):
    function = getattr(functions, name)
    with Listening() as mode:
        wanted = outputs_and_gradients(function, arguments_of(name))
    assert function.operator in mode.heard
    outputs_and_gradients(function, arguments_of(name))
    with python_calls() as entered:
        found = outputs_and_gradients(function, arguments_of(name))
    assert set(entered) <= {name, "_numbers_to_tensors", "<listcomp>"}
    torch.testing.assert_close(found, wanted, rtol=0, atol=0, check_stride=True, equal_nan=True)


def test_a_new_shape_needs_no_python(norm):
    function, _, weight = norm
    x = Draw(torch.float64).normal(2, 37, 8).transpose(0, 1)
    with python_calls() as entered:
        y = function(x, epsilon=1e-5, weight=weight)
    assert entered == ["t5_layer_norm"]
    assert y.grad_fn.name() == "opsmith_t5_layer_normBackward"
    torch.testing.assert_close(y, rms_norm(x, weight))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x, w: {"weight": w[:5]}, CallError, r"t5_layer_norm.forward: `weight` has shape \(5,\)"),
        (lambda x, w: {"epsilon": -1.0}, CallError, "epsilon"),
        (lambda x, w: {"x": x.to(torch.complex64)}, CallError, "complex64"),
        (lambda x, w: {"eps": 1.0}, TypeError, "no such argument"),
    ],
)
def test_errors_keep_their_words(norm, change, error, message):
    function, x, weight = norm
    with pytest.raises(error, match=message):
        function(**{"x": x, "weight": weight} | change(x, weight))


def test_a_node_of_the_binding_has_second_derivatives(norm):
    function, x, weight = norm
    assert type(function(x, weight).grad_fn).__name__ == "CppFunction"
    assert torch.autograd.gradgradcheck(function, (x, weight))


def test_a_node_guards_what_it_saved(norm):
    function, x, weight = norm
    inner = x * 1
    y = function(inner, weight)
    inner.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
    y = function(x, weight)
    y.backward(x)
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward(x)


def test_an_error_of_the_backward_keeps_its_type():
    arguments = arguments_of("rope")
    arguments["cos"].requires_grad_()
    for _ in range(3):
        with pytest.raises(CallError, match="`cos` requires grad"):
            functions.rope(**arguments).sum().backward()


def test_a_lazy_sign_and_a_tangent_are_not_lost(norm):
    function, x, weight = norm
    torch.testing.assert_close(function(torch._neg_view(x), weight), -rms_norm(x, weight))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x.detach(), torch.ones_like(x))
        found, wanted = (torch.autograd.forward_ad.unpack_dual(f(dual, weight)) for f in (function, rms_norm))
    torch.testing.assert_close(found.tangent, wanted.tangent)


def test_threads_with_shapes_of_their_own(norm):
    function, _, weight = norm
    inputs = [Draw(torch.float64).normal(rows, 8) for rows in range(1, 41)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: function(x, weight), inputs))
    torch.testing.assert_close(found, [rms_norm(x, weight) for x in inputs])


WITHOUT = """
import torch, opsmith.torch
x = torch.ones(2, requires_grad=True)
print([type(opsmith.torch.silu(x).grad_fn).__name__ for _ in range(3)][-1])
"""


@pytest.mark.slow
def test_it_can_be_switched_off():
    done = run(sys.executable, "-c", WITHOUT, OPSMITH_NATIVE="0")
    assert done.stdout == "opsmith_siluBackward\n"
