"""Reads, scatters, scans and ranks in PyTorch, none of which builds a mask of one axis against another.

All tensors have the same rank. `dims` are the dimensions that count as one axis, in row-major order.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Dims = Sequence[int]


def read(body: Tensor, index: Tensor, dims: Dims, outside: int = 0) -> Tensor:
    """`body[index]`."""
    if not all(body.shape[dim] for dim in dims):
        return body.sum(list(dims), keepdim=True) + torch.full_like(index, outside, dtype=body.dtype)
    subscripts, is_inside = _subscripts(body.shape, index, dims)
    return torch.where(is_inside, body[subscripts], outside)


def scatter(body: Tensor, index: Tensor, sources: Dims, targets: dict[int, int]) -> Tensor:
    """`zeros[index] += body`. `targets` gives the length of each of their dimensions."""
    whole = torch.broadcast_shapes(body.shape, index.shape)  # type: ignore[no-untyped-call]
    shape = [targets.get(dim, 1 if dim in sources else size) for dim, size in enumerate(whole)]
    if not all(targets.values()):
        return body.sum().expand(shape)
    subscripts, is_inside = _subscripts(shape, index.expand(whole), list(targets))
    terms = torch.where(is_inside, body, 0)
    return terms.new_zeros(shape).index_put(subscripts, terms, accumulate=True)


def _subscripts(shape: Sequence[int], index: Tensor, dims: Dims) -> tuple[tuple[Tensor, ...], Tensor]:
    """A subscript for each dimension of `shape`, and where the index is one of the axis."""
    flat = index.long().clamp(0, math.prod([shape[dim] for dim in dims]) - 1)
    is_inside, parts = flat == index, {}
    for dim in reversed(dims[1:]):
        flat, parts[dim] = flat // shape[dim], flat % shape[dim]
    parts[dims[0]] = flat
    for dim, size in enumerate(shape):
        if dim not in parts:
            along = [size if other == dim else 1 for other in range(len(shape))]
            parts[dim] = torch.arange(size, device=index.device).reshape(along)
    return tuple([parts[dim] for dim in range(len(shape))]), is_inside


def _in_line(function: Callable[..., Tensor], dims: Dims, *operands: Tensor) -> Tensor:
    """`function(*operands, dim)`, with the dimensions merged into one."""
    first, sizes = min(dims), [operands[0].shape[dim] for dim in dims]
    together = list(range(first, first + len(dims)))
    lines = [operand.movedim(list(dims), together).flatten(first, together[-1]) for operand in operands]
    result = function(*lines, first)
    kept = sizes if result.shape[first] == lines[0].shape[first] else [1] * len(dims)
    return torch.unflatten(result, first, kept).movedim(together, list(dims))


def running_sum(body: Tensor, dims: Dims) -> Tensor:
    return _in_line(torch.cumsum, dims, body)


def recurrence(body: Tensor, factor: Tensor, dims: Dims) -> Tensor:
    return _in_line(_doubling, dims, *torch.broadcast_tensors(body, factor))  # type: ignore[no-untyped-call]


def _doubling(state: Tensor, factor: Tensor, dim: int) -> Tensor:
    """Each round reaches twice as far back, since a loop over the steps would launch a kernel for each."""
    size, reach = state.shape[dim], 1
    while reach < size:
        # `factor` holds the last of its elements: the products of `reach` factors that end there.
        count = size - reach
        later = factor.narrow(dim, factor.shape[dim] - count, count)
        carried = state.narrow(dim, reach, count) + later * state.narrow(dim, 0, count)
        state = torch.cat([state.narrow(dim, 0, reach), carried], dim)
        if count > reach:
            factor = later.narrow(dim, reach, count - reach) * later.narrow(dim, 0, count - reach)
        reach *= 2
    return state


def first_largest(body: Tensor, dims: Dims) -> Tensor:
    return _in_line(lambda line, dim: line.argmax(dim, keepdim=True), dims, body)


def ranked(body: Tensor, rank: Tensor, dims: Dims) -> Tensor:
    """`topk` takes ties in any order. Adding 0 makes -0 equal to it for a card's radix sort."""
    order = _in_line(lambda line, dim: (line + 0).argsort(dim=dim, descending=True, stable=True), dims, body)
    return read(order, rank, dims, outside=-1)
