"""From a call of one of an op's two operators to the same call of a program, and from its results back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from opsmith.torch.derived.calls import Call, Shape, program_of, spec_behind
from opsmith.torch.kernels import Kernel, Request
from opsmith.torch.symbolic import lengths


class Lifted(NamedTuple):
    """For each of the program's inputs and outputs, its position among the caller's, if it has one."""

    call: Call
    inputs: Sequence[int | None]
    outputs: Sequence[int | None]


def lift(kernel: Kernel, arguments: Sequence[Any], request: Request | None = None) -> Lifted:
    """The program's outputs are the variant's results for the pass, in their order."""
    from opsmith.torch.derived.programs import type_sources

    schema, request = kernel.schema, request or kernel.request(arguments)
    variant = spec_behind(kernel.name).variants[request.position]
    own = schema.signature.variants[request.position]
    names = own.operands["forward"] if schema.direction == "forward" else (*own.upstream, *own.reads)
    inputs = [schema.tensors.index(name) for name in names]
    outputs = [
        schema.results.index(n) if n in schema.results else None for n in own.results[schema.direction]
    ]

    params, frame, length = arguments[schema.params], request.frame, lengths(request.frame, request.given).of
    runs = [tuple(map(length, frame.axes[axis.name])) for axis in own.axes if axis.tensor]
    types = ",".join(f"{name}={frame.views[name].dtype}" for name in type_sources(variant))
    program = program_of(f"{kernel.name} {request.position} {types or '-'} {schema.direction}")
    return Lifted(Call(program, [arguments[i] for i in inputs], [(), *runs], params), inputs, outputs)


def with_rank(tensor: torch.Tensor, rank: int, kept: int = 0) -> torch.Tensor:
    """Dimensions of length 1 come or go behind the first `kept`, as they may in a tensor that broadcasts."""
    extra = rank - tensor.ndim
    return (
        tensor.view(tensor.shape[:kept] + (1,) * extra + tensor.shape[kept + max(-extra, 0) :])
        if extra
        else tensor
    )


def fitted(result: torch.Tensor, shape: Shape, dtype: torch.dtype, kept: int = 0) -> torch.Tensor:
    """A program's result in the shape and type of the tensor that it stands for, which may broadcast.

    `shape` comes after the first `kept` dimensions.
    """
    whole = (*result.shape[:kept], *shape)
    result = with_rank(result, max(result.ndim, len(whole)), kept)
    padded = (*whole[:kept], *(1,) * (result.ndim - len(whole)), *shape)
    return with_rank(result.sum_to_size(padded), len(whole), kept).to(dtype)
