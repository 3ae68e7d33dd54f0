"""A rotary embedding is a function that an attention module's forward calls by a global name.

Other instances must go on calling the original, so each gets a copy of its forward with other globals.
"""

import inspect
import re
from collections.abc import Mapping
from functools import cache
from types import CellType, FunctionType
from typing import Any

import torch
from torch import nn

from opsmith.errors import SpecError
from opsmith.torch.fusing import fuse
from opsmith.torch.patching.trial import Arguments, Forward, Kind, compare

_NAME = re.compile("rotary|rope(?![a-z])", re.IGNORECASE)
_fused = cache(fuse)


class _Globals(dict[str, Any]):
    """Names that it lacks follow the real globals, also where those change."""

    def __init__(self, real: dict[str, Any], changes: Mapping[str, Any]) -> None:
        super().__init__({name: real[name] for name in ("__name__", "__builtins__")}, **changes)
        self._real = real

    def __missing__(self, name: str) -> Any:
        return self._real[name]


def _with_globals(function: Any, changes: Mapping[str, Any]) -> Forward:
    """A decorator's wrapper is copied too, and closes over the copy of what it wraps."""
    names, cells = function.__globals__, function.__closure__
    if inner := getattr(function, "__wrapped__", None):
        copy = CellType(_with_globals(inner, changes))
        cells = tuple(copy if cell == CellType(inner) else cell for cell in cells or ())
    else:
        names = _Globals(names, changes)
    twin = FunctionType(function.__code__, names, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


def _called(module: nn.Module) -> dict[str, Any]:
    forward = inspect.unwrap(type(module).forward)
    if not isinstance(forward, FunctionType):
        return {}
    known = (
        (name, forward.__globals__.get(name)) for name in forward.__code__.co_names if _NAME.search(name)
    )
    return {name: value for name, value in known if callable(value) and not isinstance(value, type)}


def _label(module: nn.Module) -> str | None:
    return next(iter(_called(module)), None)


def _forward(module: nn.Module) -> Forward:
    name, function = next(iter(_called(module).items()))
    return _with_globals(type(module).forward, {name: _fused(function)})


def _check(module: nn.Module, arguments: Arguments | None) -> None:
    name, function = next(iter(_called(module).items()))
    calls: list[Arguments] = []

    def noted(*args: Any, **kwargs: Any) -> Any:
        calls.append((args, kwargs))
        return function(*args, **kwargs)

    if arguments:
        with torch.no_grad():
            _with_globals(type(module).forward, {name: noted})(module, *arguments[0], **arguments[1])
    if not calls:
        raise SpecError("a sample call of the model did not reach it")
    for call in calls:
        compare(function, _fused(function), call)


KIND = Kind(_label, _forward, _check)
