"""Fake tensors get the shapes, strides and refusals of real ones, in terms of their symbolic sizes."""

import pytest
import torch
from torch.export import Dim, export
from torch.testing import assert_close

from opsmith import CallError
from opsmith import torch as functions
from support.tensors import DEVICE, Draw


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_an_exported_result_keeps_its_sizes_symbolic_through_a_split():
    draw, sizes = Draw(), {0: Dim("rows"), 1: 2 * Dim("half", min=2)}
    program = export(Calls(functions.glu), (draw.normal(3, 8),), dynamic_shapes=[sizes])
    (result,) = program.graph.output_node().args[0]
    assert all(isinstance(size, torch.SymInt) for size in result.meta["val"].shape)
    x = draw.normal(5, 12)
    assert_close(program.module()(x), torch.nn.functional.glu(x))


def test_the_number_of_rows_may_depend_on_data():
    def positive_rows(norm):
        return lambda x: norm(x[x[:, 0] > 0])

    draw = Draw()
    program = export(Calls(positive_rows(functions.layer_norm)), (draw.normal(3, 8),))
    x = draw.normal(3, 8)
    x[:, 0] = torch.tensor([1, -1, 2])
    assert_close(program.module()(x), positive_rows(torch.nn.LayerNorm(8, device=DEVICE))(x))


def test_a_compiled_graph_follows_another_order_of_strides():
    compiled = torch.compile(functions.silu, fullgraph=True, dynamic=True, backend="aot_eager")
    x = Draw().normal(6, 10)
    for view in (x[::2, ::2], x.T[::2, ::2]):
        assert compiled(view).stride() == functions.silu(view).stride()


def test_meta_tensors_are_refused_in_the_words_of_real_ones():
    x = torch.empty(2, 4, device="meta")
    with pytest.raises(
        CallError, match=r"`weight` has shape \(2,\) but must have shape \(4,\) \(col = \(4,\)\)"
    ):
        functions.layer_norm(x, x[:, 0])
