"""A norm is traced whole."""

from functools import cache, partial

from torch import nn

from opsmith.errors import SpecError
from opsmith.torch.fusing import fuse
from opsmith.torch.patching.trial import Arguments, Forward, Kind, compare, rows_for

_ANY_WIDTH = 64
# The instances of a class share their traces, as far as their attributes are the same.
_fused = cache(fuse)


def _label(module: nn.Module) -> str | None:
    """A module without children that calls itself a norm, or whose only weights are vectors."""
    name, ranks = type(module).__name__, {weight.ndim for weight in module.parameters()}
    is_norm = "norm" in name.lower() or ranks == {1}
    is_leaf = not any(module.children()) and type(module).forward is not nn.Module.forward
    return name if is_norm and is_leaf and not type(module).__module__.startswith("opsmith.") else None


def _forward(module: nn.Module) -> Forward:
    return _fused(type(module).forward)


def _check(module: nn.Module, arguments: Arguments | None) -> None:
    if getattr(module, "track_running_stats", False):
        raise SpecError("it keeps running statistics")
    shapes = [weight.shape for weight in module.parameters()]
    shape = shapes[0] if shapes else getattr(module, "normalized_shape", [_ANY_WIDTH])
    ours = partial(_forward(module), module)
    compare(module.forward, ours, arguments or rows_for(module, shape), module.parameters())


KIND = Kind(_label, _forward, _check)
