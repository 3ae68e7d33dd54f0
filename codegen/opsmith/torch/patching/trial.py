"""Finds sample arguments for a model's parts, and compares a replacement with the original on them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from opsmith.errors import SpecError

Forward = Callable[..., Any]
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_BATCH, _LENGTH = 2, 5
# In units of the type's epsilon, and never less than the second: the original rounds after every step.
_ROUNDINGS, _LEAST_TOLERANCE = 4, 1e-4


class Kind(NamedTuple):
    """`label` names a module's part of this kind, if it has one. `forward` takes the module first.

    `check` is given the arguments that the module was seen with, if any, and raises unless ours agrees.
    """

    label: Callable[[nn.Module], str | None]
    forward: Callable[[nn.Module], Forward]
    check: Callable[[nn.Module, Arguments | None], None]


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No dropout is drawn and no running statistic moves."""
    modes = {module: module.training for module in model.modules()}
    try:
        for module in modes:
            module.training = False
        with torch.inference_mode(False):
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def twin_of(module: nn.Module, **changes: Any) -> Any:
    """A shallow copy with some other attributes."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **changes)
    return twin


def sample_tokens(model: Any) -> Tensor:
    table = model.get_input_embeddings().weight
    return (torch.arange(_BATCH * _LENGTH, device=table.device) % len(table)).view(_BATCH, _LENGTH)


def observed_calls(model: nn.Module) -> dict[nn.Module, Arguments]:
    """What each module is first called with, if the model holds a Hugging Face model of text."""
    calls: dict[nn.Module, Arguments] = {}

    def note(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        calls.setdefault(module, (args, kwargs))

    root = next((m for m in model.modules() if getattr(m, "main_input_name", None) == "input_ids"), None)
    if root is not None:
        with ExitStack() as hooks, torch.no_grad():
            for module in root.modules():
                hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
            root(input_ids=sample_tokens(root), use_cache=False)
    return calls


def rows_for(module: nn.Module, shape: Iterable[int]) -> Arguments:
    """For a module that was not seen in a call."""
    like = next(module.parameters(), torch.empty(0))
    return (like.new_empty(_BATCH, _LENGTH, *shape),), {}


def compare(original: Forward, ours: Forward, arguments: Arguments, weights: Iterable[Tensor] = ()) -> None:
    """In values and gradients, with random numbers in place of the arguments' floats."""
    generator = torch.Generator().manual_seed(0)

    def drawn(like: Tensor) -> Tensor:
        if not like.is_floating_point():
            return like
        return torch.randn(like.shape, generator=generator).to(like).requires_grad_()

    args, kwargs = tree_map_only(Tensor, drawn, arguments)
    leaves = [t for t in tree_leaves((args, kwargs, [*weights])) if isinstance(t, Tensor) and t.requires_grad]
    with torch.enable_grad():
        wanted, found = (cast(list[Tensor], tree_leaves(f(*args, **kwargs))) for f in (original, ours))
        require_close("values", wanted, found)
        upstream = [drawn(output).detach() for output in wanted]
        gradients = (
            torch.autograd.grad(y, leaves, upstream, materialize_grads=True) for y in (wanted, found)
        )
        require_close("gradients", next(gradients), next(gradients))


def require_close(what: str, wanted: Iterable[Tensor], found: Iterable[Tensor], eps: float = 0) -> None:
    for theirs, ours in zip(wanted, found, strict=True):
        if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
            raise SpecError(f"our {what} have another shape or type")
        tolerance = max(_ROUNDINGS * max(eps, torch.finfo(theirs.dtype).eps), _LEAST_TOLERANCE)
        error, size = (t.detach().float().norm().item() for t in (ours - theirs, theirs))
        if not error <= tolerance * size:
            raise SpecError(f"our {what} differ by more than {tolerance:.1g} of their size")
