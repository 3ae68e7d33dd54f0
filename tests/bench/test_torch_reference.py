"""The PyTorch reference covers the language, and hands torch.compile the code that a user would write."""

import pytest
import sympy
import torch
from torch.nn import functional
from torch.testing import assert_close

from opsmith import OpsmithError
from opsmith.bench import torch_reference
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
    classes = [c for module in (expr, functions, forms) for c in vars(module).values() if isinstance(c, type)]
    ours = {c for c in classes if issubclass(c, sympy.Expr) and c.__module__.startswith("opsmith")}
    assert {c for c in ours if not c.__subclasses__()} - known == {expr.Size, *forms.Read.__subclasses__()}
    with pytest.raises(OpsmithError, match="no rule for gamma"):
        torch_reference.Evaluator({}).getter(sympy.gamma(sympy.Symbol("x")))


def test_at_is_a_gather_that_gives_zero_outside_the_axis():
    x, k = torch.arange(1.0, 25).reshape(2, 3, 4), torch.tensor([[0, 3, -100], [4, 1, 2]])
    text = "inputs: {x: [row, col], k: {axes: [row], dtype: int64}}\noutputs: {y: [row]}\n"
    y, seen = traced(f"{ROWS}{text}forward: y = At(x, col, k)", x=x, k=k)
    assert y.tolist() == [[1, 8, 0], [0, 18, 23]]
    assert "take_along_dim" in seen and "sum" not in seen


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
