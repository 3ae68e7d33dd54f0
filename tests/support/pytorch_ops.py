"""Each op of the catalogue, written out in PyTorch from its vendor's description and not from its spec.

A function returns the outputs, then the saved tensors. Autograd gives the gradients.
"""

import torch
from torch.nn import functional


def layer_norm(x, weight=None, bias=None, epsilon=1e-5, normalized_dim=-1):
    rows = x.flatten(normalized_dim) if normalized_dim < x.ndim else x.unsqueeze(-1)
    y = functional.layer_norm(rows, rows.shape[-1:], eps=epsilon).reshape(x.shape)
    y = y if weight is None else y * weight
    y = y if bias is None else y + bias
    return {"y": y}, {"mean": rows.mean(-1), "rstd": (rows.var(-1, correction=0) + epsilon).rsqrt()}


def add_layer_norm(x, x2, **rest):
    return layer_norm(x + x2, **rest)


def t5_layer_norm(x, weight=None, epsilon=1e-5):
    y = functional.rms_norm(x, x.shape[-1:], weight, epsilon)
    return {"y": y}, {"rstd": (x.square().mean(-1) + epsilon).rsqrt()}


def add_rms_norm(x, residual, **rest):
    h = x + residual
    outputs, saved = t5_layer_norm(h, **rest)
    return {**outputs, "h": h}, saved


def group_norm(x, num_groups, weight=None, bias=None, epsilon=1e-5):
    groups = x.reshape(len(x), num_groups, -1)
    saved = {"mean": groups.mean(-1), "rstd": (groups.var(-1, correction=0) + epsilon).rsqrt()}
    return {"y": functional.group_norm(x, num_groups, weight, bias, epsilon)}, saved


def softmax(x, algorithm="accurate", mode="channel"):
    rows = x.flatten(1) if mode == "instance" else x
    return {"y": (rows.log_softmax(1) if algorithm == "log" else rows.softmax(1)).reshape(x.shape)}, {}


def log_softmax(x, dim=1):
    return {"y": x.log_softmax(dim)}, {}


def cross_entropy(logits, target, ignore_index=-100):
    rows = logits.flatten(0, -2)
    loss = functional.cross_entropy(rows, target.flatten(), ignore_index=ignore_index, reduction="none")
    return {"loss": loss.reshape(target.shape)}, {"lse": logits.logsumexp(-1)}


def soft_margin_loss(x, target, reduction):
    return {"loss": functional.soft_margin_loss(x, target.detach(), reduction=reduction)}, {}


def prelu(x, weight):
    return {"y": functional.prelu(x, weight)}, {}


def rope(x, cos, sin):
    turned = torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    return {"y": x * cos + turned * sin}, {}


def rope_half(x, cos, sin):
    first, second = x.chunk(2, -1)
    return {"y": x * cos + torch.cat([-second, first], -1) * sin}, {}


def threshold(x, threshold, value):
    return {"y": functional.threshold(x, threshold, value)}, {}


def leaky_relu(x, negative_slope=0.01):
    return {"y": functional.leaky_relu(x, negative_slope)}, {}


def elu(x, alpha=1.0, scale=1.0):
    return {"y": scale * functional.elu(x, alpha)}, {}


def rrelu(x, lower, upper, phase):
    assert phase == "eval", "PyTorch draws other noise"
    return {"y": functional.rrelu(x, lower, upper, training=False)}, {}


def gelu(x, approximate="none"):
    return {"y": functional.gelu(x, approximate=approximate)}, {}


def silu(x):
    return {"y": functional.silu(x)}, {}


def swiglu(gate, up):
    return {"y": functional.silu(gate) * up}, {}


def glu(x, dim=-1):
    return {"y": functional.glu(x, dim)}, {}


def mean_variance(x, top=0, left=0, height=2**31 - 1, width=2**31 - 1, correction=0):
    window = x[..., max(top, 0) : top + height, max(left, 0) : left + width]
    variance, mean = torch.var_mean(window, (-2, -1), correction=correction)
    return {"mean": mean, "variance": variance}, {}


def llama_rms_norm(x, weight, epsilon=1e-6):
    """Without its rounding, which test_quantisers.py checks."""
    return t5_layer_norm(x, weight, epsilon)


def embedding(ids, weight):
    return {"y": functional.embedding(ids, weight)}, {}


def _turned(x, cos, sin, positions):
    tables = (table[positions].unsqueeze(-2).tile(2) for table in (cos, sin))
    return rope_half(x, *tables)[0]["y"]


def qk_norm_rope(qk, q_weight, k_weight, cos, sin, positions, q_heads, epsilon=1e-6):
    parts = zip(qk.tensor_split([q_heads], -2), (q_weight, k_weight), strict=True)
    normed = torch.cat([functional.rms_norm(x, x.shape[-1:], weight, epsilon) for x, weight in parts], -2)
    return {"y": _turned(normed, cos, sin, positions)}, t5_layer_norm(qk, None, epsilon)[1]


def partial_rope(x, cos, sin, positions):
    turning, still = x.tensor_split([2 * cos.shape[1]], -1)
    return {"y": torch.cat([_turned(turning, cos, sin, positions), still], -1)}, {}


def causal_conv_silu(x, weight, bias=None):
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return {"y": functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=len(weight)))}, {}


def linear_recurrence(gate, x, dim=1):
    states = [0]
    for factor, addend in zip(gate.unbind(dim), x.unbind(dim), strict=True):
        states.append(factor * states[-1] + addend)
    return {"h": torch.stack(states[1:], dim)}, {}


def topk_router(logits, k, normalise="all"):
    experts = logits.argsort(dim=-1, descending=True, stable=True)[..., :k]
    weights = logits.softmax(-1).gather(-1, experts)
    weights = weights if normalise == "all" else weights / weights.sum(-1, keepdim=True)
    return {"weights": weights}, {"experts": experts}


def cat(x, dim=0):
    return {"y": torch.cat([x], dim)}, {}


def _power(x, alpha, beta, gamma):
    base = alpha + beta * x
    return torch.where(base > 0, base.clamp(min=1e-30) ** gamma, 0)


def _clamp(x, low, high):
    """MIOpen passes the gradient at the upper end, and not at the lower."""
    return torch.where((low < x) & (x <= high), x, x.detach().clamp(low, high))


ACTIVATIONS = {
    "pasthru": lambda x, alpha, beta, gamma: x.clone(),
    "logistic": lambda x, alpha, beta, gamma: x.sigmoid(),
    "tanh": lambda x, alpha, beta, gamma: beta * (alpha * x).tanh(),
    "relu": lambda x, alpha, beta, gamma: x.relu(),
    "softrelu": lambda x, alpha, beta, gamma: -functional.logsigmoid(-x),
    "abs": lambda x, alpha, beta, gamma: torch.where(x > 0, x, -x),
    "power": _power,
    "clippedrelu": lambda x, alpha, beta, gamma: _clamp(x, 0, alpha),
    "leakyrelu": lambda x, alpha, beta, gamma: functional.leaky_relu(x, alpha),
    "elu": lambda x, alpha, beta, gamma: functional.elu(x, alpha),
    "clamp": lambda x, alpha, beta, gamma: _clamp(x, alpha, beta),
}


def activation(x, mode, alpha, beta, gamma):
    return {"y": ACTIVATIONS[mode](x, alpha, beta, gamma)}, {}
