"""PyTorch's tensors, allocator and streams. It is imported only by callers who have imported PyTorch."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray

from opsmith.errors import CallError
from opsmith.run.library import Library
from opsmith.run.operand import HOST, Device, Operand, View
from opsmith.run.places import Place

_ALREADY_CURRENT = nullcontext()


@cache
def device_of(device: torch.device) -> Device:
    if device.type == "cpu":
        return HOST
    if device.type != "cuda":
        raise CallError(f"no target reaches tensors on the device `{device}`")
    return Device("amd" if torch.version.hip else "nvidia", device.index)


def view_of(name: str, tensor: torch.Tensor) -> View:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise CallError(f"`{name}` is sparse or nested, but must be an ordinary strided tensor")
    return View(tuple(tensor.shape), tensor.stride(), str(tensor.dtype).removeprefix("torch."))


def torch_operand(name: str, tensor: torch.Tensor, written: bool) -> Operand:
    if tensor.is_neg():
        if written:
            raise CallError(f"`{name}` is a lazily negated view, so it cannot take a result")
        tensor = tensor.resolve_neg()
    if written and tensor.requires_grad and torch.is_grad_enabled():
        raise CallError(f"`{name}` requires grad, but autograd does not see this call; use opsmith.torch")
    view, device = view_of(name, tensor), device_of(tensor.device)
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise CallError(f"`{name}` is a {type(tensor).__name__}, with no plain memory; use opsmith.torch")
    return Operand(tensor.data_ptr(), view, device, tensor)


def current_stream(device: Device) -> int:
    # The public spelling builds a Stream object, which takes longer than a launch.
    return torch._C._cuda_getCurrentRawStream(device.ordinal) if device.gpu else 0


def made_current(device: Device) -> AbstractContextManager[object]:
    if device.gpu and torch.cuda.current_device() != device.ordinal:
        return torch.cuda.device(device.ordinal)
    return _ALREADY_CURRENT


class TorchPlace(Place):
    """The tensors' device and its current stream. Nothing waits."""

    def __init__(self, library: Library, device: Device) -> None:
        super().__init__(library)
        self._device = device
        self._torch_device = torch.device("cuda", device.ordinal) if device.gpu else torch.device("cpu")
        self.ordinal = device.ordinal
        self.stream = current_stream(device)

    def current(self) -> AbstractContextManager[object]:
        return made_current(self._device)

    def empty(self, view: View) -> Operand:
        dtype = getattr(torch, view.dtype)
        tensor = torch.empty_strided(view.shape, view.strides, dtype=dtype, device=self._torch_device)
        return Operand(tensor.data_ptr(), view, self._device, tensor)

    def scalar(self, value: NDArray[Any]) -> Operand:
        operand = self.empty(super().scalar(value).view)
        operand.owner.fill_(value.item())
        return operand

    def finish(self, written: Sequence[Operand]) -> None:
        # So that autograd notices if it had saved one of them.
        tensors = [operand.owner for operand in written if isinstance(operand.owner, torch.Tensor)]
        torch.autograd.graph.increment_version(tensors)
