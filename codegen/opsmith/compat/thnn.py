"""THNN's activation functions, with its names and its order of arguments.

Each writes into the destination that it is given, and returns it. A destination of None is allocated. One of
another shape is resized, as in THNN, if it is a PyTorch tensor or an empty NumPy array.
"""

import threading
import warnings

import numpy as np

from opsmith import ops
from opsmith.errors import CallError
from opsmith.run import Array

__all__ = [
    "Generator",
    "eLU_updateGradInput",
    "eLU_updateOutput",
    "leakyReLU_updateGradInput",
    "leakyReLU_updateOutput",
    "pReLU_accGradParameters",
    "pReLU_updateGradInput",
    "pReLU_updateOutput",
    "rReLU_updateGradInput",
    "rReLU_updateOutput",
    "threshold_updateGradInput",
    "threshold_updateOutput",
]

# THNN's RReLU backward ignores the noise where the slopes span no more than this.
_NARROWEST_RANGE = 1e-6


class Generator:
    """The state of RReLU's random slopes. Each call in training uses `offset` and then adds 1 to it."""

    def __init__(self, seed: int = 0, offset: int = 0) -> None:
        self.seed = seed
        self.offset = offset

    def __repr__(self) -> str:
        return f"Generator(seed={self.seed}, offset={self.offset})"


_DEFAULT_GENERATOR = Generator()
_DRAWING = threading.Lock()


def _draw(generator: Generator) -> tuple[int, int]:
    """The seed and the next offset, as the signed integers with the same 64 bits."""
    with _DRAWING:
        words = generator.seed, generator.offset
        generator.offset += 1
    seed, offset = (word - (1 << 64) if 1 << 63 <= word < 1 << 64 else word for word in words)
    return seed, offset


def _resized(destination: Array, like: Array) -> Array:
    if hasattr(destination, "resize_") and destination.shape != like.shape:
        destination.resize_(like.shape)
    elif isinstance(destination, np.ndarray) and destination.size == 0 and destination.flags.owndata:
        destination.resize(like.shape, refcheck=False)
    return destination


def _target(source: Array, destination: Array | None, inplace: bool) -> Array | None:
    """Where the kernel writes."""
    if not inplace:
        return _resized(destination, source)
    if isinstance(destination, np.ndarray) and _resized(destination, source).shape != source.shape:
        raise CallError(f"the destination has shape {destination.shape} but must have shape {source.shape}")
    return source


def _shared(result: Array, destination: Array | None) -> Array:
    """After a call in place THNN points the destination at the result. A NumPy array gets a copy instead."""
    if destination is not None and destination is not result:
        if hasattr(destination, "set_"):
            destination.set_(result)
        elif isinstance(destination, np.ndarray):
            destination[...] = result
    return result


def _warn_if_gradient_is_lost(lost: bool, condition: str) -> None:
    if lost:
        message = f"in place with {condition}, the backward cannot tell the branches apart from the output"
        warnings.warn(f"{message}; give it a copy of the input", RuntimeWarning, stacklevel=3)


def threshold_updateOutput(
    input: Array, output: Array | None, threshold: float, val: float, inplace: bool = False
) -> Array:
    """output = input where input > threshold, else val."""
    _warn_if_gradient_is_lost(inplace and val > threshold, "val > threshold")
    out = _target(input, output, inplace)
    return _shared(ops.threshold.forward(input, threshold=threshold, value=val, out=out).y, output)


def threshold_updateGradInput(
    input: Array,
    gradOutput: Array,
    gradInput: Array | None,
    threshold: float,
    val: float,
    inplace: bool = False,
) -> Array:
    """gradInput = gradOutput where input > threshold, else 0."""
    out = _target(gradOutput, gradInput, inplace)
    gradients = ops.threshold.backward(gradOutput, x=input, threshold=threshold, value=val, out=out)
    return _shared(gradients.dx, gradInput)


def _channel_dim(input: Array) -> int:
    return 1 if len(input.shape) > 1 else 0


def pReLU_updateOutput(input: Array, output: Array | None, weight: Array) -> Array:
    """output = input where input > 0, else weight * input. There is one weight, or one for each channel."""
    return ops.prelu.forward(input, weight, channel_dim=_channel_dim(input), out=_resized(output, input)).y


def pReLU_updateGradInput(input: Array, gradOutput: Array, gradInput: Array | None, weight: Array) -> Array:
    """gradInput = gradOutput where input > 0, else weight * gradOutput."""
    out = {"dweight": None} | ({} if gradInput is None else {"dx": _resized(gradInput, input)})
    return ops.prelu.backward(gradOutput, x=input, weight=weight, channel_dim=_channel_dim(input), out=out).dx


def pReLU_accGradParameters(
    input: Array,
    gradOutput: Array,
    gradInput: Array | None,
    weight: Array,
    gradWeight: Array,
    scale: float = 1.0,
) -> Array:
    """gradWeight += scale * the sum of input * gradOutput where input <= 0. gradInput is not used."""
    return ops.prelu.backward(
        gradOutput,
        x=input,
        weight=weight,
        channel_dim=_channel_dim(input),
        out={"dx": None, "dweight": gradWeight},
        blend={"dweight": (scale, 1.0)},
    ).dweight


def rReLU_updateOutput(
    input: Array,
    output: Array | None,
    noise: Array | None,
    lower: float,
    upper: float,
    train: bool,
    inplace: bool = False,
    generator: Generator | None = None,
) -> Array:
    """In training output = input * noise, which is drawn from [lower, upper) where input <= 0 and is else 1.

    In evaluation it is a leaky ReLU with the mean slope, and noise is left alone.
    """
    _warn_if_gradient_is_lost(inplace and not train and lower + upper < 0, "a negative slope")
    y = _target(input, output, inplace)
    if not train:
        return _shared(ops.rrelu.forward(input, lower=lower, upper=upper, phase="eval", out=y).y, output)
    seed, offset = _draw(generator or _DEFAULT_GENERATOR)
    out = {"noise": _resized(noise, input)} | ({} if y is None else {"y": y})
    results = ops.rrelu.forward(input, lower=lower, upper=upper, seed=seed, offset=offset, out=out)
    return _shared(results.y, output)


def rReLU_updateGradInput(
    input: Array,
    gradOutput: Array,
    gradInput: Array | None,
    noise: Array | None,
    lower: float,
    upper: float,
    train: bool,
    inplace: bool = False,
) -> Array:
    """gradInput = gradOutput * noise in training, and is else a leaky ReLU's with the mean slope."""
    drawn = train and upper - lower > _NARROWEST_RANGE
    gradients = ops.rrelu.backward(
        gradOutput,
        x=input,
        noise=noise,
        lower=lower,
        upper=upper,
        phase="train" if drawn else "eval",
        out=_target(gradOutput, gradInput, inplace),
    )
    return _shared(gradients.dx, gradInput)


def leakyReLU_updateOutput(input: Array, output: Array | None, negval: float, inplace: bool = False) -> Array:
    """output = input where input > 0, else negval * input."""
    _warn_if_gradient_is_lost(inplace and negval < 0, "a negative slope")
    out = _target(input, output, inplace)
    return _shared(ops.leaky_relu.forward(input, negative_slope=negval, out=out).y, output)


def leakyReLU_updateGradInput(
    input: Array, gradOutput: Array, gradInput: Array | None, negval: float, inplace: bool = False
) -> Array:
    """gradInput = gradOutput where input > 0, else negval * gradOutput."""
    out = _target(gradOutput, gradInput, inplace)
    return _shared(ops.leaky_relu.backward(gradOutput, x=input, negative_slope=negval, out=out).dx, gradInput)


def eLU_updateOutput(
    input: Array, output: Array | None, alpha: float, scale: float, inplace: bool = False
) -> Array:
    """output = scale * input where input > 0, else scale * alpha * (exp(input) - 1)."""
    out = _target(input, output, inplace)
    return _shared(ops.elu.forward(input, alpha=alpha, scale=scale, out=out).y, output)


def eLU_updateGradInput(
    gradOutput: Array, gradInput: Array | None, output: Array, alpha: float, scale: float
) -> Array:
    """gradInput = gradOutput * (output + alpha * scale) where output <= 0, else scale * gradOutput."""
    return ops.elu.backward(
        gradOutput, y=output, alpha=alpha, scale=scale, out=_resized(gradInput, output)
    ).dx
