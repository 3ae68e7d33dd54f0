"""Blocks that wait for each other, on a card that has other work too."""

import pytest

import opsmith
from opsmith.bench.suites import PATTERN_SPECS
from support.pattern_ops import launches
from support.team_calls import TeamCall

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

SHAPE = (2, 200, 300_007)


@pytest.fixture(scope="module")
def op(target):
    if target != "nvidia":
        pytest.skip("only NVIDIA's cards take the cooperative schedule")
    loaded = opsmith.load(PATTERN_SPECS / "modulated_norm.yaml")
    taken = launches(loaded, TeamCall("modulated_norm", SHAPE, 0).workload)
    assert {offers[0].schedule for offers in taken.values()} == {"cooperative"}
    return loaded


@pytest.fixture
def tensors():
    torch.manual_seed(0)
    shapes = {"x": SHAPE, "scale": SHAPE[::2], "shift": SHAPE[::2], "dy": SHAPE}
    return {name: torch.randn(shape, device="cuda", dtype=torch.bfloat16) for name, shape in shapes.items()}


def step(op, x, scale, shift, dy):
    y, mean, rstd = op.forward(x, scale, shift)
    return [y, *op.backward(x=x, scale=scale, shift=shift, dy=dy, mean=mean, rstd=rstd)]


def test_the_results_are_pytorch_s(op, tensors):
    x, scale, shift, dy = (tensor.double().requires_grad_() for tensor in tensors.values())
    y = torch.nn.functional.layer_norm(x, SHAPE[-1:], eps=1e-6) * (1 + scale[:, None]) + shift[:, None]
    for got, want in zip(
        step(op, **tensors), [y, *torch.autograd.grad(y, [x, scale, shift], dy)], strict=True
    ):
        torch.testing.assert_close(got.double(), want.detach(), rtol=2**-7, atol=2**-7 * want.std().item())


def test_many_streams_at_once_end_and_give_the_same_bits(op, tensors):
    alone = step(op, **tensors)
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    torch.cuda.synchronize()
    results = []
    for number in range(12):
        with torch.cuda.stream(torch.cuda.Stream(priority=-(number % 2))):
            # Each stream starts late, so that all are queued before any runs.
            torch.cuda._sleep(100_000_000)
            for _ in range(number % 3):
                matrix @ matrix
            results.append(step(op, **tensors))
    torch.cuda.synchronize()
    assert all(torch.equal(got, want) for own in results for got, want in zip(own, alone, strict=True))


def test_a_captured_step_replays_on_new_data(op, tensors):
    step(op, **tensors)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = step(op, **tensors)
    for _ in range(2):
        tensors["x"].normal_(3, 2)
        graph.replay()
        assert all(map(torch.equal, captured, step(op, **tensors)))
