"""Ties an op's backward to its forward, and both to the derivatives that are made on demand.

`torch.library.register_autograd` would do for the first, but it reads the schema anew on every call, which
costs more than a small kernel takes to run.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.errors import CallError
from opsmith.signature import Variant
from opsmith.torch.derived.autograd import like, pushed_forward
from opsmith.torch.derived.calls import Tensors, program_of
from opsmith.torch.derived.lifting import fitted, lift
from opsmith.torch.kernels import Kernel
from opsmith.torch.recording import (
    Operator,
    as_returned,
    as_tuple,
    has_tangents,
    is_enclosed,
    may_have_tangents,
    pass_on,
    primal,
    recorder,
)
from opsmith.torch.schema import Schema

_PLAIN_KEYS = (torch.DispatchKeySet(torch.DispatchKey.CPU), torch.DispatchKeySet(torch.DispatchKey.CUDA))


class Route(NamedTuple):
    """How one variant's tensors get from the forward to the backward.

    The node's `results` are the operator's, and then the new state, which lies in the arguments at `state`.
    Each pair is a position among the forward's tensors and those results, and one among the backward's
    arguments. `read` are saved; of `shape_only` only shape and type are kept, and `upstream` stand for their
    gradients. `gradients` pairs an input with the backward's result for it, or with None if there is none.

    `statistics` are the results that the backward reads but has no gradients for. To the caller they are as
    `constant` as the rest, but a second derivative flows through them, and may need the `unread` inputs.
    """

    variant: Variant
    results: tuple[str | None, ...]
    state: list[int]
    read: list[tuple[int, int]]
    shape_only: list[tuple[int, int]]
    upstream: list[tuple[int, int]]
    constant: list[int]
    gradients: list[tuple[int, int | None]]
    statistics: list[int]
    unread: list[int]


def _is_implied(variant: Variant, name: str) -> bool:
    """Whether the backward always has another tensor with an input's shape and type."""
    tensor = variant.tensors[name]
    certain = [*variant.reads, *(variant.upstream if len(variant.upstream) == 1 else ())]
    return not tensor.partial and any(
        (other.axes, other.dtype) == (tensor.axes, tensor.dtype) and not other.partial and not other.optional
        for other in map(variant.tensors.__getitem__, certain)
    )


def _takes_gradient(variant: Variant, name: str) -> bool:
    return ELEMENT_TYPES[variant.tensors[name].dtype or "float32"].takes_gradient


def _route(variant: Variant, forward: Schema, backward: Schema) -> Route:
    state, own = variant.overwritten, variant.results["forward"]
    results = (
        *(n if n in own and n not in state.values() else None for n in forward.results),
        *state.values(),
    )
    origin, slot = (*forward.tensors, *results).index, backward.tensors.index
    unread = [name for name in dict.fromkeys([*variant.sources, *variant.wrt]) if name not in variant.reads]
    upstream = [(results.index(name[1:]), slot(name)) for name in variant.upstream]
    statistics = [
        results.index(name)
        for name in own
        if name in variant.reads and _takes_gradient(variant, name) and f"d{name}" not in variant.upstream
    ]
    return Route(
        variant,
        results,
        state=[origin(name) for name in state],
        read=[(origin(name), slot(name)) for name in variant.reads],
        shape_only=[(origin(name), slot(name)) for name in unread if not _is_implied(variant, name)],
        upstream=upstream,
        constant=[i for i in range(len(results)) if i not in statistics and i not in dict(upstream)],
        gradients=[
            (origin(name), backward.results.index(f"d{name}") if name in variant.wrt else None)
            for name in variant.operands["forward"]
        ],
        statistics=statistics,
        unread=[origin(name) for name in variant.wrt if statistics and name not in variant.reads],
    )


def _stand_in(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """The shape and type of a tensor. A parameter lives on anyway; an activation's memory is let go."""
    if tensor is None:
        return None
    return tensor.detach() if tensor.is_leaf else tensor.new_empty(()).expand(tensor.shape)


class Differentiation:
    """`dispatch` is an op's kernel for the autograd keys. `kernels` are those that would come after it."""

    def __init__(self, kernels: tuple[Kernel, Kernel], operators: tuple[Operator, Operator | None]) -> None:
        self._kernel, self._backward_kernel = kernels
        self._forward, self._backward = forward, backward = kernels[0].schema, kernels[1].schema
        signature = forward.signature
        self._name = signature.name
        self._run = self._kernel.run
        self._operator, self._backward_operator = operators
        choices = itertools.product(*(mode.values for mode in signature.modes))
        routes = [_route(variant, forward, backward) for variant in signature.variants]
        self.routes = dict(zip(choices, routes, strict=True))
        self._apply = recorder(f"opsmith_{signature.name}", self._record, self.differentiate, self._push)

    def dispatch(self, keys: Any, *arguments: Any) -> Any:
        tensors = arguments[: self._forward.params.start]
        # Where no mode, subclass or transform waits below us, a second trip through the dispatcher is spared.
        direct = keys & torch._C._after_autograd_keyset in _PLAIN_KEYS
        if has_tangents(tensors):
            return self._recorded(arguments, direct, is_dual=True)
        if torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return self._recorded(arguments, direct, False)
        return self._run(*arguments) if direct else pass_on(self._operator, arguments)

    def _recorded(self, arguments: tuple[Any, ...], direct: bool, is_dual: bool) -> Any:
        route = self.routes.get(arguments[self._forward.modes])
        if route is None:  # The kernel says what is wrong with the modes.
            return pass_on(self._operator, arguments)
        for position in route.state:
            if arguments[position] is not None:
                self._check_state(self._forward.tensors[position], arguments[position])
        # Tangents are computed after the results, but from the old state.
        primals = None
        if is_dual:
            primals = [
                v.clone() if i in route.state and v is not None else v for i, v in enumerate(arguments)
            ]
        results = self._apply(*arguments, (route, direct, primals))
        if route.statistics and not is_enclosed():
            results = list(results)
            for position in route.statistics:
                results[position] = results[position].detach()
        return as_returned(results[: -len(route.state)] if route.state else results)

    def _check_state(self, name: str, tensor: torch.Tensor) -> None:
        if (tensor.requires_grad and torch.is_grad_enabled()) or has_tangents([tensor]):
            raise CallError(
                f"{self._name}: `{name}` is updated in place, and so has no derivative; "
                "detach it, or call the op under torch.no_grad()"
            )

    def _record(self, ctx: Any, *arguments: Any) -> Any:
        arguments, (route, direct, primals) = arguments[:-1], arguments[-1]
        results = as_tuple(self._run(*arguments) if direct else pass_on(self._operator, arguments))
        if route.state:
            state = (arguments[position] for position in route.state)
            results += tuple(results[0].new_empty(0) if own is None else own.detach() for own in state)
        params, modes = self._forward.params, self._forward.modes
        tensors = arguments[: params.start] + results
        ctx.route = route
        ctx.scalars = arguments[params.start : modes.stop]
        ctx.stand_ins = [_stand_in(tensors[origin]) for origin, _ in route.shape_only]
        ctx.save_for_backward(*[tensors[origin] for origin, _ in route.read])
        if route.constant:
            ctx.mark_non_differentiable(*[results[position] for position in route.constant])
        if route.unread:
            # The graph holds these anyway.
            unread = [(position, tensors[position]) for position in route.unread]
            ctx.leaves = [
                (i, t, t._version) for i, t in unread if t is not None and t.requires_grad and t.is_leaf
            ]
            ctx.absent = [position for position, tensor in unread if tensor is None]
        if primals:
            ctx.primals = primals
            ctx.results = [None if i in route.constant else like(result) for i, result in enumerate(results)]
        ctx.set_materialize_grads(False)
        return results

    def differentiate(self, ctx: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        route: Route = ctx.route
        needed = ctx.needs_input_grad
        gradients: list[torch.Tensor | None] = [None] * len(needed)
        tensors: list[torch.Tensor | None] = [None] * len(self._backward.tensors)
        is_first = is_second = False
        for origin, slot in route.upstream:
            tensors[slot] = upstream[origin]
            is_first |= upstream[origin] is not None
        for origin in route.statistics:
            is_second |= upstream[origin] is not None
        if not (is_first or is_second):
            return tuple(gradients)
        wanted, bits = [], 0
        for position, result in route.gradients:
            if needed[position]:
                if result is None:
                    name = self._forward.tensors[position]
                    raise CallError(f"{self._name}: `{name}` requires grad, but is not in its backward.wrt")
                wanted.append((position, result))
                bits |= 1 << result
        if self._backward_operator is None or not wanted:
            return tuple(gradients)

        saved = ctx.saved_tensors
        for (_, slot), tensor in zip(route.read + route.shape_only, (*saved, *ctx.stand_ins), strict=True):
            tensors[slot] = tensor
        arguments = (*tensors, *ctx.scalars, bits)
        if is_first:
            if torch.is_grad_enabled() or may_have_tangents():
                results = as_tuple(self._backward_operator(*arguments))
            else:
                results = as_tuple(pass_on(self._backward_operator, arguments))
            for position, result in wanted:
                gradients[position] = results[result]
        if is_second:
            shares = self._through_statistics(ctx, saved, upstream, arguments)
            for position, result in wanted:
                share, first = shares[self._backward.results[result]], gradients[position]
                gradients[position] = share if first is None else first + share
        return tuple(gradients)

    def _through_statistics(
        self, ctx: Any, saved: Tensors, upstream: Tensors, arguments: Sequence[Any]
    ) -> dict[str, torch.Tensor]:
        """What reaches the inputs from the statistics' gradients. `arguments` are those of the backward."""
        route: Route = ctx.route
        kernel, variant = self._backward_kernel, route.variant
        arguments = list(arguments)
        some = next(gradient for gradient in upstream if gradient is not None)
        for position, slot in route.upstream:
            if upstream[position] is None:  # The shapes may be known from it alone.
                output = ctx._input_metadata[position]
                arguments[slot] = some.new_empty((), dtype=output.dtype).expand(output.shape)
        request = kernel.request(arguments)
        call = lift(kernel, arguments, request).call
        program = program_of(f"{call.program.recipe.rpartition(' ')[0]} statistics")

        known = dict(zip(variant.reads, saved, strict=True))
        if route.unread:
            known |= {self._forward.tensors[position]: None for position in ctx.absent}
            known |= {
                self._forward.tensors[i]: leaf for i, leaf, version in ctx.leaves if leaf._version == version
            }
        tensors = [upstream[position] for position in route.statistics]
        for name in (*variant.operands["forward"], *variant.results["forward"]):
            is_read = program.reads[len(tensors)]
            if is_read and name not in known:
                raise CallError(
                    f"{self._name}: its second derivative needs `{name}`, which was not kept; "
                    "add it to backward.reads"
                )
            tensors.append(known[name] if is_read else None)

        names, views = variant.results["backward"], kernel.views(request)
        results = call._replace(program=program, tensors=tensors).results(
            [n in request.frame.written for n in names]
        )
        return {
            name: fitted(result, views[name].shape, getattr(torch, views[name].dtype))
            for name, result in zip(names, results, strict=True)
            if name in request.frame.written
        }

    def _push(self, ctx: Any, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        route: Route = ctx.route
        count, primals = self._forward.params.start, vars(ctx).pop("primals")
        # Autograd has switched it off, which would hide this call from the transforms outside.
        with forward_ad._set_fwd_grad_enabled(True):
            lifted = lift(self._kernel, (*map(primal, primals[:count]), *primals[count:]))
            outputs = [route.results.index(name) for name in route.variant.results["forward"]]
            return tuple(pushed_forward(lifted._replace(outputs=outputs), tangents, ctx.results))
