"""The part of `opsmith new --from` that needs PyTorch."""

import ast
import pkgutil
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opsmith.errors import OpsmithError
from opsmith.paths import made_importable
from opsmith.torch.tracing import spec_text
from opsmith.torch.tracing.program import signature_of

_TENSOR = re.compile(r"(\w*)\[([\d\s,]*)\]")
_NAMED = re.compile(r"(?:(\w+)=)?(.*)", re.DOTALL)
_USUAL = "float32[4,64]"


def traced_spec(op: str, reference: str, examples: Sequence[str]) -> str:
    function = _imported(reference)
    args, kwargs = [], {}
    for example in examples or [_USUAL] * _required_arguments(function):
        ((name, text), *_) = _NAMED.findall(example)
        if name:
            kwargs[name] = _value(text)
        else:
            args.append(_value(text))
    try:
        return spec_text(function, args, kwargs, op)
    except OpsmithError:
        raise
    except Exception as error:
        given = " ".join(examples) or f"{_USUAL} for each argument; give others with --example"
        raise OpsmithError(f"{reference} fails on {given}: {type(error).__name__}: {error}") from None


def _imported(reference: str) -> Callable[..., Any]:
    module, _, name = reference.rpartition(":")
    if not (module and name):
        raise OpsmithError(f"--from takes MODULE:FUNCTION, not `{reference}`")
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(f"{made_importable(module)}:{name}")
    except Exception as error:
        raise OpsmithError(f"cannot import {reference}: {type(error).__name__}: {error}") from None
    if isinstance(function, type) or not callable(function):
        raise OpsmithError(f"{reference} is neither a function nor an instance of a module")
    return function


def _required_arguments(function: Callable[..., Any]) -> int:
    if (signature := signature_of(function)) is None:
        return 1
    parameters = signature.parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def _value(text: str) -> Any:
    match = _TENSOR.fullmatch(text)
    if match and isinstance(dtype := getattr(torch, match[1], None), torch.dtype):
        # Only the shape counts, so one element serves for all.
        return torch.zeros((), dtype=dtype).expand([int(size) for size in re.findall(r"\d+", match[2])])
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        raise OpsmithError(f"`{text}` is neither a tensor, such as {_USUAL}, nor a Python literal") from None
