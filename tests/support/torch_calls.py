"""A small call of each op of the catalogue, for tests of `opsmith.torch`."""

import torch

from support.tensors import Draw

_NORM = {"x": (3, 8), "weight": (8,)}
_ROPE = {"x": (2, 3, 4), "cos": (3, 4), "sin": (3, 4)}

# A tuple is a tensor's shape.
CALLS = {
    "activation": {"x": (3, 4), "alpha": 0.7, "beta": 1.3, "gamma": 2.0, "mode": "tanh"},
    "add_layer_norm": {**_NORM, "x2": (3, 8), "bias": (8,)},
    "add_rms_norm": {**_NORM, "residual": (3, 8)},
    "cross_entropy": {"logits": (3, 5), "target": (3,)},
    "elu": {"x": (3, 4), "alpha": 0.5, "scale": 2.0},
    "gelu": {"x": (3, 4), "approximate": "tanh"},
    "glu": {"x": (2, 4, 3), "dim": 1},
    "group_norm": {"x": (2, 4, 3), "weight": (4,), "bias": (4,), "num_groups": 2},
    "layer_norm": {**_NORM, "bias": (8,)},
    "leaky_relu": {"x": (3, 4), "negative_slope": 0.2},
    "log_softmax": {"x": (2, 4, 3)},
    "mean_variance": {"x": (2, 2, 3, 3), "top": 1, "width": 2, "correction": 1},
    "prelu": {"x": (2, 4, 3), "weight": (4,)},
    "rope": _ROPE,
    "rope_half": _ROPE,
    "rrelu": {"x": (3, 4), "lower": 0.1, "upper": 0.3, "seed": 5},
    "silu": {"x": (3, 4)},
    "soft_margin_loss": {"x": (3, 4), "target": (3, 4), "reduction": "mean"},
    "softmax": {"x": (2, 4, 3), "mode": "instance"},
    "swiglu": {"gate": (3, 4), "up": (3, 4)},
    "t5_layer_norm": _NORM,
    "threshold": {"x": (3, 4), "threshold": 0.1, "value": -2.0},
}


def arguments_of(name, dtype=torch.float64):
    """The tensors that have gradients require them."""
    draw = Draw(dtype)
    arguments = dict(CALLS[name])
    for key, shape in arguments.items():
        if (name, key) == ("cross_entropy", "target"):
            arguments[key] = draw.integers(0, 5, *shape)
        elif isinstance(shape, tuple):
            arguments[key] = draw.normal(*shape).requires_grad_(key not in ("cos", "sin", "target"))
    return arguments


def outputs_and_gradients(function, arguments):
    """Each output's upstream gradient is uneven, and the same whatever the function."""
    outputs = function(**arguments)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    draw = Draw(torch.float32, seed=1)
    upstream = [draw.hundredths(*output.shape).to(output.dtype) for output in outputs]
    inputs = [value for value in arguments.values() if getattr(value, "requires_grad", False)]
    return [*outputs, *torch.autograd.grad(outputs, inputs, upstream)]
