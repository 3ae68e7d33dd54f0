"""`patch`: puts our kernels into a model, by reading its modules' own `forward`.

Each of `norms`, `gates`, `rotary` and `loss` finds one kind of part, and offers another forward for it.
"""

import inspect
import warnings
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import nn

from opsmith.errors import SpecError
from opsmith.torch.patching import gates, loss, norms, rotary
from opsmith.torch.patching.trial import Arguments, Forward, Kind, evaluating, observed_calls
from opsmith.torch.tracing.program import is_tracing

_KINDS = (norms.KIND, gates.KIND, rotary.KIND, loss.KIND)


def patch(model: nn.Module) -> dict[str, int]:
    """Replace a model's norms, gated activations, rotary embedding and loss, in place.

    Returns how many of each were replaced. Each is first compared with what it replaces. One that differs or
    cannot be traced is left alone, with a warning.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"patch takes a torch.nn.Module, not a {type(model).__name__}")
    replaced, left = Counter[str](), Counter[tuple[str, str]]()
    chosen: dict[nn.Module, Kind] = {}
    with evaluating(model):
        calls: dict[nn.Module, Arguments] = {}
        try:
            calls = observed_calls(model)
        except Exception as error:
            left["sample call", _cause(error)] += 1
        for module in model.modules():
            if isinstance(vars(module).get("forward"), _Replacement):
                continue
            for kind in _KINDS:
                if not (label := kind.label(module)):
                    continue
                try:
                    if "forward" in vars(module):
                        raise SpecError("something else has replaced its forward")
                    kind.check(module, calls.get(module))
                except Exception as error:  # The model's own code runs here, and may raise anything.
                    left[label, _cause(error)] += 1
                else:
                    replaced[label] += 1
                    chosen[module] = kind
                break
    for module, kind in chosen.items():
        module.forward = _Replacement(module, kind.forward)
    for (label, cause), count in left.items():
        warnings.warn(f"opsmith left {count} {label} as it is: {cause}", stacklevel=2)
    if not replaced:
        warnings.warn(f"opsmith replaced nothing in this {type(model).__name__}", stacklevel=2)
    return dict(replaced)


def _cause(error: Exception) -> str:
    if isinstance(error, SpecError):
        return str(error).removeprefix("error: ")
    return f"{type(error).__name__}: {error}"


class _Replacement:
    """The `forward` of one instance. It is made again in a copy or a pickle of that instance."""

    def __init__(self, module: nn.Module, make: Callable[[nn.Module], Forward]) -> None:
        self._module, self._make = module, make

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._module, self._make)

    @property
    def __signature__(self) -> inspect.Signature:
        """Hugging Face's `generate` and `Trainer` choose their arguments by it."""
        return inspect.signature(type(self._module).forward.__get__(self._module))

    @cached_property
    def _forward(self) -> Forward:
        return self._make(self._module)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module = self._module
        # A compiler fuses the original with its neighbours, which it could not do with our kernels.
        if torch.compiler.is_compiling() or is_tracing():
            return type(module).forward(module, *args, **kwargs)
        return self._forward(module, *args, **kwargs)
