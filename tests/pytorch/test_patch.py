"""`patch` on Hugging Face's own models, against unpatched copies."""

import copy
import io
import warnings

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from opsmith.torch import patch
from support.tensors import DEVICE, Draw

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": 101}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
ALL_PARTS = {"apply_rotary_pos_emb": 2, "loss": 1}
# The options of a family's config, and what is replaced.
FAMILIES = {
    "llama": ({}, {"LlamaRMSNorm": 5, "LlamaMLP": 2, **ALL_PARTS}),
    "qwen3": ({}, {"Qwen3RMSNorm": 9, "Qwen3MLP": 2, **ALL_PARTS}),
    "gemma2": ({"final_logit_softcapping": 1.5}, {"Gemma2RMSNorm": 9, "Gemma2MLP": 2, **ALL_PARTS}),
    "phi3": ({"partial_rotary_factor": 0.5}, {"Phi3RMSNorm": 5, "Phi3MLP": 2, **ALL_PARTS}),
    "cohere": ({"use_qk_norm": True}, {"CohereLayerNorm": 7, "CohereMLP": 2, **ALL_PARTS}),
    "granite": ({"logits_scaling": 4.0}, {"GraniteRMSNorm": 5, "GraniteMLP": 2, **ALL_PARTS}),
    "olmo": ({}, {"OlmoLayerNorm": 5, "OlmoMLP": 2, **ALL_PARTS}),
    "gpt_neox": ({}, {"LayerNorm": 5, **ALL_PARTS}),
}
TOKENS = Draw().integers(1, 101, 3, 7)
LABELS = TOKENS.masked_fill(TOKENS % 5 == 0, -100)


def tiny(family, dtype=torch.float32):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES, **HEADS, **FAMILIES[family][0])
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model.to(DEVICE, dtype)


def patched_copy(model):
    ours = copy.deepcopy(model)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "opsmith")
        return ours, patch(ours)


def step(model, **options):
    model.zero_grad()
    loss = model(**{"input_ids": TOKENS, "labels": LABELS} | options).loss
    (loss * 3).backward()
    return [loss, *(weight.grad for weight in model.parameters())]


def assert_alike(ours, theirs, tolerance=1e-4):
    for own, other in zip(ours, theirs, strict=True):
        assert own.dtype == other.dtype
        assert (own - other).float().norm() <= tolerance * other.float().norm() + 1e-6


class OurCalls(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += operator.namespace == "opsmith"
        return operator(*args, **kwargs or {})


def kernel_calls(model):
    with OurCalls() as calls, torch.no_grad():
        model(input_ids=TOKENS, labels=LABELS)
    return calls.count


@pytest.fixture(scope="module")
def llamas():
    theirs = tiny("llama")
    return patched_copy(theirs)[0], theirs


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * (name != "llama")) for name in FAMILIES]
)
def test_a_family_trains_and_generates_as_before(family):
    theirs = tiny(family)
    ours, counts = patched_copy(theirs)
    assert counts == FAMILIES[family][1]
    assert (kernel_calls(ours), kernel_calls(theirs)) == (sum(counts.values()), 0)
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    assert_alike(step(ours), step(theirs))
    texts = [model.eval().generate(TOKENS, max_new_tokens=4, do_sample=False) for model in (ours, theirs)]
    assert torch.equal(*texts)


def test_only_a_training_step_drops_the_logits(llamas):
    ours, theirs = llamas
    assert ours(input_ids=TOKENS, labels=LABELS).logits is None
    assert ours(input_ids=TOKENS, labels=LABELS, return_dict=False)[1] is None
    assert_alike([ours(TOKENS).logits], [theirs(TOKENS).logits])
    evaluated = copy.deepcopy(ours).eval()(input_ids=TOKENS, labels=LABELS)
    assert_alike([evaluated.logits], [theirs(TOKENS).logits])


@pytest.mark.parametrize("options", [{"num_items_in_batch": 40}, {"shift_labels": LABELS}], ids=list)
def test_the_trainers_options(llamas, options):
    assert_alike(*(step(model, **options) for model in llamas))


def test_gradient_checkpointing(llamas):
    ours = copy.deepcopy(llamas[0])
    ours.gradient_checkpointing_enable()
    assert_alike(step(ours, use_cache=False), step(llamas[1]))


@pytest.mark.slow
def test_it_compiles_whole(llamas):
    compiled = torch.compile(llamas[0], fullgraph=True, backend="aot_eager")
    assert_alike(step(compiled, use_cache=False), step(llamas[1]))


def test_a_pickle_is_patched_and_reads_its_own_weights(llamas):
    torch.save(llamas, file := io.BytesIO())
    models = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for model in models:
        model.model.norm.weight.data *= 2
        model.model.layers[0].mlp.up_proj = nn.Sequential(model.model.layers[0].mlp.up_proj, nn.Tanh())
    assert kernel_calls(models[0]) == kernel_calls(llamas[0])
    assert_alike(*map(step, models))


def test_a_hook_on_the_head_still_runs(llamas):
    models = copy.deepcopy(llamas)
    for model in models:
        model.lm_head.register_forward_hook(lambda module, args, logits: logits.roll(1, -1))
    assert_alike(*map(step, models))


def test_patching_again_changes_nothing(llamas):
    with pytest.warns(UserWarning, match="replaced nothing in this LlamaForCausalLM"):
        assert patch(llamas[0]) == {}


def test_logits_that_are_bent_otherwise_keep_their_loss():
    class Bent(transformers.LlamaForCausalLM):
        def forward(self, labels=None, **kwargs):
            output = super().forward(**kwargs)
            loss = None if labels is None else self.loss_function(output.logits.clamp(-9, 9), labels, 101)
            return type(output)(loss=loss, logits=output.logits)

    model = Bent(tiny("llama").config).to(DEVICE)
    with pytest.warns(UserWarning, match="left 1 loss as it is: the model does more to its logits"):
        assert "loss" not in patch(model)


def test_what_differs_or_cannot_be_traced_is_left_and_reported():
    class MoodyNorm(nn.Module):
        def forward(self, x):
            return x * (2 if type(x) is torch.Tensor else 3)

    class MixingNorm(nn.Module):
        def forward(self, x):
            return x @ x.mT

    model = nn.Sequential(MoodyNorm(), MixingNorm(), nn.Linear(4, 4))
    with pytest.warns(UserWarning) as caught:
        assert patch(model) == {}
    texts = "\n".join(str(warning.message) for warning in caught)
    assert "left 1 MoodyNorm as it is: our values differ" in texts
    assert "left 1 MixingNorm" in texts and "x @ x.mT" in texts and "replaced nothing" in texts
    assert not any("forward" in vars(module) for module in model)


@pytest.mark.slow
def test_a_model_of_ones_own():
    class Feed(nn.Module):
        def __init__(self):
            super().__init__()
            self.wi, self.drop, self.wo = nn.Linear(8, 24), nn.Dropout(0.5), nn.Linear(12, 8)

        def forward(self, x):
            value, gate = self.wi(x).chunk(2, -1)
            return self.wo(self.drop(value * torch.relu(gate) ** 2)) + x

    theirs = nn.Sequential(nn.LayerNorm(8), Feed()).to(DEVICE)
    ours, counts = patched_copy(theirs)
    assert counts == {"LayerNorm": 1, "Feed": 1} and ours[1].drop.training
    x = Draw().normal(6, 8)
    assert_alike(*([torch.manual_seed(0) and model(x)] for model in (ours, theirs)))


@pytest.mark.slow
@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16_is_as_near_to_float32_as_before(autocast):
    theirs = tiny("llama", torch.float32 if autocast else torch.bfloat16)
    exact = torch.cat([t.flatten() for t in step(copy.deepcopy(theirs).float())])
    errors = []
    for model in (patched_copy(theirs)[0], theirs):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
            errors.append((torch.cat([t.flatten().float() for t in step(model)]) - exact).norm())
    assert errors[0] <= 1.5 * errors[1]


@pytest.mark.slow
def test_a_pretrained_model():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    theirs = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(DEVICE).train()
    ours, counts = patched_copy(theirs)
    assert counts == {"LlamaRMSNorm": 61, "LlamaMLP": 30, "apply_rotary_pos_emb": 30, "loss": 1}
    tokens = transformers.AutoTokenizer.from_pretrained(name)("The capital of France is", return_tensors="pt")
    ids = tokens.input_ids.to(DEVICE)
    # Through thirty layers, the worst gradient of either is 3e-4 to 1e-3 from that of float64.
    assert_alike(*(step(model, input_ids=ids, labels=ids) for model in (ours, theirs)), tolerance=4e-3)
    assert torch.equal(
        *(model.eval().generate(ids, max_new_tokens=5, do_sample=False) for model in (ours, theirs))
    )
