"""What the dispatcher calls: the library for real tensors, and shapes alone for fake ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from opsmith.errors import CallError
from opsmith.run import Library, Op
from opsmith.run.arguments import in_context
from opsmith.run.frame import Frame
from opsmith.run.layout import View
from opsmith.run.operand import Device
from opsmith.run.torch_place import TORCH_TYPES, current_stream, device_of, made_current
from opsmith.torch.schema import Request, Schema

_MOST_PLANS = 1024
_NOTHING = View((0,), (1,), "float32")


class _Plan(NamedTuple):
    """All of a call that does not depend on addresses. `read` and `written` are positions."""

    frame: Frame
    library: Library
    device: Device
    allocators: list[Callable[[], torch.Tensor]]
    read: list[int]
    written: list[int]


class Kernel:
    def __init__(self, op: Op[Any, Any], schema: Schema) -> None:
        self._op = op
        self._schema = schema
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        params = enumerate(op.signature.params, schema.params.start)
        self._sizes = [position for position, param in params if param.name in op.signature.shape_params]

    def run(self, *arguments: Any) -> Any:
        params = self._schema.params
        key = arguments[params.stop :]
        for position in self._sizes:
            key += (arguments[position],)
        for tensor in arguments[: params.start]:
            key += (None,) if tensor is None else (tensor.shape, tensor.stride(), tensor.dtype, tensor.device)
        try:
            frame, library, device, allocators, read, written = self._plans.get(key) or self._plan(
                key, arguments
            )
            results = [allocate() for allocate in allocators]
            addresses = [arguments[i].data_ptr() for i in read] + [results[i].data_ptr() for i in written]
            call = frame.fill(addresses, arguments[params])
            with made_current(device):
                handle = library.handle(device.ordinal)
                if size := frame.workspace_bytes(handle, call):
                    # The allocator hands it out again only to later work on the same stream.
                    workspace = results[0].new_empty(size, dtype=torch.uint8)
                    call.workspace, call.workspace_bytes = workspace.data_ptr(), size
                handle.run(frame.op, call, current_stream(device))
        except CallError as error:
            raise in_context(error, self._schema.signature, self._schema.direction) from None
        return tuple(results) if len(results) > 1 else results[0]

    def fake(self, *arguments: Any) -> Any:
        schema = self._schema
        try:
            request = schema.read(arguments)
            results = [allocate() for allocate in self._allocators(request, schema.views(request))]
        except CallError as error:
            raise in_context(error, schema.signature, schema.direction) from None
        return tuple(results) if len(results) > 1 else results[0]

    def _allocators(self, request: Request, views: dict[str, View]) -> list[Callable[[], torch.Tensor]]:
        chosen = [views[name] if name in request.wanted else _NOTHING for name in self._schema.results]
        return [
            partial(torch.empty_strided, shape, strides, dtype=TORCH_TYPES[dtype], device=request.device)
            for shape, strides, dtype in chosen
        ]

    def _plan(self, key: tuple[Any, ...], arguments: Sequence[Any]) -> _Plan:
        schema = self._schema
        request = schema.read(arguments)
        views = schema.views(request)
        operands = schema.signature.variants[request.position].operands[schema.direction]
        read = [name for name in operands if name in request.tensors]
        device = device_of(request.device)
        plan = _Plan(
            Frame(schema.signature, schema.direction, request.position, views, [*read, *request.wanted]),
            self._op.library_for(device.gpu or "emulator"),
            device,
            self._allocators(request, views),
            [schema.tensors.index(name) for name in read],
            [schema.results.index(name) for name in request.wanted],
        )
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        return plan
