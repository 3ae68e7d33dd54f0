"""Records a call for autograd from inside the dispatcher, as PyTorch's own operators do.

The `torch.func` transforms then treat it as one of those: each level that differentiates sees the call once.
"""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

Operator = Callable[..., Any]
_in_transform = torch._C._are_functorch_transforms_active
_ENCLOSED = ContextVar("enclosed", default=False)


def pass_on(operator: Operator, arguments: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*arguments)


def as_tuple(returned: Any) -> tuple[torch.Tensor, ...]:
    """An operator returns one tensor alone, and None for no tensors."""
    return returned if isinstance(returned, tuple) else () if returned is None else (returned,)


def as_returned(results: Sequence[Any]) -> Any:
    return tuple(results) if len(results) > 1 else results[0] if results else None


def is_enclosed() -> bool:
    """Whether the results of this call go to the record of a transform, and not to the user."""
    return _ENCLOSED.get()


def may_have_tangents() -> bool:
    # A compiled graph enters the level of `torch.func.jvp` without telling `forward_ad`.
    return forward_ad._current_level >= 0 or _in_transform()


def primal(tensor: torch.Tensor | None) -> torch.Tensor | None:
    return None if tensor is None else torch._unpack_dual(tensor, 0)[0]


def has_tangents(tensors: Iterable[torch.Tensor | None]) -> bool:
    return may_have_tangents() and any(
        tensor is not None and torch._unpack_dual(tensor, 0)[1] is not None for tensor in tensors
    )


def needs_record(tensors: Sequence[torch.Tensor | None]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return has_tangents(tensors)


def recorder(name: str, forward: Operator, backward: Operator, jvp: Operator) -> Operator:
    """The `apply` of an autograd function. `name` is that of its node in the graph, and in profiles."""

    def apply_of(own_forward: Operator) -> Operator:
        members = {"forward": own_forward, "backward": backward, "jvp": jvp}
        function: Any = type(
            name, (torch.autograd.Function,), {k: staticmethod(v) for k, v in members.items()}
        )
        # The subclass's `apply` would start the transforms again from the innermost.
        return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]

    def transformed_forward(ctx: Any, *arguments: Any) -> Any:
        # Autograd has switched both off, which would hide the call from the transforms outside.
        # Those set them back to what they were before this transform.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return forward(ctx, *arguments)

    plain, transformed = apply_of(forward), apply_of(transformed_forward)

    def apply(*arguments: Any) -> Any:
        if not _in_transform():
            return plain(*arguments)
        outer = _ENCLOSED.set(True)
        try:
            with enable_single_level_autograd_function():
                return transformed(*arguments)
        finally:
            _ENCLOSED.reset(outer)

    return apply
