"""A small call of each op of the catalogue, for tests of `opsmith.torch`."""

import torch

from support.tensors import Draw

_NORM = {"x": (3, 8), "weight": (8,)}
_ROPE = {"x": (2, 3, 4), "cos": (3, 4), "sin": (3, 4)}
_TABLES = {"cos": (5, 2), "sin": (5, 2), "positions": (3,)}

# A tuple is a tensor's shape.
CALLS = {
    "activation": {"x": (3, 4), "alpha": 0.7, "beta": 1.3, "gamma": 2.0, "mode": "tanh"},
    "add_layer_norm": {**_NORM, "x2": (3, 8), "bias": (8,)},
    "add_rms_norm": {**_NORM, "residual": (3, 8)},
    "batch_norm": {"x": (3, 4, 2), "weight": (4,), "bias": (4,)},
    "cat": {"x": (3, 4)},
    "causal_conv_silu": {"x": (2, 3, 5), "weight": (3, 2), "bias": (3,)},
    "cross_entropy": {"logits": (3, 5), "target": (3,)},
    "dropout": {"x": (3, 4), "seed": 3},
    "elu": {"x": (3, 4), "alpha": 0.5, "scale": 2.0},
    "embedding": {"ids": (2, 3), "weight": (5, 4)},
    "gelu": {"x": (3, 4), "approximate": "tanh"},
    "getitem": {"x": (2, 5, 3), "index0": (4,), "dim": 1},
    "glu": {"x": (2, 4, 3), "dim": 1},
    "group_norm": {"x": (2, 4, 3), "weight": (4,), "bias": (4,), "num_groups": 2},
    "kthvalue": {"x": (3, 5), "k": 2},
    "layer_norm": {**_NORM, "bias": (8,)},
    "leaky_relu": {"x": (3, 4), "negative_slope": 0.2},
    "linear_recurrence": {"gate": (2, 5, 3), "x": (2, 5, 3)},
    "llama_rms_norm": _NORM,
    "log_softmax": {"x": (2, 4, 3)},
    "lrn": {"x": (2, 4, 2, 2), "size": 3, "alpha": 0.5},
    "mean_variance": {"x": (2, 2, 3, 3), "top": 1, "width": 2, "correction": 1},
    "multi_margin_loss": {"x": (3, 5), "target": (3,)},
    "op_tensor": {"a": (3, 4), "b": (4,), "operation": "mul"},
    "partial_rope": {"x": (3, 2, 6), **_TABLES},
    "pooling": {"x": (2, 2, 5, 4), "window_h": 3, "pad_h": 1},
    "prelu": {"x": (2, 4, 3), "weight": (4,)},
    "qk_norm_rope": {"qk": (3, 3, 4), "q_weight": (4,), "k_weight": (4,), **_TABLES, "q_heads": 2},
    "reduce": {"x": (3, 4), "operation": "norm2"},
    "rope": _ROPE,
    "rope_half": _ROPE,
    "rrelu": {"x": (3, 4), "lower": 0.1, "upper": 0.3, "seed": 5},
    "silu": {"x": (3, 4)},
    "soft_margin_loss": {"x": (3, 4), "target": (3, 4), "reduction": "mean"},
    "softmax": {"x": (2, 4, 3), "mode": "instance"},
    "swiglu": {"gate": (3, 4), "up": (3, 4)},
    "t5_layer_norm": _NORM,
    "threshold": {"x": (3, 4), "threshold": 0.1, "value": -2.0},
    "topk_router": {"logits": (3, 5), "k": 2},
    "transform_tensor": {"x": (3, 4), "alpha": 1.5},
}
_STEP = {"exp_avg": (3, 4), "exp_avg_sq": (3, 4)}
WITHOUT_GRADIENTS = {
    "adamw": {"parameter": (3, 4), "gradient": (3, 4), **_STEP, "step": ()},
    "add_rms_norm_fp8": {**_NORM, "residual": (3, 8)},
    "fused_adam": {"param": (3, 4), "grad": (3, 4), **_STEP},
    "quantise_int8": {"x": (3, 8)},
    "quantise_mxfp4": {"x": (3, 32)},
    "quantise_mxfp8": {"x": (3, 64)},
    "swiglu_fp8": {"gate": (3, 8), "up": (3, 8), "group_size": 4},
    "transformers_adamw": {"param": (3, 4), "grad": (3, 4), **_STEP},
}


def arguments_of(name, dtype=torch.float64):
    """The tensors that have gradients require them."""
    draw = Draw(dtype)
    arguments = dict(CALLS[name])
    for key, shape in arguments.items():
        if key in ("ids", "positions", "index0") or (key == "target" and name != "soft_margin_loss"):
            arguments[key] = draw.integers(0, 5, *shape)
        elif isinstance(shape, tuple):
            arguments[key] = draw.normal(*shape).requires_grad_(key not in ("cos", "sin", "target"))
    return arguments


def outputs_and_gradients(function, arguments):
    """Each output's upstream gradient is uneven, and the same whatever the function."""
    outputs = function(**arguments)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    outputs = [output for output in outputs if output.is_floating_point() and output.numel()]
    draw = Draw(torch.float32, seed=1)
    upstream = [draw.hundredths(*output.shape).to(output.dtype) for output in outputs]
    inputs = [value for value in arguments.values() if getattr(value, "requires_grad", False)]
    return [*outputs, *torch.autograd.grad(outputs, inputs, upstream)]
