"""Everything that a call can read: its arguments, and what the function reaches by closures, globals and
attributes. A trace bakes in all of it but the tensors, so `fuse` looks at it again on each call.
"""

import functools
import operator
import sys
import types
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

PLAIN = (
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    type(None),
    range,
    Enum,
    np.generic,
    torch.dtype,
    torch.device,
)
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "opsmith", "einops"}
_MODULE_INTERNALS = frozenset(vars(nn.Module())) - {"training"}
_MODULE_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_MOST_STEPS = 4096


class Step(NamedTuple):
    """How to get a value from an earlier one. The first values are the function and its arguments."""

    parent: int
    is_item: bool
    key: Any


def follow(steps: Sequence[Step], roots: Sequence[Any]) -> list[Any]:
    values = list(roots)
    for parent, is_item, key in steps:
        values.append(values[parent][key] if is_item else getattr(values[parent], key))
    return values


def fingerprint(value: Any) -> Any:
    """What a trace may depend on in a value that is no tensor, beyond the values that steps lead to."""
    kind: type = type(value)
    take = fingerprinter(kind)
    return kind, take and take(value)


def _itself(value: Any) -> Any:
    return value


_FINGERPRINTERS: tuple[tuple[Any, Callable[[Any], Any] | None], ...] = (
    (float, float.hex),  # Tells 0 from -0, and NaN equals itself.
    (PLAIN, _itself),
    (types.FunctionType, operator.attrgetter("__code__")),
    (OrderedDict, len),
    (dict, lambda value: len(value) if "__builtins__" not in value else 0),
    (tuple | list, len),
    (type | types.ModuleType | types.BuiltinFunctionType | types.MethodDescriptorType, _itself),
    (np.ndarray, lambda value: (value.dtype, value.shape, value.tobytes())),
    (set | frozenset, frozenset),
    (slice, repr),
    (nn.Module, lambda value: len(value.__dict__)),
    (types.MethodType | functools.partial, None),
)


@functools.lru_cache(maxsize=1024)
def fingerprinter(kind: type) -> Callable[[Any], Any] | None:
    """What tells values of one type apart, if anything does. A call asks this many times."""
    for kinds, take in _FINGERPRINTERS:
        if issubclass(kind, kinds):
            return take
    # Ours, such as a patched forward, belong to one module, which a trace must not keep alive.
    if issubclass(kind, Callable) and _is_library(kind) and not kind.__module__.startswith("opsmith."):  # type: ignore[arg-type]
        return lambda value: None if hasattr(value, "__wrapped__") else value
    return None


def _is_library(thing: Any) -> bool:
    name = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0] in _LIBRARIES


def _names_in(code: types.CodeType) -> set[str]:
    """The globals and attributes that code may read, by name or through getattr."""
    names = {*code.co_names, *(c for c in code.co_consts if isinstance(c, str) and c.isidentifier())}
    return names.union(*(_names_in(c) for c in code.co_consts if isinstance(c, types.CodeType)))


class Survey:
    """Finds the steps from some roots. Of an object it takes the attributes that code on the way names."""

    def __init__(self, roots: Sequence[Any], labels: Sequence[str]) -> None:
        self._names = {"__call__", "forward"}
        known = 0
        while known != len(self._names):
            known = len(self._names)
            self._search(roots, labels)
        self.fingerprints = [id(v) if isinstance(v, torch.Tensor) else fingerprint(v) for v in self.values]

    def _search(self, roots: Sequence[Any], labels: Sequence[str]) -> None:
        self.values, self.labels = list(roots), list(labels)
        self.steps: list[Step] = []
        expanded: set[int] = set()
        for position, value in enumerate(self.values):
            if id(value) in expanded or len(self.steps) > _MOST_STEPS:
                continue
            expanded.add(id(value))
            label = self.labels[position]

            def add(is_item: bool, key: Any, label: str, parent: int = position) -> int:
                step = Step(parent, is_item, key)
                self.values += follow([step._replace(parent=0)], [self.values[parent]])[1:]
                self.steps.append(step)
                self.labels.append(label)
                return len(self.values) - 1

            if isinstance(value, types.FunctionType):
                for table in self._add_function(value, add):
                    expanded.add(id(self.values[table]))
            else:
                for is_item, key in self._children(value):
                    is_hidden = not is_item and (key.startswith("__") or key in _MODULE_TABLES)
                    add(is_item, key, label if is_hidden else f"{label}_{key}".strip("_"))

    def _add_function(self, function: types.FunctionType, add: Callable[..., int]) -> Iterator[int]:
        """Yields the tables that it has taken all that matters from."""
        names = _names_in(function.__code__)
        self._names |= names
        if _is_library(function) and not hasattr(function, "__wrapped__"):
            return
        for attribute in ("__defaults__", "__kwdefaults__"):
            if getattr(function, attribute):
                add(False, attribute, "default")
        if function.__closure__:
            yield (cells := add(False, "__closure__", ""))
            for index, name in enumerate(function.__code__.co_freevars):
                if name != "__class__" and function.__closure__[index] != types.CellType():
                    yield (cell := add(True, index, "", cells))
                    add(False, "cell_contents", name, cell)
        if (used := sorted(names & function.__globals__.keys())) and not _is_library_code(function):
            yield (table := add(False, "__globals__", ""))
            for name in used:
                add(True, name, name, table)

    def _children(self, value: Any) -> list[tuple[bool, Any]]:
        if isinstance(value, (*PLAIN, torch.Tensor, np.ndarray)):
            return []
        if isinstance(value, tuple | list):
            return [(True, index) for index in range(len(value))]
        if isinstance(value, Mapping):
            return [(True, key) for key in value]
        if isinstance(value, types.MethodType):
            return [(False, "__func__"), (False, "__self__")]
        if isinstance(value, functools.partial):
            return [(False, name) for name in ("func", "args", "keywords")]
        if isinstance(value, type | types.ModuleType) and _is_library(value):
            return []
        return [(False, name) for name in self._attributes(value)]

    def _attributes(self, value: Any) -> list[str]:
        classes = [
            c for c in (value if isinstance(value, type) else type(value)).__mro__ if c is not nn.Module
        ]
        is_module = isinstance(value, nn.Module)
        found = {*getattr(value, "__dict__", ())} & {*self._names, "__wrapped__"}
        for owner in classes:
            if is_module or not _is_library(owner):
                for name in self._names & vars(owner).keys():
                    member = vars(owner)[name]
                    # Getting a property would run it, so its code only adds to the names.
                    if isinstance(member, property | functools.cached_property):
                        getter: Any = member.fget if isinstance(member, property) else member.func
                        self._names |= _names_in(getter.__code__) if hasattr(getter, "__code__") else set()
                    elif not name.startswith("__") or (name == "__call__" and owner is not object):
                        found.add(name)
                    # A method that only super() reaches reads attributes too.
                    if isinstance(member, types.FunctionType):
                        self._names |= _names_in(member.__code__)
        if is_module:
            found = (found - _MODULE_INTERNALS) | {"training", *_MODULE_TABLES}
        return sorted(name for name in found if hasattr(value, name))


def _is_library_code(function: types.FunctionType) -> bool:
    """A wrapper takes the `__module__` of what it wraps, but keeps its own globals."""
    return str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES
