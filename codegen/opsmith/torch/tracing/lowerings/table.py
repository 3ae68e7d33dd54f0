"""The tables that the modules beside this one fill. They are keyed by an op's name, for all its overloads."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

# From a builder and the op's arguments, with values for tensors, to the values of its results.
LOWERINGS: dict[str, Callable[..., Any]] = {}
# Ops in terms of other PyTorch ops, where PyTorch has no decomposition or one that does not suit.
REWRITES: dict[str, Callable[..., Any]] = {}
# For a view: from a builder, the base, the view's new value and the view's other arguments to the new base.
WRITE_BACKS: dict[str, Callable[..., Any]] = {}


def _adder(table: dict[str, Callable[..., Any]]) -> Callable[..., Callable[[Function], Function]]:
    def add(*names: str) -> Callable[[Function], Function]:
        def decorate(function: Function) -> Function:
            table.update(dict.fromkeys(names, function))
            return function

        return decorate

    return add


lowers, rewrites, writes_back = _adder(LOWERINGS), _adder(REWRITES), _adder(WRITE_BACKS)
