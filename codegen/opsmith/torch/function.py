"""The function that users call: defaults, names and autocast in front of an operator.

torch.compile traces it, so it closes over plain tuples only, and leaves the native path alone.
"""

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch.compiler import is_compiling

from opsmith.torch.native import Native
from opsmith.torch.schema import Schema

_REQUIRED = inspect.Parameter.empty


def _unify_types(
    values: list[Any], whole: tuple[int, ...], partial: tuple[int, ...], state: tuple[int, ...]
) -> None:
    """Under autocast, tensors of several types meet. They take the widest, but a weight may stay float32.

    A cast of state would take the update in its place, so the others follow that.
    """
    state_types = [values[i].dtype for i in whole if i in state and values[i] is not None]
    whole_types = state_types or [values[i].dtype for i in whole if values[i] is not None]
    types = whole_types or [values[i].dtype for i in partial if values[i] is not None]
    dtype = functools.reduce(torch.promote_types, types) if types else torch.float32
    for i in (*whole, *partial):
        if values[i] is not None and values[i].dtype != dtype and i not in state:
            values[i] = values[i].to(dtype if i in whole else torch.float32)


def _numbers_to_tensors(
    values: list[Any], single: tuple[tuple[int, Any], ...], whole: tuple[int, ...]
) -> None:
    tensors = [value for value in (*[values[i] for i in whole], *values) if isinstance(value, torch.Tensor)]
    for i, dtype in single:
        if tensors and isinstance(values[i], int | float):
            open_type = torch.promote_types(tensors[0].dtype, torch.float32)
            values[i] = torch.full((), values[i], dtype=dtype or open_type, device=tensors[0].device)


def user_function(schema: Schema, operator: Callable[..., Any], native: Native) -> Callable[..., Any]:
    signature, variants = schema.signature, schema.signature.variants
    label = signature.name
    names = tuple(schema.defaults)
    spellings = tuple(signature.spellings[name] for name in names)
    defaults = tuple(schema.defaults.values())

    declared = [[v.tensors[name] for v in variants if name in v.tensors] for name in schema.tensors]
    open_typed = [i for i, tensors in enumerate(declared) if not any(tensor.dtype for tensor in tensors)]
    state = tuple(i for i in open_typed if names[i] in schema.mutated)
    partial = tuple(i for i in open_typed if all(tensor.partial for tensor in declared[i]))
    whole = tuple(i for i in open_typed if i not in partial)
    single = tuple(
        (i, getattr(torch, t[0].dtype or "", None))
        for i, t in enumerate(declared)
        if not t[0].axes and names[i] not in schema.mutated
    )
    tensor_count, has_reduced_outputs = len(schema.tensors), schema.has_reduced_outputs
    output_count = len({tensor.name for variant in variants for tensor in variant.outputs})
    result_count, first_mode = len(schema.results), schema.modes.start
    picks = tuple(schema.outputs.items()) if schema.mutated else ()

    def function(*positional: Any, **named: Any) -> Any:
        is_eager = not is_compiling()
        if is_eager and (results := native.call(positional, named)) is not NotImplemented:
            return results
        if len(positional) > len(names):
            raise TypeError(f"{label}() takes at most {len(names)} arguments: {', '.join(spellings)}")
        values = list(positional)
        for i in range(len(positional), len(names)):
            values.append(named.pop(names[i] if names[i] in named else spellings[i], defaults[i]))
            if values[i] is _REQUIRED:
                raise TypeError(f"{label}() is missing `{spellings[i]}`")
        if named:
            raise TypeError(f"{label}() got `{next(iter(named))}` twice, or has no such argument")
        for value in values:
            if isinstance(value, torch.fx.Proxy):
                # One node stands for all that follows, which depends on what only a real call knows.
                return value.tracer.create_proxy("call_function", function, tuple(values), {})
        if single:
            _numbers_to_tensors(values, single, whole)

        autocast = False
        for value in values[:tensor_count]:
            if isinstance(value, torch.Tensor):
                autocast = torch.is_autocast_enabled("cuda" if value.is_cuda else "cpu")
                break
        if autocast:
            _unify_types(values, whole, partial, state)
        arguments = (*values, autocast) if has_reduced_outputs else tuple(values)
        if not is_eager or (results := native.operate(arguments)) is NotImplemented:
            results = operator(*arguments)
        for choice, positions in picks:
            if choice == tuple(values[first_mode:]):
                found = (
                    *([results] if result_count == 1 else [results[i] for i in range(result_count)]),
                    *values,
                )
                return found[positions[0]] if output_count == 1 else tuple([found[i] for i in positions])
        if result_count == 1:
            return results
        return results[0] if output_count == 1 else results[:output_count]

    vars(function).update(
        operator=operator, _native=native, __signature__=_python_signature(spellings, defaults)
    )
    return _named(function, label)


def as_method(function: Callable[..., Any], owner: object) -> Callable[..., Any]:
    """The same function as a method of `owner`, and as its attribute."""

    @functools.wraps(function)
    def method(_owner: object, /, *positional: Any, **named: Any) -> Any:
        return function(*positional, **named)

    first = inspect.Parameter("_owner", inspect.Parameter.POSITIONAL_ONLY)
    others = inspect.signature(function).parameters.values()
    vars(method)["__signature__"] = inspect.Signature([first, *others])
    bound = vars(owner)[function.__name__] = MethodType(_named(method, function.__name__), owner)
    return bound


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    # torch.compile keeps a few graphs for each code object, so the ops must not share one.
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    return function


def _python_signature(names: tuple[str, ...], defaults: tuple[Any, ...]) -> inspect.Signature:
    """Python cannot show a required argument after an optional one, but as one that is passed by name."""
    parameters = []
    by_name = optional = False
    for name, default in zip(names, defaults, strict=True):
        by_name |= optional and default is _REQUIRED
        optional |= default is not _REQUIRED
        kind = inspect.Parameter.KEYWORD_ONLY if by_name else inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(inspect.Parameter(name, kind, default=default))
    return inspect.Signature(parameters)
