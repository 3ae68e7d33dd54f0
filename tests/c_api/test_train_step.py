"""examples/train_step.cpp gives PyTorch's numbers."""

import pytest
import torch
from torch.nn import functional

from support.c_api import CXX11, compile_c, linking
from support.catalogue_ops import ON_CARD
from support.processes import CHECKOUT, run


@pytest.mark.skipif(ON_CARD, reason="the example passes host memory")
def test_one_step(catalogue, tmp_path):
    source, program = CHECKOUT / "examples" / "train_step.cpp", tmp_path / "step"
    compile_c(source, CXX11, f"-I{catalogue.include}", "-o", program, *linking(catalogue.library), "-lstdc++")
    lines = map(str.split, run(program).stdout.splitlines())
    found = {name: torch.tensor([*map(float, numbers)]) for name, *numbers in lines}
    x, mask = found.pop("x").view(4, 3, 4, 4).requires_grad_(), found.pop("mask").view(4, 3)
    assert 0 < mask.sum() < 12

    norm = torch.nn.BatchNorm2d(3)
    torch.nn.init.constant_(norm.bias, 0.5)
    scores = functional.max_pool2d(norm(x).relu(), 4).flatten(1) * mask / 0.75
    loss = functional.cross_entropy(scores, torch.arange(4) % 3)
    loss.backward()
    torch.optim.Adam(norm.parameters(), lr=0.1, eps=0.1, weight_decay=0.01).step()
    wanted = {"loss": loss, "dx": x.grad, **norm.state_dict()}
    torch.testing.assert_close(found, {name: wanted[name].flatten() for name in found})
