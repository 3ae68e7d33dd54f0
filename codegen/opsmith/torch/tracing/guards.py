"""Reads what a trace depends on, in each call of a fused function.

Decoding a token makes dozens of such calls, and waits for the host. So the loops over the steps and the kinds
of value are run once, and write a function without any. No user's text goes into its source.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith.torch.tracing.surroundings import Step, fingerprinter

# Takes the function and its arguments. Gives the values of the survey, what a trace bakes in for certain, and
# the tensors' shapes; or None if a value is not of the type that it was written for.
Guard = Callable[..., tuple[list[Any], tuple[Any, ...], tuple[Any, ...]] | None]


def guard_for(steps: tuple[Step, ...], values: Sequence[Any]) -> Guard:
    kinds: Any = tuple(Tensor if isinstance(value, Tensor) else type(value) for value in values)
    return _guard(steps, kinds)


@functools.lru_cache(maxsize=1024)
def _guard(steps: tuple[Step, ...], kinds: tuple[type, ...]) -> Guard:
    scope: dict[str, Any] = {"Tensor": Tensor, "torch": torch, "autocast": _autocast, "ties": _ties}

    def constant(value: Any) -> str:
        scope[name := f"c{len(scope)}"] = value
        return name

    names = [f"v{i}" for i in range(len(kinds))]
    roots = len(kinds) - len(steps)
    lines = [
        f"{name} = v{parent}[{constant(key)}]" if is_item else f"{name} = getattr(v{parent}, {constant(key)})"
        for name, (parent, is_item, key) in zip(names[roots:], steps, strict=True)
    ]
    tests, shapes, shared = [], [], []
    facts = [constant(object()), "torch.is_grad_enabled()", "torch.get_default_dtype()"]
    facts.append("torch._C._is_any_autocast_enabled() and autocast()")
    for position, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        if issubclass(kind, torch.nn.Module) or (kind is Tensor and position >= roots):
            shared.append(name)
        if kind is Tensor:
            tests.append(f"isinstance({name}, Tensor)")
            facts += [f"{name}.{fact}" for fact in ("dtype", "device", "ndim", "requires_grad")]
            shapes.append(f"{name}.shape")
            continue
        tests.append(f"type({name}) is {constant(kind)}")
        if take := _unless_finite if kind is float and position < roots else fingerprinter(kind):
            facts.append(f"{constant(take)}({name})")
    # The survey goes through an object once, and a trace reads a tied weight by one of its names.
    facts.append(f"ties({', '.join(f'id({name})' for name in shared)})")
    lines.append(f"if {' and '.join(tests)}: return [{', '.join(names)}], {_tuple(facts)}, {_tuple(shapes)}")
    exec(f"def guard({', '.join(names[:roots])}):\n    " + "\n    ".join(lines), scope)
    guard: Guard = scope["guard"]
    return guard


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _unless_finite(argument: float) -> Any:
    return math.isfinite(argument) or argument.hex()


def _autocast() -> tuple[Any, ...]:
    return tuple(
        torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cuda", "cpu")
    )


def _ties(*identities: int) -> tuple[int, ...]:
    return tuple(map(identities.index, identities))
