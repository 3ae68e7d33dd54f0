"""What the dispatcher calls: the library for real tensors, and shapes alone for fake ones."""

from collections.abc import Sequence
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
    torch_device: torch.device
    layouts: list[tuple[Any, Any, torch.dtype]]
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
        schema = self._schema
        key = (
            *[
                t if t is None else (t.shape, t.stride(), t.dtype, t.device)
                for t in arguments[: len(schema.tensors)]
            ],
            *[arguments[position] for position in self._sizes],
            *arguments[schema.params.stop :],
        )
        try:
            frame, library, device, torch_device, layouts, read, written = self._plans.get(key) or self._plan(
                key, arguments
            )
            results = [
                torch.empty_strided(*layout[:2], dtype=layout[2], device=torch_device) for layout in layouts
            ]
            addresses = [arguments[i].data_ptr() for i in read] + [results[i].data_ptr() for i in written]
            call = frame.fill(addresses, arguments[schema.params])
            with made_current(device):
                handle = library.handle(device.ordinal)
                if size := frame.workspace_bytes(handle, call):
                    # The allocator hands it out again only to later work on the same stream.
                    workspace = torch.empty(size, dtype=torch.uint8, device=torch_device)
                    call.workspace, call.workspace_bytes = workspace.data_ptr(), size
                handle.run(schema.signature.name, call, current_stream(device))
        except CallError as error:
            raise in_context(error, schema.signature, schema.direction) from None
        return tuple(results) if len(results) > 1 else results[0]

    def fake(self, *arguments: Any) -> Any:
        schema = self._schema
        try:
            request = schema.read(arguments)
            layouts = self._layouts(request, schema.views(request))
        except CallError as error:
            raise in_context(error, schema.signature, schema.direction) from None
        device = next(iter(request.tensors.values())).device
        results = [torch.empty_strided(*layout[:2], dtype=layout[2], device=device) for layout in layouts]
        return tuple(results) if len(results) > 1 else results[0]

    def _layouts(self, request: Request, views: dict[str, View]) -> list[tuple[Any, Any, torch.dtype]]:
        chosen = [views[name] if name in request.wanted else _NOTHING for name in self._schema.results]
        return [(view.shape, view.strides, TORCH_TYPES[view.dtype]) for view in chosen]

    def _plan(self, key: tuple[Any, ...], arguments: Sequence[Any]) -> _Plan:
        schema = self._schema
        request = schema.read(arguments)
        views = schema.views(request)
        operands = schema.signature.variants[request.position].operands[schema.direction]
        read = [name for name in operands if name in request.tensors]
        torch_device = next(iter(request.tensors.values())).device
        device = device_of(torch_device)
        plan = _Plan(
            Frame(schema.signature, schema.direction, request.position, views, [*read, *request.wanted]),
            self._op.library_for(device.gpu or "emulator"),
            device,
            torch_device,
            self._layouts(request, views),
            [schema.tensors.index(name) for name in read],
            [schema.results.index(name) for name in request.wanted],
        )
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        return plan
