"""`vjp` maps a program to a program, so it can be applied to its own result."""

import pytest
import torch
import torch.nn.functional as F

from opsmith.derive import vjp
from support.statements import run_statements

SIZES = {"row": 3, "col": 5}


def draw(tensors, seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = [[size if loop in t.loops else 1 for loop, size in SIZES.items()] for t in tensors]
    return [torch.randn(shape, dtype=torch.float64, generator=generator) for shape in shapes]


def run(program, arguments):
    given = {tensor.name: value for tensor, value in zip(program.inputs, arguments, strict=True)}
    values = run_statements(program.forward, given, SIZES)
    return [values[tensor.name] for tensor in program.outputs]


@pytest.mark.parametrize(
    ("forward", "function"),
    [
        ("y = x * sigmoid(w * x) + tanh(x)**2", lambda x, w: x * (w * x).sigmoid() + x.tanh() ** 2),
        (
            "y = Piecewise((w * x**3, x > 0), (expm1(x), True))",
            lambda x, w: (w * x**3).where(x > 0, x.expm1()),
        ),
        (
            "c = x - Mean(x, col); y = w * c / sqrt(Mean(c**2, col) + 0.1)",
            lambda x, w: w * F.layer_norm(x, [5], eps=0.1),
        ),
        ("e = exp(w * x - MaxOver(w * x, col)); y = e / Sum(e, col)", lambda x, w: (w * x).softmax(1)),
        (
            "y = Abs(x) * At(w * x, col, 2) * MaxOver(x, row)",
            lambda x, w: x.abs() * (w * x)[:, 2:3] * x.amax(0),
        ),
    ],
)
def test_each_application_gives_the_next_derivative(small_op, forward, function):
    program = small_op(forward, inputs="w: [col]").variant
    arguments = [value.requires_grad_() for value in draw(program.inputs, 0)]
    right = [function(*arguments)]
    for order in (1, 2):
        upstream = [value.requires_grad_() for value in draw(program.outputs, order)]
        right = torch.autograd.grad(right, arguments, upstream, create_graph=True, materialize_grads=True)
        program, arguments = vjp(program), upstream + arguments
        torch.testing.assert_close(run(program, arguments), list(right))


def test_a_third_derivative(small_op):
    third = vjp(vjp(vjp(small_op("y = sin(x)").variant)))
    (x,), one = draw(third.inputs[-1:], 0), torch.ones(3, 5)
    # The upstream gradients of ddy and dx, then that of the first dx, then dy.
    torch.testing.assert_close(run(third, [0 * one, one, one, one, x])[-1], -x.cos())


def test_results_that_the_backward_reads_are_inputs_of_its_own(small_op):
    second = vjp(vjp(small_op("y = sigmoid(x)", backward="reads: [y]").variant))
    seed, dy, y = arguments = draw(second.inputs, 0)
    torch.testing.assert_close(run(second, arguments), [seed * y * (1 - y), seed * dy * (1 - 2 * y)])


def test_an_integer_that_the_backward_computes_again_takes_no_gradient(small_op):
    op = small_op("n = 4 * x; y = n * x**2", outputs="y: [row, col], n: {axes: [row, col], dtype: int32}")
    second = vjp(vjp(op.variant))
    assert [line.dtype for line in second.forward if line.expr.has(4)] == ["int32"]
