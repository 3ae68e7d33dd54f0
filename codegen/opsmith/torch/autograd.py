"""Ties an op's backward to its forward.

`torch.library.register_autograd` would do, but it reads the schema anew on every call, which costs more
than a small kernel takes to run.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from opsmith.errors import CallError
from opsmith.signature import Variant
from opsmith.torch.schema import Schema

Operator = Callable[..., Any]
_BelowAutograd = torch._C._AutoDispatchBelowAutograd


class _Route(NamedTuple):
    """How one variant's tensors get from the forward to the backward.

    Each pair is a position among the forward's tensors and results, and one among the backward's arguments.
    `read` are saved; of `outlined` only shape and type are kept, and `upstream` stand for their gradients.
    `gradients` pairs an input with the backward's result for it, or with None if the spec gives it none.
    """

    read: list[tuple[int, int]]
    outlined: list[tuple[int, int]]
    upstream: list[tuple[int, int]]
    constant: list[int]
    gradients: list[tuple[int, int | None]]


def _is_implied(variant: Variant, name: str) -> bool:
    """Whether the backward always has another tensor with an input's shape and type."""
    tensor = variant.tensors[name]
    certain = [*variant.reads, *(variant.upstream if len(variant.upstream) == 1 else ())]
    twins = [variant.tensors[other] for other in certain]
    return not tensor.partial and any(
        (twin.axes, twin.dtype) == (tensor.axes, tensor.dtype) and not twin.partial and not twin.optional
        for twin in twins
    )


def _route(variant: Variant, forward: Schema, backward: Schema) -> _Route:
    origin, slot = (*forward.tensors, *forward.results).index, backward.tensors.index
    unread = [name for name in dict.fromkeys([*variant.sources, *variant.wrt]) if name not in variant.reads]
    return _Route(
        read=[(origin(name), slot(name)) for name in variant.reads],
        outlined=[(origin(name), slot(name)) for name in unread if not _is_implied(variant, name)],
        upstream=[(forward.results.index(name[1:]), slot(name)) for name in variant.upstream],
        constant=[i for i, name in enumerate(forward.results) if f"d{name}" not in variant.upstream],
        gradients=[
            (origin(name), backward.results.index(f"d{name}") if name in variant.wrt else None)
            for name in variant.operands["forward"]
        ],
    )


def _outline(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """The shape and type of a tensor. A parameter lives on anyway; an activation's memory is let go."""
    if tensor is None:
        return None
    return tensor.detach() if tensor.is_leaf else tensor.new_empty(()).expand(tensor.shape)


def _has_tangent(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None


def autograd_kernel(
    forward: Schema, backward: Schema, run_forward: Operator, run_backward: Operator | None
) -> Operator:
    signature = forward.signature
    choices = itertools.product(*(mode.values for mode in signature.modes))
    routes = {
        key: _route(variant, forward, backward)
        for key, variant in zip(choices, signature.variants, strict=True)
    }
    tensor_count = len(forward.tensors)

    def record(ctx: Any, *arguments: Any) -> Any:
        with _BelowAutograd():
            returned = run_forward(*arguments)
        results = returned if isinstance(returned, tuple) else (returned,)
        tensors = (*arguments[:tensor_count], *results)
        ctx.route = route = routes[arguments[forward.modes]]
        ctx.scalars = arguments[tensor_count : forward.modes.stop]
        ctx.outlines = [_outline(tensors[origin]) for origin, _ in route.outlined]
        ctx.save_for_backward(*[tensors[origin] for origin, _ in route.read])
        ctx.mark_non_differentiable(*[results[position] for position in route.constant])
        ctx.set_materialize_grads(False)
        return returned

    def differentiate(ctx: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        route: _Route = ctx.route
        needed = ctx.needs_input_grad
        gradients: list[torch.Tensor | None] = [None] * len(needed)
        wanted = 0
        for position, bit in route.gradients:
            if needed[position] and bit is None:
                name = forward.tensors[position]
                raise CallError(
                    f"{signature.name}: `{name}` requires grad, but is not in the spec's backward.wrt"
                )
            wanted |= needed[position] << (bit or 0)
        if (
            run_backward is None
            or not wanted
            or all(upstream[origin] is None for origin, _ in route.upstream)
        ):
            return tuple(gradients)

        tensors: list[torch.Tensor | None] = [None] * len(backward.tensors)
        for origin, slot in route.upstream:
            tensors[slot] = upstream[origin]
        for (_, slot), tensor in zip(
            (*route.read, *route.outlined), (*ctx.saved_tensors, *ctx.outlines), strict=True
        ):
            tensors[slot] = tensor
        with _BelowAutograd():
            returned = run_backward(*tensors, *ctx.scalars, wanted)
        results = returned if isinstance(returned, tuple) else (returned,)
        if torch.is_grad_enabled():
            results = _Final.apply(signature.name, results, *upstream, *ctx.saved_tensors)
        for position, bit in route.gradients:
            if needed[position] and bit is not None:
                gradients[position] = results[bit]
        return tuple(gradients)

    # Its name is that of the node in autograd's graph, and in profiles.
    members = {"forward": staticmethod(record), "backward": staticmethod(differentiate)}
    function: Any = type(f"opsmith_{signature.name}", (torch.autograd.Function,), members)

    def kernel(*arguments: Any) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, arguments[:tensor_count])):
            raise CallError(f"{signature.name} has no forward-mode derivative")
        if torch.is_grad_enabled():
            for tensor in arguments[:tensor_count]:
                if tensor is not None and tensor.requires_grad:
                    return function.apply(*arguments)
        with _BelowAutograd():
            return run_forward(*arguments)

    return kernel


class _Final(torch.autograd.Function):
    """Makes gradients depend on what they came from, so that differentiating them fails and is not just 0."""

    @staticmethod
    def forward(
        ctx: Any, op: str, gradients: tuple[torch.Tensor, ...], *origins: Any
    ) -> tuple[torch.Tensor, ...]:
        ctx.op = op
        return gradients

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> Any:
        raise CallError(f"{ctx.op} has no second derivative")
