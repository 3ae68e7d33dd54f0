"""`trace` and `fuse`, against the functions that they are given."""

import gc
import pickle
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from traced_specs import compare

from opsmith import SpecError
from opsmith.spec import parse_spec
from opsmith.torch import fuse, trace
from support.processes import CHECKOUT, OPSMITH, run
from support.tensors import Draw
from support.torch_calls import outputs_and_gradients


def rms_norm(x, weight, eps=1e-6):
    wide = x.float()
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


def rotary(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def modulated(x, scale, shift):
    return functional.layer_norm(x, x.shape[-1:]) * (1 + scale[:, None]) + shift[:, None]


def distillation(student, teacher):
    return functional.kl_div(student.log_softmax(-1), teacher.softmax(-1), reduction="batchmean")


def router(logits):
    weights, _ = logits.softmax(-1).topk(2)
    return weights / weights.sum(-1, keepdim=True)


# The shapes of each function's tensors, for a length n.
FUNCTIONS = {
    rms_norm: lambda n: [(2, 3, n), (n,)],
    rotary: lambda n: [(2, 3, 2 * n), (3, 2 * n), (3, 2 * n)],
    modulated: lambda n: [(2, 3, n), (2, n), (2, n)],
    distillation: lambda n: [(3, n), (3, n)],
    router: lambda n: [(3, n)],
    lambda x: functional.group_norm(x, 2).tanh(): lambda n: [(3, 4, n)],
    lambda x: (x[:, 1:] - x[:, :-1]).abs().cumsum(1): lambda n: [(3, n)],
    lambda x: functional.avg_pool2d(x, 3, 2) * functional.max_pool2d(x, 3, 2): lambda n: [(2, 7, n)],
    lambda x, y: functional.cosine_similarity(x, y).mean(): lambda n: [(3, n), (3, n)],
}


def drawn(shapes, dtype=torch.float32):
    draw = Draw(dtype)
    return [draw.normal(*shape).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_spec_holds_at_sizes_other_than_its_examples(function):
    text = trace(function, *(t.cpu() for t in drawn(FUNCTIONS[function](5))))
    for n in (5, 12):
        compare(text, function, [t.cpu() for t in drawn(FUNCTIONS[function](n))], tolerance=1e-5)


def test_a_spec_keeps_names_params_and_casts_and_saves_row_statistics():
    text = trace(rms_norm, *drawn([(2, 3, 8), (8,)], torch.bfloat16))
    spec = parse_spec(text)
    (variant,) = spec.variants
    assert (spec.name, [tensor.name for tensor in variant.inputs]) == ("rms_norm", ["x", "weight"])
    assert [(param.name, param.default) for param in spec.params] == [("eps", 1e-6)]
    assert "Cast(" in text and [len(tensor.axes) for tensor in variant.saved] == [1]


def with_a_product(x):
    return torch.relu(x @ x.T)


@pytest.mark.parametrize("way_in", [trace, lambda function, x: fuse(function)(x)], ids=["trace", "fuse"])
def test_a_refusal_names_the_op_and_the_users_line(way_in):
    with pytest.raises(SpecError, match=r"(?s)test_tracing\.py:\d+.*mm.*torch\.relu\(x @ x\.T\)"):
        way_in(with_a_product, torch.ones(3, 4))


def test_a_branch_on_values_is_refused():
    with pytest.raises(SpecError, match=r"x\.sum\(\) > 0"):
        trace(lambda x: x if x.sum() > 0 else -x, torch.ones(3, 4))


def test_a_fused_function_serves_any_size_and_float():
    fused = fuse(rms_norm)
    for shape, eps in (((2, 3, 8), 1e-6), ((5, 2, 33), 0.5)):
        x, weight = drawn([shape, shape[-1:]])
        arguments = {"x": x, "weight": weight, "eps": eps}
        assert_close(outputs_and_gradients(fused, arguments), outputs_and_gradients(rms_norm, arguments))
    assert_close(pickle.loads(pickle.dumps(fused))(x, weight), rms_norm(x, weight))
    assert_close(torch.compile(fused, fullgraph=True, backend="eager")(x, weight), rms_norm(x, weight))


def test_a_fused_module_follows_its_attributes_and_its_weights():
    class Gain(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight, self.squares = nn.Parameter(Draw().normal(4)), False

        def forward(self, x):
            return (x * x if self.squares else x) * self.weight

    module, (x,) = Gain(), drawn([(3, 4)])
    fused = fuse(module)
    for module.squares in (False, True):
        module.weight = nn.Parameter(module.weight * 2)
        assert_close(*(torch.autograd.grad(f(x).sum(), [x, module.weight]) for f in (fused, module)))


@pytest.mark.parametrize(("function", "shapes"), [(rms_norm, [(3, 8), (8,)]), (rotary, [(3, 8)] * 3)])
def test_the_call_that_traces_frees_its_tensors_without_a_collection(function, shapes):
    fuse(function)(*drawn(shapes))  # PyTorch's first imports leave cycles of their own
    tensors = drawn(shapes)
    alive = weakref.ref(tensors[0])
    gc.disable()
    try:
        fuse(function)(*tensors)
        del tensors
        assert alive() is None
    finally:
        gc.enable()


@pytest.mark.slow
def test_opsmith_new_starts_from_a_function(tmp_path):
    (tmp_path / "mine.py").write_text("def snake(x, alpha):\n    return x + (alpha * x).sin() ** 2 / alpha\n")
    examples = ["--example", "float32[4,8]", "--example", "float32[8]"]
    run(*OPSMITH, "new", tmp_path / "snake.yaml", "--from", f"{tmp_path / 'mine.py'}:snake", *examples)
    assert "1 of 1 ops passed" in run(*OPSMITH, "test", tmp_path / "snake.yaml").stdout


@pytest.mark.slow
def test_some_of_pytorchs_own_samples_through_the_kernels():
    families = ["logsumexp", "gather", "nn.functional.hardswish"]
    script = CHECKOUT / "benchmarks" / "opinfo_reach.py"
    assert "3 of 3 families pass" in run(OPSMITH[0], script, "--samples", "2", "--kernels", *families).stdout
