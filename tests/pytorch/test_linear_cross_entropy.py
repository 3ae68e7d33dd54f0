"""`linear_cross_entropy` against PyTorch's loss of the whole logits."""

import pytest
import torch
from torch.nn import functional
from torch.profiler import ProfilerActivity, profile

from opsmith import CallError
from opsmith.torch.chunked_loss import linear_cross_entropy

pytestmark = pytest.mark.slow


def whole(hidden, weight, target, bias=None, *, softcap=None, z_loss=0, scale=1, reduction="mean", **options):
    logits = scale * functional.linear(hidden, weight, bias)
    logits = softcap * torch.tanh(logits / softcap) if softcap else logits
    options.pop("chunk_size", None)
    counts = target != options.get("ignore_index", -100)
    losses = functional.cross_entropy(logits.flatten(0, -2), target.flatten(), reduction="none", **options)
    losses = losses.view(target.shape) + z_loss * logits.logsumexp(-1) ** 2 * counts
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / counts.sum()}[reduction]


def example(dtype=torch.float64, rows=(3, 7), classes=37, width=8, ignored=-100):
    torch.manual_seed(0)
    hidden, weight, bias = (
        torch.randn(shape).to(dtype) for shape in ((*rows, width), (classes, width), classes)
    )
    target = torch.randint(classes, rows).masked_fill(torch.rand(rows) < 0.2, ignored)
    return hidden.requires_grad_(), weight.requires_grad_(), target, bias.requires_grad_()


def with_gradients(loss, tensors):
    upstream = 3 * torch.randn(loss.shape, generator=torch.Generator().manual_seed(1))
    return loss, *torch.autograd.grad(loss, [t for t in tensors if t.requires_grad], upstream.to(loss.dtype))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ignore_index": 3, "chunk_size": 1},
        {"label_smoothing": 0.1, "chunk_size": 100},
        {"softcap": 2.0, "z_loss": 0.01, "label_smoothing": 0.2, "scale": 0.7},
    ],
    ids=str,
)
def test_values_and_gradients_for_an_uneven_upstream(reduction, options):
    tensors = example(ignored=options.get("ignore_index", -100))
    ours, theirs = (f(*tensors, reduction=reduction, **options) for f in (linear_cross_entropy, whole))
    torch.testing.assert_close(with_gradients(ours, tensors), with_gradients(theirs, tensors))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_many_chunks_of_16_bits_add_up_in_float32(dtype):
    tensors = example(dtype, rows=(512,))
    wide = [t.detach().double().requires_grad_() if t.requires_grad else t for t in tensors]
    loss = linear_cross_entropy(*tensors, chunk_size=2)
    assert loss.dtype == torch.float32
    for ours, theirs in zip(with_gradients(loss, tensors), with_gradients(whole(*wide), wide), strict=True):
        assert (ours - theirs).norm() < 1.5 * torch.finfo(dtype).eps * theirs.norm()


def test_a_frozen_weight_a_masked_class_and_a_second_backward():
    hidden, weight, target, bias = example()
    weight, bias = weight.detach(), bias.detach().index_fill(0, torch.tensor(0), -torch.inf)
    target = target.masked_fill(target == 0, 1)
    loss = linear_cross_entropy(hidden, weight, target, bias)
    expected = functional.cross_entropy(functional.linear(hidden, weight, bias).mT, target)
    loss.backward(retain_graph=True)
    torch.testing.assert_close(with_gradients(loss, [hidden]), with_gradients(expected, [hidden]))


def test_rows_that_are_all_ignored_or_absent_give_pytorchs_nan_and_no_gradient():
    hidden, weight, target, _ = example()
    loss = linear_cross_entropy(hidden, weight, torch.full_like(target, -100))
    assert loss.isnan() and not torch.autograd.grad(loss, weight)[0].any()
    assert linear_cross_entropy(hidden[:0], weight, target[:0], reduction="sum") == 0


def test_a_target_that_is_no_class_gives_nan():
    hidden, weight, _, _ = example(rows=(3,))
    losses = linear_cross_entropy(hidden, weight, torch.tensor([37, 0, -1]), reduction="none")
    assert losses.isnan().tolist() == [True, False, True]


def test_no_allocation_is_as_large_as_the_logits():
    tensors = example(torch.float32, rows=(1024,), classes=256)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorded:
        linear_cross_entropy(*tensors).backward()
    assert max(event.self_cpu_memory_usage for event in recorded.events()) <= 1024 * 256 * 4 // 4


def test_autocast_takes_a_float32_weight():
    hidden, weight, target, _ = example(torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        ours = linear_cross_entropy(hidden.bfloat16(), weight, target)
        theirs = functional.cross_entropy(functional.linear(hidden, weight).mT, target)
    pairs = with_gradients(ours, [weight]), with_gradients(theirs, [weight])
    torch.testing.assert_close(*pairs, rtol=0.02, atol=0.005)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_torch_compile_takes_it_whole(reduction):
    tensors = example()
    compiled = torch.compile(linear_cross_entropy, fullgraph=True, backend="aot_eager", dynamic=True)
    ours, theirs = (f(*tensors, reduction=reduction) for f in (compiled, whole))
    torch.testing.assert_close(with_gradients(ours, tensors), with_gradients(theirs, tensors))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weight": torch.zeros(8, 37).double()}, r"\(classes, width\)"),
        ({"weight": torch.zeros(37, 8)}, "the type of hidden"),
        ({"target": torch.zeros(7, 3).long()}, "target has shape"),
        ({"target": torch.zeros(3, 7)}, "indices of classes"),
        ({"bias": torch.zeros(1).double()}, "bias has shape"),
        ({"reduction": "avg"}, "reduction is"),
        ({"softcap": -1.0}, "softcap"),
        ({"label_smoothing": 2.0}, "label_smoothing"),
        ({"chunk_size": 0}, "chunk_size"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    arguments = dict(zip(("hidden", "weight", "target", "bias"), example(), strict=True))
    with pytest.raises(CallError, match=cause):
        linear_cross_entropy(**arguments | change)
