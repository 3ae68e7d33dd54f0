"""The derivatives of any call that can be lifted to a program: a backward, or a program's own call."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from opsmith.errors import CallError
from opsmith.torch.derived.calls import Call, Shape, Tensors
from opsmith.torch.derived.lifting import Lifted, fitted, lift
from opsmith.torch.kernels import Kernel
from opsmith.torch.recording import as_returned, as_tuple, needs_record, pass_on, primal, recorder

Like = tuple[Shape, torch.dtype]


def like(tensor: torch.Tensor | None) -> Like | None:
    return None if tensor is None else (tensor.shape, tensor.dtype)


def pulled_back(
    lifted: Lifted, upstream: Tensors, needed: Sequence[Like | None]
) -> list[torch.Tensor | None]:
    """A gradient for each of the caller's tensors that is `needed`, or None if it is 0."""
    program = lifted.call.program
    _check_wrt(lifted, needed, "requires grad")
    seeds = [_at(upstream, lifted.outputs[i]) for i in program.upstream]
    return _derivatives(lifted.call, "vjp", seeds, [lifted.inputs[i] for i in program.wrt], needed)


def pushed_forward(
    lifted: Lifted, tangents: Tensors, needed: Sequence[Like | None]
) -> list[torch.Tensor | None]:
    """A tangent for each of the caller's results that is `needed`, or None if it is 0."""
    program = lifted.call.program
    _check_wrt(lifted, tangents, "has a tangent")
    seeds = [_at(tangents, lifted.inputs[i]) for i in program.wrt]
    return _derivatives(lifted.call, "jvp", seeds, [lifted.outputs[i] for i in program.upstream], needed)


def _at(items: Sequence[Any], position: int | None) -> Any:
    return None if position is None else items[position]


def _check_wrt(lifted: Lifted, active: Sequence[object], state: str) -> None:
    program = lifted.call.program
    for i, position in enumerate(lifted.inputs):
        if _at(active, position) is not None and i not in program.wrt:
            name = program.variant.inputs[i].name
            raise CallError(f"{program.signature.name}: `{name}` {state}, but is not in its backward.wrt")


def _derivatives(
    call: Call, step: str, seeds: Tensors, positions: Sequence[int | None], needed: Sequence[Like | None]
) -> list[torch.Tensor | None]:
    derivatives: list[torch.Tensor | None] = [None] * len(needed)
    wanted = [_at(needed, position) is not None for position in positions]
    if any(wanted) and any(seed is not None for seed in seeds):
        for position, result in zip(positions, call.after(step, seeds).results(wanted), strict=True):
            if position is not None and (own := needed[position]):
                derivatives[position] = fitted(result, *own)
    return derivatives


class _Node(NamedTuple):
    """What is no tensor in a call. `wanted` has a bit for each result."""

    run: Callable[[Tensors], Sequence[torch.Tensor]]
    lift: Callable[[Tensors], Lifted]
    wanted: int


def _forward(ctx: Any, node: _Node, *tensors: torch.Tensor | None) -> tuple[torch.Tensor, ...]:
    results = tuple(node.run(tensors))
    ctx.node = node
    ctx.results = [like(result) if node.wanted >> bit & 1 else None for bit, result in enumerate(results)]
    ctx.mark_non_differentiable(*[r for r, own in zip(results, ctx.results, strict=True) if own is None])
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.set_materialize_grads(False)
    return results


def _backward(ctx: Any, *upstream: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
    tensors = ctx.saved_tensors
    needed = [like(t) if needs else None for t, needs in zip(tensors, ctx.needs_input_grad[1:], strict=True)]
    return None, *pulled_back(ctx.node.lift(tensors), upstream, needed)


def _jvp(ctx: Any, _node: None, *tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
    # Autograd has switched it off, which would hide this call from the transforms outside.
    with forward_ad._set_fwd_grad_enabled(True):
        return tuple(pushed_forward(ctx.node.lift([*map(primal, ctx.saved_tensors)]), tangents, ctx.results))


_record = recorder("opsmith_derived", _forward, _backward, _jvp)


def dispatch_derived(recipe: str, tensors: Tensors, *others: Any) -> list[torch.Tensor]:
    """The derived operator's kernel for the autograd keys."""

    def run(own: Tensors) -> list[torch.Tensor]:
        results: list[torch.Tensor] = pass_on(
            torch.ops.opsmith._derived.default, (recipe, list(own), *others)
        )
        return results

    def lifted(own: Tensors) -> Lifted:
        call = Call.of(recipe, own, *others[:-1])
        return Lifted(call, range(len(own)), range(len(call.program.variant.outputs)))

    return list(_record(_Node(run, lifted, others[-1]), *tensors)) if needs_record(tensors) else run(tensors)


def dispatch_backward(kernel: Kernel, operator: Callable[..., Any], *arguments: Any) -> Any:
    """The same for an op's backward operator."""
    count = kernel.schema.params.start
    tensors, others = arguments[:count], arguments[count:]
    if not needs_record(tensors):
        return pass_on(operator, arguments)
    node = _Node(
        lambda own: as_tuple(pass_on(operator, (*own, *others))),
        lambda own: lift(kernel, (*own, *others)),
        others[-1],
    )
    return as_returned(_record(node, *tensors))
