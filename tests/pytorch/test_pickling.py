"""Ops, their functions and the modules that hold them can be copied, and pickled into a fresh process."""

import copy
import inspect
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import opsmith
import opsmith.torch
from opsmith import ops
from support.processes import run
from support.tensors import DEVICE

SPEC = Path(__file__).parents[1] / "python" / "specs" / "awkward_names.yaml"
LOAD = """
import sys, torch
results, model, x, expected = torch.load(sys.argv[1], weights_only=False)
assert torch.equal(results.count, x * x[0] * 3 + 1)
assert torch.equal(model.op.forward(x, x[0], 4, lambda_=3, others=1).count, x * x[0] * 3 + 1)
model.own(model.gelu(model[0](x.requires_grad_())), x[0].detach(), 4, lambda_=3, others=1)[0].sum().backward()
assert torch.equal(x.grad, expected)
"""


@pytest.fixture(scope="module")
def model():
    model = nn.Sequential(opsmith.torch.LayerNorm(3, device=DEVICE))
    model.op = opsmith.load(SPEC)
    model.own, model.gelu = opsmith.torch.register(model.op), opsmith.torch.gelu
    return model


def gradient(model, x, own):
    x = x.clone().requires_grad_()
    own(model.gelu(model[0](x)), x[0].detach(), 4, lambda_=3, others=1)[0].sum().backward()
    return x.grad


def test_the_catalogue_is_stored_by_name():
    for name in ops.__all__:
        for value in (getattr(ops, name), getattr(opsmith.torch, name)):
            assert len(pickle.dumps(value)) < 100
            assert pickle.loads(pickle.dumps(value)) is copy.deepcopy(value) is value


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_used_model_gives_its_results_and_compiles(model, clone):
    x = torch.arange(6.0, device=DEVICE).reshape(2, 3) ** 2
    expected, other = gradient(model, x, model.own), clone(model)
    assert other[0].weight is not model[0].weight
    assert other.own.operator is model.own.operator
    assert next(iter(inspect.signature(other.own).parameters)) == "self"
    assert torch.equal(gradient(other, x, other.own), expected)
    compiled = torch.compile(other.own, fullgraph=True, backend="aot_eager")
    assert torch.equal(gradient(other, x, compiled), expected)
    inside = torch.compile(lambda *a, **k: other.own(*a, **k), fullgraph=True, backend="aot_eager")
    assert torch.equal(gradient(other, x, inside), expected)


def test_a_saved_model_runs_in_a_fresh_process(model, tmp_path):
    x = torch.arange(6.0, device=DEVICE).reshape(2, 3) ** 2
    results = model.op.forward(x, x[0], 4, lambda_=3, others=1)
    torch.save((results, model, x, gradient(model, x, model.own)), tmp_path / "model.pt")
    run(sys.executable, "-c", LOAD, tmp_path / "model.pt", cwd=tmp_path)


def test_another_versions_pickle_is_refused(model, monkeypatch):
    monkeypatch.setattr("opsmith.run.op.__version__", "0.0.1")
    with pytest.raises(opsmith.OpsmithError, match=r"0\.0\.1 pickled this op.*load its spec again"):
        pickle.loads(pickle.dumps(model.op))
