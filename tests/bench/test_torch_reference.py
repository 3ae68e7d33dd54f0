"""The PyTorch reference covers the language, and hands torch.compile the code that a user would write."""

import ml_dtypes
import pytest
import sympy
import torch
from torch.nn import functional
from torch.testing import assert_close

from opsmith import OpsmithError
from opsmith.bench import torch_forms, torch_reference
from opsmith.check.geometry import Geometry
from opsmith.ir import expr, forms, functions
from opsmith.spec import parse_spec

ROWS = 'axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}\n'


def traced(text, **inputs):
    """The first output under torch.compile, and the names of the operations that it saw."""
    (variant,) = parse_spec(f"op: probe\nsummary: A probe.\n{text}").variants
    geometry = Geometry.of(variant, {name: tuple(t.shape) for name, t in inputs.items()}, {})
    forward, seen = torch_reference.reference_forward(variant, geometry, {}, "cpu"), []

    def backend(graph, _):
        seen.extend(getattr(node.target, "__name__", node.target) for node in graph.graph.nodes)
        return graph

    torch.compiler.reset()
    return torch.compile(forward, fullgraph=True, backend=backend)(inputs)["y"], seen


def test_every_node_has_a_rule_and_no_other_is_guessed():
    known = {*torch_reference.ELEMENTWISE, *torch_reference.REDUCTIONS, *torch_reference.NO_EQUIVALENT}
    known |= set(torch_reference.MOVES)
    classes = [c for module in (expr, functions, forms) for c in vars(module).values() if isinstance(c, type)]
    ours = {c for c in classes if issubclass(c, sympy.Expr) and c.__module__.startswith("opsmith")}
    assert {c for c in ours if not c.__subclasses__()} - known == {expr.Size, functions.TypeOf}
    with pytest.raises(OpsmithError, match="no rule for gamma"):
        torch_reference.Evaluator({}).getter(sympy.gamma(sympy.Symbol("x")))


def test_at_is_a_gather_that_gives_zero_outside_the_axis():
    x, k = torch.arange(1.0, 25).reshape(2, 3, 4), torch.tensor([[0, 3, -100], [4, 1, 2]])
    text = "inputs: {x: [row, col], k: {axes: [row], dtype: int64}}\noutputs: {y: [row]}\n"
    y, seen = traced(f"{ROWS}{text}forward: y = At(x, col, k)", x=x, k=k)
    assert y.tolist() == [[1, 8, 0], [0, 18, 23]]
    assert "sum" not in seen


def test_differences_and_quotients_are_single_operations_and_conditions_count():
    x = torch.tensor([[-1.0, 0.5, 3.0]])
    text = "inputs: {x: [row, col]}\noutputs: {y: [row, col]}\nforward: y = (x > 0) + (x > 1) - x / (col + 1)"
    y, seen = traced(ROWS + text, x=x)
    assert y.tolist() == [[1, 0.75, 1]]
    assert {"sub", "truediv"} <= set(seen) and not {"mul", "pow"} & set(seen)


def test_a_window_of_a_transposed_result():
    x = torch.arange(24.0).reshape(2, 3, 4)
    axes = 'axes: {row: "x.shape[:-1]", col: {run: "x.shape[-1:]", clip: [1, 2]}}\n'
    y, _ = traced(axes + "inputs: {x: [row, col]}\noutputs: {y: [col, row]}\nforward: y = x + col", x=x)
    assert_close(y, functional.pad(x[..., 1:3] + torch.arange(2), (1, 1)).permute(2, 0, 1))


@pytest.mark.parametrize("size", [1, 2, 7, 8, 13])
def test_a_recurrence_is_its_loop_and_ignores_the_first_factor(size):
    a, x = torch.randn(2, 3, size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    a[:, 0] = torch.nan
    a.requires_grad_()
    states = [x[:, 0]]
    for step in range(1, size):
        states.append(a[:, step] * states[-1] + x[:, step])
    y = torch_forms.recurrence(x, a, [1])
    assert_close(y, torch.stack(states, 1))
    if size > 1:
        assert_close(torch.autograd.grad(y.sum(), a), torch.autograd.grad(sum(states).sum(), a))


def test_the_forms_compile_as_one_graph_along_an_axis_of_two_dimensions():
    x = torch.tensor([[[1.0, 5], [5, -2]], [[0, torch.nan], [3, 4]]])
    k = torch.tensor([[3, 3], [-1, 0]])
    axes = 'axes: {row: "x.shape[:1]", col: "x.shape[1:]", rank: {size: "Size(col) + 1"}}\n'
    text = "inputs: {x: [row, col], k: {axes: [col], dtype: int64}}\noutputs: {y: [row, rank]}\nforward: y = "
    for formula, right in {
        "ArgTop(x, col, rank)": [[1, 2, 0, 3, -1], [1, 3, 2, 0, -1]],
        "ArgMax(x, col)": [[1] * 5] * 2,
        "At(CumSum(x, col), col, rank - 1)": [[0, 1, 6, 11, 9], [0, 0, *[torch.nan] * 3]],
        "Scatter(x, col, rank, k)": [[-2, 0, 0, 6, 0], [4, 0, 0, torch.nan, 0]],
        "At(Recurrence(2, x, col), col, rank)": [[1, 7, 19, 36, 0], [0, *[torch.nan] * 3, 0]],
    }.items():
        y, _ = traced(axes + text + formula, x=x, k=k)
        assert_close(y.float(), torch.tensor(right).float(), equal_nan=True, msg=formula)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float4_e2m1fn"])
def test_a_cast_rounds_as_ml_dtypes_does_saturates_and_passes_the_gradient(dtype):
    x = (torch.arange(-600.0, 600) / 64).square().requires_grad_()
    cast = functions.Cast(sympy.Symbol("x"), functions.TypeName(dtype))
    y = torch_reference.Evaluator({}).getter(cast)({"x": x})
    top = float(ml_dtypes.finfo(dtype).max)
    assert y.tolist() == x.detach().numpy().clip(-top, top).astype(dtype).astype(float).tolist()
    assert torch.equal(torch.autograd.grad(y, x, x)[0], x)
