"""Two filters of Metal Performance Shaders, on NumPy arrays and PyTorch tensors.

An image is [C, H, W] with its channels first and [H, W, C] with them last. A batch has one more dimension
in front, and an image of one channel may be [H, W].
"""

from typing import Literal, NamedTuple

import numpy as np

from opsmith import ops
from opsmith.errors import CallError
from opsmith.run import Array

Channels = Literal["first", "last"]


class Region(NamedTuple):
    """A rectangle of pixels, in the order of `MTLRegionMake2D`."""

    x: int
    y: int
    width: int
    height: int


def _as_batch(name: str, image: Array, channels: Channels) -> Array:
    """A view of the image as [N, C, H, W]."""
    if channels not in ("first", "last"):
        raise CallError(f"`channels` is {channels!r} but must be `first` or `last`")
    if not hasattr(image, "swapaxes"):
        raise CallError(
            f"`{name}` is a {type(image).__name__}, but must be a NumPy array or a PyTorch tensor"
        )
    if not 2 <= image.ndim <= 4:
        raise CallError(f"`{name}` has shape {tuple(image.shape)}, but an image has 2 to 4 dimensions")
    if channels == "last" and image.ndim > 2:
        image = image.swapaxes(-1, -2).swapaxes(-2, -3)
    return image[(None,) * (4 - image.ndim)]


def _empty(like: Array, shape: tuple[int, ...]) -> Array:
    return np.empty(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_empty(shape)


def log_softmax_gradient(
    gradient: Array, output: Array, destination: Array | None = None, *, channels: Channels = "first"
) -> Array:
    """MPSCNNLogSoftMaxGradient: `gradient - exp(output) * sum(gradient)` over the channels of each pixel.

    `gradient` is the primary source, and `output`, the result of the log-softmax, the secondary.
    """
    dy, y = _as_batch("gradient", gradient, channels), _as_batch("output", output, channels)
    if destination is None:
        destination = _empty(gradient, tuple(gradient.shape))
    ops.log_softmax.backward(dy, y=y, out=_as_batch("destination", destination, channels))
    return destination


def mean_and_variance(
    source: Array,
    destination: Array | None = None,
    *,
    channels: Channels = "first",
    clip_rect_source: Region | tuple[int, int, int, int] | None = None,
    origin: tuple[int, int] = (0, 0),
    unbiased: bool = False,
) -> Array:
    """MPSImageStatisticsMeanAndVariance: each channel's mean and variance, as two pixels side by side.

    With `origin` = (x, y), the mean goes to that pixel of `destination` and the variance to (x + 1, y); other
    pixels are left alone. Without a destination the result is the smallest image that holds both.
    Only the part of `clip_rect_source` that lies in the image counts. The variance divides by the number of
    pixels n, or by n - 1 if `unbiased`.
    """
    image = _as_batch("source", source, channels)
    rows, columns = image.shape[2:]
    clip = Region(0, 0, columns, rows) if clip_rect_source is None else Region(*clip_rect_source)
    left, top = max(clip.x, 0), max(clip.y, 0)
    width, height = min(clip.x + clip.width, columns) - left, min(clip.y + clip.height, rows) - top
    if width <= 0 or height <= 0:
        raise CallError(f"{clip} holds no pixel of an image that is {columns} wide and {rows} high")

    x, y = origin
    if destination is None:
        shape = list(source.shape)
        first = source.ndim - (3 if channels == "last" and source.ndim > 2 else 2)
        shape[first : first + 2] = max(y, 0) + 1, max(x, 0) + 2
        destination = _empty(source, tuple(shape))
        destination[...] = 0
    pixels = _as_batch("destination", destination, channels)
    if not (0 <= y < pixels.shape[2] and 0 <= x < pixels.shape[3] - 1):
        raise CallError(f"pixels ({x}, {y}) and ({x + 1}, {y}) are not both inside the destination")

    out = {"mean": pixels[..., y, x], "variance": pixels[..., y, x + 1]}
    ops.mean_variance.forward(
        image, top=top, left=left, height=height, width=width, correction=int(unbiased), out=out
    )
    return destination
