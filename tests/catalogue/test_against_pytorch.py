"""Every op, forward and backward, against PyTorch's functions and autograd in float64."""

import math

import pytest
import torch

from opsmith.paths import catalogue_paths
from support import pytorch_ops
from support.catalogue_ops import ON_CARD, catalogue_op, catalogue_spec
from support.tensors import FLOAT_TYPES, Draw, assert_close
from support.torch_calls import WITHOUT_GRADIENTS

_EMULATED_ELEMENTS = 12_000

# MIOpen's own test shapes; the norms' come with their normalized_dim.
NORMS = [
    ((32, 1, 32, 32, 32), 4),
    ((32, 32, 14, 25, 59), 4),
    ((32, 32, 2, 2, 3), 4),
    ((1, 3, 16, 240, 320), 4),
    ((64, 4, 4, 256), 1),
    ((32, 256), 1),
]
PRELUS = [(64, 4), (64, 112), (64, 112, 50)]
ROPES = [(4, 512, 6, 64), (4, 64, 6, 64), (4, 512, 6, 512), (32, 512, 3, 768)]
SOFTMAXES = [(100, 3, 32, 32), (16, 32, 8, 8)]
ACTIVATIONS = [(128, 128, 16, 16), (16, 32, 8, 8), (2, 16, 5, 4), (2, 2, 2, 2), (1, 16, 8, 8)]


@pytest.fixture(params=FLOAT_TYPES, ids=lambda dtype: str(dtype).removeprefix("torch."))
def draw(request):
    yield Draw(request.param)
    torch.cuda.empty_cache()


def sized(shape, kept_from=None):
    """Whole on a card. For the emulator the dimensions before `kept_from` shrink, the longest first."""
    dims = list(shape)
    shrinkable = range(len(dims[:kept_from]))
    while not ON_CARD and math.prod(dims) > _EMULATED_ELEMENTS:
        longest = max(shrinkable, key=dims.__getitem__)
        dims[longest] //= 2
    return tuple(dims)


def assert_matches_pytorch(name, draw, tensors, upstream_mean=0, **options):
    op, dtype = catalogue_op(name), draw.dtype
    # The reference must see what the kernel sees: a `float` param is rounded to fp32.
    options = {key: torch.tensor(v).item() if isinstance(v, float) else v for key, v in options.items()}
    exact = {
        key: t.double().detach().requires_grad_() if t.is_floating_point() else t
        for key, t in tensors.items()
    }
    outputs, saved = getattr(pytorch_ops, name)(**exact, **options)
    conditioning = max(1.0, saved["rstd"].max().item()) if "rstd" in saved else 1.0

    results = op.named(op.forward(**tensors, **options))
    for key, want in (outputs | saved).items():
        if want.is_floating_point():
            assert_close(results[key], want, key, conditioning)
        else:
            assert torch.equal(results[key].long(), want), key
    assert all(results[key].dtype == dtype for key in outputs)

    upstream = {f"d{key}": upstream_mean + draw.normal(*output.shape) for key, output in outputs.items()}
    torch.autograd.backward(list(outputs.values()), [gradient.double() for gradient in upstream.values()])
    modes = {key: value for key, value in options.items() if isinstance(value, str)}
    variant = next(v for v in catalogue_spec(name).variants if modes.items() <= set(v.choices))
    read = {
        key: value for key, value in (tensors | results).items() if key in variant.reads or key in tensors
    }
    gradients = op.named(op.call("backward", read | upstream | options))
    stored_as = dtype if outputs.keys() & variant.reads else None
    for key in tensors.keys() & variant.wrt:
        assert_close(gradients[f"d{key}"], exact[key].grad, f"d{key}", conditioning, stored_as)


def test_every_op_has_a_reference():
    """Those without gradients are in test_quantisers.py and test_optimizers.py, and the others in c_api/."""
    through_c = {"batch_norm", "dropout", "getitem", "kthvalue", "lrn", "multi_margin_loss", "op_tensor"}
    through_c |= {"pooling", "reduce", "transform_tensor"}
    lacking = {path.stem for path in catalogue_paths() if not hasattr(pytorch_ops, path.stem)}
    assert lacking == WITHOUT_GRADIENTS.keys() | through_c


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(("shape", "dim"), NORMS, ids=str)
@pytest.mark.parametrize("name", ["layer_norm", "add_layer_norm", "t5_layer_norm"])
def test_miopen_norms(name, shape, dim, affine, draw):
    shape, options = sized(shape, dim), {"epsilon": 1e-5, "normalized_dim": dim}
    if name == "t5_layer_norm":
        dim = -1
        del options["normalized_dim"]
    tensors = {"x": draw.hundredths(*shape)}
    if name == "add_layer_norm":
        tensors["x2"] = draw.hundredths(*shape)
    if affine:
        sides = ["weight"] if name == "t5_layer_norm" else ["weight", "bias"]
        tensors |= {side: draw.hundredths(*shape[dim:]) for side in sides}
    assert_matches_pytorch(name, draw, tensors, **options)


@pytest.mark.parametrize("dim", [0, 1, 2, 3, -1])
def test_layer_norm_of_channels_last_from_any_dimension(dim, draw):
    x = draw.normal(3, 8, 5, 6).contiguous(memory_format=torch.channels_last)
    tensors = {"x": x, "weight": draw.normal(*x.shape[dim:]), "bias": draw.normal(*x.shape[dim:])}
    assert_matches_pytorch("layer_norm", draw, tensors, epsilon=0.25, normalized_dim=dim)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("shape", PRELUS, ids=str)
def test_prelu(shape, shared, transposed, draw):
    shape = sized(shape, 1)
    x = draw.normal(*shape[::-1]).transpose(0, -1) if transposed else draw.normal(*shape)
    weight = draw.normal(1 if shared else shape[1], 2 if transposed else 1)[:, 0]
    # A shared slope's gradient is one sum, and a tolerance relative to it needs terms that do not cancel.
    x /= 16  # or that sum would overflow fp16 at the full shapes
    assert_matches_pytorch("prelu", draw, {"x": x, "weight": weight}, upstream_mean=1)


@pytest.mark.parametrize("shape", ROPES, ids=str)
@pytest.mark.parametrize("name", ["rope", "rope_half"])
def test_rope_with_unrelated_table_entries(name, shape, draw):
    shape = sized(shape, -1)
    tables = {"cos": draw.hundredths(*shape[1:]), "sin": draw.hundredths(*shape[1:])}
    assert_matches_pytorch(name, draw, {"x": draw.hundredths(*shape), **tables})


@pytest.mark.parametrize("name", ["rope", "rope_half"])
def test_rope_with_tables_shared_by_the_heads(name, draw):
    tables = {"cos": draw.normal(9, 1, 32), "sin": draw.normal(9, 1, 32)}
    assert_matches_pytorch(name, draw, {"x": draw.normal(2, 9, 5, 32), **tables})


@pytest.mark.parametrize("mode", ["instance", "channel"])
@pytest.mark.parametrize("algorithm", ["fast", "accurate", "log"])
@pytest.mark.parametrize("shape", SOFTMAXES, ids=str)
def test_softmax(shape, algorithm, mode, draw):
    assert_matches_pytorch(
        "softmax", draw, {"x": draw.normal(*sized(shape, 1))}, algorithm=algorithm, mode=mode
    )


@pytest.mark.parametrize(
    ("shape", "dim"), [((2, 21, 9, 16), 1), ((2, 9, 16, 21), -1), ((3, 4099), 1), ((7, 5), 0)]
)
def test_log_softmax(shape, dim, draw):
    assert_matches_pytorch("log_softmax", draw, {"x": draw.normal(*shape)}, dim=dim)


@pytest.mark.parametrize("mode", pytorch_ops.ACTIVATIONS)
def test_activation(mode, draw):
    for shape in ACTIVATIONS:
        x = 2 * draw.hundredths(*sized(shape))
        assert_matches_pytorch("activation", draw, {"x": x}, mode=mode, alpha=0.95, beta=2.3, gamma=3.4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("threshold", {"threshold": 0.25, "value": -3.0}),
        ("leaky_relu", {"negative_slope": -0.2}),
        ("elu", {"alpha": 1.7, "scale": 0.6}),
        ("rrelu", {"lower": 0.1, "upper": 0.4, "phase": "eval"}),
        ("gelu", {"approximate": "none"}),
        ("gelu", {"approximate": "tanh"}),
        ("silu", {}),
    ],
)
def test_pointwise(name, options, draw):
    assert_matches_pytorch(name, draw, {"x": 3 * draw.normal(*sized((129, 33, 65)))}, **options)


def test_swiglu(draw):
    shape = sized((512, 1376), -1)
    assert_matches_pytorch("swiglu", draw, {"gate": 3 * draw.normal(*shape), "up": draw.normal(*shape)})


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_glu(dim, draw):
    assert_matches_pytorch("glu", draw, {"x": 2 * draw.normal(6, 10, 48)}, dim=dim)


@pytest.mark.parametrize("shape", [(300, 768), (2, 5, 4099)], ids=str)
def test_add_rms_norm(shape, draw):
    shape = sized(shape, -1)
    tensors = {"x": draw.normal(*shape), "residual": draw.normal(*shape), "weight": draw.normal(shape[-1])}
    assert_matches_pytorch("add_rms_norm", draw, tensors, epsilon=0.01)


@pytest.mark.parametrize(
    ("shape", "groups"), [((3, 12, 7, 7), 4), ((2, 32, 8, 8), 32), ((5, 6, 24), 1)], ids=str
)
def test_group_norm(shape, groups, draw):
    tensors = {"x": draw.normal(*shape), "weight": draw.normal(shape[1]), "bias": draw.normal(shape[1])}
    assert_matches_pytorch("group_norm", draw, tensors, num_groups=groups, epsilon=0.01)


@pytest.mark.parametrize("ignore_index", [-100, 2])
@pytest.mark.parametrize("shape", [(4, 9, 10), (64, 1000), (3, 3001)], ids=str)
def test_cross_entropy(shape, ignore_index, draw):
    shape = sized(shape, -1)
    target = draw.integers(0, shape[-1], *shape[:-1])
    target.view(-1)[1::3] = ignore_index
    tensors = {"logits": 2 * draw.normal(*shape), "target": target}
    assert_matches_pytorch("cross_entropy", draw, tensors, ignore_index=ignore_index)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_soft_margin_loss(reduction, draw):
    shape = sized((64, 33, 17))
    tensors = {"x": 2 * draw.normal(*shape), "target": draw.normal(*shape).sign()}
    assert_matches_pytorch("soft_margin_loss", draw, tensors, reduction=reduction)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"top": 3, "left": 5, "height": 9, "width": 17, "correction": 1},
        {"top": -2, "left": 24, "height": 7, "width": 100},
    ],
    ids=["whole", "inside", "overhanging"],
)
def test_mean_variance(options, channels_last, draw):
    x = 1 + draw.normal(2, 4, 19, 40)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    assert_matches_pytorch("mean_variance", draw, {"x": x}, **options)


def test_embedding_with_repeated_ids(draw):
    tensors = {"ids": draw.integers(0, 20, 4, 37), "weight": draw.normal(50, 72)}
    assert_matches_pytorch("embedding", draw, tensors)


def tables(draw, pairs, *tokens):
    cos, sin = draw.normal(2, 30, pairs)
    return {"cos": cos, "sin": sin, "positions": draw.integers(0, 30, *tokens)}


def test_qk_norm_rope_on_a_slice_of_a_packed_projection(draw):
    qk, weights = (
        draw.normal(2, 9, 8, 64)[:, :, :6],
        {"q_weight": draw.normal(64), "k_weight": draw.normal(64)},
    )
    assert_matches_pytorch("qk_norm_rope", draw, {"qk": qk, **weights, **tables(draw, 32, 2, 9)}, q_heads=4)


@pytest.mark.parametrize("pairs", [5, 16, 40])
def test_partial_rope(pairs, draw):
    assert_matches_pytorch("partial_rope", draw, {"x": draw.normal(2, 9, 3, 80), **tables(draw, pairs, 2, 9)})


@pytest.mark.parametrize(("length", "taps"), [(133, 4), (2, 4), (64, 1)])
def test_causal_conv_silu(length, taps, draw):
    x = draw.normal(3, length, 10).transpose(1, 2)
    tensors = {"x": x, "weight": draw.normal(10, taps), "bias": draw.normal(10)}
    assert_matches_pytorch("causal_conv_silu", draw, tensors, upstream_mean=1)


@pytest.mark.parametrize(("shape", "dim"), [((2, 150, 24), 1), ((3, 2, 1100), -1)], ids=str)
def test_linear_recurrence(shape, dim, draw):
    tensors = {"gate": draw.normal(*shape).sigmoid(), "x": draw.normal(*shape)}
    assert_matches_pytorch("linear_recurrence", draw, tensors, dim=dim)


@pytest.mark.parametrize("normalise", ["all", "chosen"])
@pytest.mark.parametrize(("experts", "k"), [(8, 2), (256, 8), (5, 5)])
def test_topk_router(experts, k, normalise, draw):
    assert_matches_pytorch(
        "topk_router", draw, {"logits": draw.normal(33, experts)}, k=k, normalise=normalise
    )
