"""Ops in terms of other ops, where PyTorch's decomposition is missing or reads memory by its strides."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.tracing.lowerings.table import rewrites
from opsmith.torch.tracing.values import require

_MASK_TYPES = (torch.bool, torch.uint8)


@rewrites("split_with_sizes", "unsafe_split_with_sizes")
def split_with_sizes(x: Tensor, sizes: Sequence[Any], dim: int = 0) -> list[Tensor]:
    require(sum(sizes) == x.shape[dim], "the sizes do not add up to the dimension's")
    return [torch.ops.aten.slice(x, dim, sum(sizes[:n]), sum(sizes[: n + 1])) for n in range(len(sizes))]


@rewrites("unbind")
def unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@rewrites("glu")
def glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = x.chunk(2, dim)
    return value * gate.sigmoid()


@rewrites("roll")
def roll(x: Tensor, shifts: Sequence[Any], dims: Sequence[int] = ()) -> Tensor:
    if not dims:
        return roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        if x.numel() != 0:
            x = x.index_select(dim, (torch.arange(x.shape[dim], device=x.device) - shift) % x.shape[dim])
    return x.clone()


@rewrites("dot", "vdot")
def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dtype=a.dtype)


@rewrites("index_put", "_unsafe_index_put")
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    given = [index for index in indices if index is not None]
    if any(index.dtype in _MASK_TYPES for index in given):
        is_fill = len(indices) == 1 and values.numel() == 1
        require(is_fill, "how many values a mask takes depends on its contents")
        mask = given[0].bool().reshape(*given[0].shape, *[1] * (x.ndim - given[0].ndim))
        value = values.reshape(()).to(x.dtype)
        return torch.where(mask, x + value if accumulate else value, x)
    places = torch.ops.aten.index(torch.arange(x.numel(), device=x.device).view(x.shape), indices)
    return put(x, places, values.expand(places.shape), accumulate)


@rewrites("take")
def take(x: Tensor, index: Tensor) -> Tensor:
    return torch.ops.aten.index(x.reshape(-1), [index.reshape(-1)]).view(index.shape)  # type: ignore[no-any-return]


@rewrites("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    write = torch.index_add if accumulate else torch.index_copy
    index = torch.where(index < 0, index + x.numel(), index)
    return write(x.reshape(-1), 0, index.reshape(-1), source.reshape(-1)).view(x.shape)


@rewrites("max_unpool2d", "max_unpool3d")
def max_unpool(x: Tensor, index: Tensor, size: Sequence[Any], *_: Any) -> Tensor:
    batch = x.shape[: -len(size)]
    flat = x.new_zeros(*batch, math.prod(size))
    return flat.scatter(-1, index.flatten(len(batch)), x.flatten(len(batch))).view(*batch, *size)


@rewrites("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    is_masked = ~(x != -math.inf).any(dim, keepdim=True)
    return torch.softmax(x.masked_fill(is_masked, 0), dim, dtype).masked_fill(is_masked, 0)


@rewrites("_cdist_forward")
def cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    distances: Tensor = torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)
    return distances
