"""Ties an op's backward to its forward.

`torch.library.register_autograd` would do, but it reads the schema anew on every call, which costs more
than a small kernel takes to run.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from opsmith.errors import CallError
from opsmith.signature import Variant
from opsmith.torch.schema import Schema

Operator = Callable[..., Any]
_PLAIN_KEYS = (torch.DispatchKeySet(torch.DispatchKey.CPU), torch.DispatchKeySet(torch.DispatchKey.CUDA))


class _Route(NamedTuple):
    """How one variant's tensors get from the forward to the backward.

    Each pair is a position among the forward's tensors and results, and one among the backward's arguments.
    `read` are saved; of `shape_only` only shape and type are kept, and `upstream` stand for their gradients.
    `gradients` pairs an input with the backward's result for it, or with None if the spec gives it none.
    """

    read: list[tuple[int, int]]
    shape_only: list[tuple[int, int]]
    upstream: list[tuple[int, int]]
    constant: list[int]
    gradients: list[tuple[int, int | None]]


def _is_implied(variant: Variant, name: str) -> bool:
    """Whether the backward always has another tensor with an input's shape and type."""
    tensor = variant.tensors[name]
    certain = [*variant.reads, *(variant.upstream if len(variant.upstream) == 1 else ())]
    return not tensor.partial and any(
        (other.axes, other.dtype) == (tensor.axes, tensor.dtype) and not other.partial and not other.optional
        for other in map(variant.tensors.__getitem__, certain)
    )


def _route(variant: Variant, forward: Schema, backward: Schema) -> _Route:
    origin, slot = (*forward.tensors, *forward.results).index, backward.tensors.index
    unread = [name for name in dict.fromkeys([*variant.sources, *variant.wrt]) if name not in variant.reads]
    return _Route(
        read=[(origin(name), slot(name)) for name in variant.reads],
        shape_only=[(origin(name), slot(name)) for name in unread if not _is_implied(variant, name)],
        upstream=[(forward.results.index(name[1:]), slot(name)) for name in variant.upstream],
        constant=[i for i, name in enumerate(forward.results) if f"d{name}" not in variant.upstream],
        gradients=[
            (origin(name), backward.results.index(f"d{name}") if name in variant.wrt else None)
            for name in variant.operands["forward"]
        ],
    )


def _stand_in(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """The shape and type of a tensor. A parameter lives on anyway; an activation's memory is let go."""
    if tensor is None:
        return None
    return tensor.detach() if tensor.is_leaf else tensor.new_empty(()).expand(tensor.shape)


def _has_tangent(tensor: torch.Tensor | None) -> bool:
    return tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def _pass_on(operator: Operator, arguments: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def _as_tuple(returned: Any) -> tuple[torch.Tensor, ...]:
    return returned if isinstance(returned, tuple) else (returned,)


class Differentiation:
    """`dispatch` is an op's kernel for the autograd keys. `run` is the one that would come after it."""

    def __init__(
        self, forward: Schema, backward: Schema, run: Operator, operators: tuple[Operator, Operator | None]
    ) -> None:
        signature = forward.signature
        self._name = signature.name
        self._forward, self._backward = forward, backward
        self._run = run
        self._operator, self._backward_operator = operators
        choices = itertools.product(*(mode.values for mode in signature.modes))
        routes = [_route(variant, forward, backward) for variant in signature.variants]
        self._routes = dict(zip(choices, routes, strict=True))
        # Its name is that of the node in autograd's graph, and in profiles.
        members = {"forward": staticmethod(self._record), "backward": staticmethod(self._differentiate)}
        self._function: Any = type(f"opsmith_{signature.name}", (torch.autograd.Function,), members)

    def dispatch(self, keys: Any, *arguments: Any) -> Any:
        tensors = arguments[: self._forward.params.start]
        if forward_ad._current_level >= 0 and any(map(_has_tangent, tensors)):
            raise CallError(f"{self._name} has no forward-mode derivative")
        # Where no mode, subclass or transform waits below us, a second trip through the dispatcher is spared.
        direct = keys & torch._C._after_autograd_keyset in _PLAIN_KEYS
        if torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return self._function.apply(*arguments, direct)
        return self._run(*arguments) if direct else _pass_on(self._operator, arguments)

    def _record(self, ctx: Any, *arguments: Any) -> Any:
        arguments, direct = arguments[:-1], arguments[-1]
        returned = self._run(*arguments) if direct else _pass_on(self._operator, arguments)
        params, modes = self._forward.params, self._forward.modes
        results = _as_tuple(returned)
        tensors = arguments[: params.start] + results
        ctx.route = route = self._routes[arguments[modes]]
        ctx.scalars = arguments[params.start : modes.stop]
        ctx.stand_ins = [_stand_in(tensors[origin]) for origin, _ in route.shape_only]
        ctx.save_for_backward(*[tensors[origin] for origin, _ in route.read])
        ctx.mark_non_differentiable(*[results[position] for position in route.constant])
        ctx.set_materialize_grads(False)
        return returned

    def _differentiate(self, ctx: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        route: _Route = ctx.route
        needed = ctx.needs_input_grad
        gradients: list[torch.Tensor | None] = [None] * len(needed)
        if all(upstream[origin] is None for origin, _ in route.upstream):
            return tuple(gradients)
        wanted = []
        for position, result in route.gradients:
            if needed[position]:
                if result is None:
                    name = self._forward.tensors[position]
                    raise CallError(f"{self._name}: `{name}` requires grad, but is not in its backward.wrt")
                wanted.append((position, result))
        if self._backward_operator is None or not wanted:
            return tuple(gradients)

        saved = ctx.saved_tensors
        tensors: list[torch.Tensor | None] = [None] * len(self._backward.tensors)
        for origin, slot in route.upstream:
            tensors[slot] = upstream[origin]
        for (_, slot), tensor in zip(route.read + route.shape_only, (*saved, *ctx.stand_ins), strict=True):
            tensors[slot] = tensor
        bits = sum([1 << result for _, result in wanted])
        results = _as_tuple(_pass_on(self._backward_operator, (*tensors, *ctx.scalars, bits)))
        if torch.is_grad_enabled():
            results = _Final.apply(self._name, results, *upstream, *saved)  # type: ignore[no-untyped-call]
        for position, result in wanted:
            gradients[position] = results[result]
        return tuple(gradients)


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
