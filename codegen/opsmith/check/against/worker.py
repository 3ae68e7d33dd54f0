"""Runs in a process of its own: imports the function, and calls it on PyTorch tensors."""

import dis
import importlib
import inspect
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import reduce
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from opsmith.check.against.messages import CPU, Failure, Greeting, Reply, Request, Strided
from opsmith.check.formats import Array
from opsmith.paths import made_importable

_LONGEST_MESSAGE = 300


def serve(connection: Connection, module: str, name: str, may_use_card: bool) -> None:
    try:
        function = _imported(module, name)
    except Exception as error:  # importing runs the user's code
        connection.send(_failure(error))
        return
    device = "cuda" if may_use_card and torch.cuda.is_available() else "cpu"
    connection.send(greeting(function, torch.cuda.get_device_name() if device == "cuda" else CPU))
    with suppress(EOFError):
        while True:
            connection.send(answer(function, connection.recv(), device))


def answer(function: Callable[..., Any], request: Request, device: str) -> Reply:
    reply = Reply()
    try:
        _call(function, request, device, reply)
    except Exception as error:  # it is the verdict
        reply.failure = _failure(error, is_fatal=device == "cuda" and _card_is_lost())
    return reply


def _imported(module: str, name: str) -> Callable[..., Any]:
    found = importlib.import_module(made_importable(module))
    function: Any = reduce(getattr, name.split("."), found)
    if not callable(function):
        raise TypeError(f"{name} is a {type(function).__name__}, which cannot be called")
    return function  # type: ignore[no-any-return]


def greeting(function: Callable[..., Any], device: str) -> Greeting:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return Greeting(device, None, frozenset())
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    needs = frozenset(p.name for p in named if p.default is p.empty)
    return Greeting(device, None if takes_any else frozenset(p.name for p in named), needs)


def _call(function: Callable[..., Any], request: Request, device: str, reply: Reply) -> None:
    placed = {name: _placed(strided, device) for name, strided in request.inputs.items()}
    inputs = {name: tensor.requires_grad_(name in request.wrt) for name, (tensor, _) in placed.items()}
    outputs = _named(function(**inputs, **request.scalars), request.outputs)
    reply.outputs = {name: _fetched(tensor) for name, tensor in outputs.items()}
    reply.changed_inputs = [
        name
        for name, (_, buffer) in placed.items()
        if (_fetched(buffer) != request.inputs[name].buffer).any()
    ]
    if not request.upstream or any(
        outputs[n].shape.numel() != torch.Size(g.shape).numel() for n, g in request.upstream.items()
    ):
        return
    flowing = [name for name in request.upstream if outputs[name].requires_grad]
    upstream = [
        _placed(request.upstream[n], device)[0].to(outputs[n].dtype).reshape(outputs[n].shape)
        for n in flowing
    ]
    wrt = [inputs[name] for name in request.wrt]
    found = (
        torch.autograd.grad([outputs[name] for name in flowing], wrt, upstream, allow_unused=True)
        if flowing
        else [None] * len(wrt)
    )
    reply.gradients = {
        name: None if gradient is None else _fetched(gradient)
        for name, gradient in zip(request.wrt, found, strict=True)
    }


def _placed(strided: Strided, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The tensor, and all the bytes round it."""
    buffer = torch.tensor(strided.buffer, device=device)
    elements = buffer.view(getattr(torch, strided.dtype))
    return elements.as_strided(strided.shape, strided.strides, strided.offset).detach(), buffer


def _named(returned: Any, names: tuple[str, ...]) -> dict[str, torch.Tensor]:
    """Further results, such as saved statistics, are ignored."""
    if not isinstance(returned, Mapping):
        returned = dict(
            zip(names, returned if isinstance(returned, tuple | list) else [returned], strict=False)
        )
    for name in names:
        if not isinstance(returned.get(name), torch.Tensor):
            raise RuntimeError(f"it returned no tensor for `{name}`; the outputs are {', '.join(names)}")
    return {name: returned[name] for name in names}


def _fetched(tensor: torch.Tensor) -> Array:
    dense = tensor.detach().to_dense().cpu()
    return (dense.double() if dense.is_floating_point() else dense).numpy().copy()


def _card_is_lost() -> bool:
    """After a bad access or a failed assertion, every further call on the card fails."""
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def _failure(error: Exception, is_fatal: bool = False) -> Failure:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    is_raised = (
        last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )
    is_deliberate = isinstance(error, NotImplementedError | AssertionError) or (
        is_raised and isinstance(error, ValueError | TypeError)
    )
    libraries = (str(Path(torch.__file__).parent), str(Path(importlib.__file__).parent), __file__, "<")
    own = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(libraries)]
    message = str(error).strip().partition("\n")[0][:_LONGEST_MESSAGE]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return Failure(f"{type(error).__name__}{': ' * bool(message)}{message}{where}", is_deliberate, is_fatal)
