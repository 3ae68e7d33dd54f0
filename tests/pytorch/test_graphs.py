"""Graphs of torch.fx and torch.export hold the ops, and run them."""

import copy
import pickle
import shutil
import sys
from pathlib import Path

import torch
from torch import fx, nn
from torch.export import Dim, export
from torch.testing import assert_close

import opsmith
import opsmith.torch as functions
from support.processes import run
from support.tensors import DEVICE, Draw

SPEC = Path(__file__).parents[1] / "python" / "specs" / "awkward_names.yaml"
LOAD = """
import torch, opsmith.torch
opsmith.torch.register(opsmith.load("moved.yaml"))
x, y, slope = torch.load("tensors.pt")
got = torch.export.load("model.pt2").module()(x.requires_grad_())
assert torch.equal(got, y) and torch.equal(torch.autograd.grad(got.square().sum(), x)[0], slope)
"""


class Block(nn.Module):
    def __init__(self, own=None):
        super().__init__()
        norms = [nn.LayerNorm(4), nn.RMSNorm((2, 4)), nn.GroupNorm(1, 2), nn.PReLU()]
        self.norms, self.own = functions.replace_modules(nn.Sequential(*norms)).to(DEVICE), own

    def forward(self, x):
        y, h = functions.add_rms_norm(self.norms(x), residual=x)
        if self.own:
            y = self.own(y.flatten(0, 1), self.norms[0].weight, 4, lambda_=3, others=1)[0].view_as(x)
        return functions.gelu(y, approximate="tanh") + h


def test_symbolic_trace_records_each_op_as_one_call():
    x, own = Draw().normal(3, 2, 4), functions.register(opsmith.load(SPEC))
    traced = fx.symbolic_trace(Block(own))
    assert functions.add_rms_norm in [node.target for node in traced.graph.nodes]
    assert_close(copy.deepcopy(traced)(x), Block(own)(x), rtol=0, atol=0)
    assert_close(pickle.loads(pickle.dumps(fx.symbolic_trace(Block())))(x), Block()(x), rtol=0, atol=0)


def test_a_symbolic_trace_follows_autocast():
    traced = fx.symbolic_trace(lambda x, residual: functions.add_rms_norm(x, residual)[0])
    x = Draw().normal(3, 4)
    with torch.autocast(DEVICE, torch.bfloat16):
        assert traced(x.bfloat16(), x).dtype == torch.float32


def test_an_exported_model_loads_in_a_fresh_process(tmp_path):
    draw, model = Draw(), Block(functions.register(opsmith.load(SPEC)))
    program = export(model, (draw.normal(3, 2, 4),), dynamic_shapes=[{0: Dim("batch")}])
    torch.export.save(program, tmp_path / "model.pt2")
    x = draw.normal(5, 2, 4).requires_grad_()
    y = model(x)
    torch.save((x.detach(), y, *torch.autograd.grad(y.square().sum(), x)), tmp_path / "tensors.pt")
    shutil.copy(SPEC, tmp_path / "moved.yaml")
    run(sys.executable, "-c", LOAD, cwd=tmp_path)
