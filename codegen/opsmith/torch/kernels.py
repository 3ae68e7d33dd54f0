"""What the dispatcher calls: the library's kernels for real tensors, and its shape rules for fake ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from opsmith.errors import CallError
from opsmith.run import Library, Op
from opsmith.run.arguments import given_tensors, in_context, shape_params, variant_position
from opsmith.run.frame import Frame
from opsmith.run.operand import Device, View, common_device
from opsmith.run.torch_place import current_stream, device_of, made_current, view_of
from opsmith.torch.recording import as_returned
from opsmith.torch.schema import Schema
from opsmith.torch.symbolic import example_view, symbolic_views

_MOST_PLANS = 1024
_NOTHING = View((0,), (1,), "float32")


class Request(NamedTuple):
    """The arguments of one call, checked by the library. `position` is that of the variant."""

    position: int
    given: dict[str, View]
    device: torch.device
    library: Library
    frame: Frame


class _Plan(NamedTuple):
    """All of a call that does not depend on addresses.

    `read` and `state` are positions among the arguments, and `written` among the results and then the state.
    """

    frame: Frame
    library: Library
    device: Device
    allocators: list[Callable[[], torch.Tensor]]
    read: list[int]
    written: list[int]
    state: list[int]


class Kernel:
    """`name` is that of the op's forward operator. `on_library` hears of each new build that it runs."""

    def __init__(self, name: str, op: Op[Any, Any], schema: Schema) -> None:
        self.name = name
        self._op = op
        self.schema = schema
        self.on_library: Callable[[bool, Library], None] = lambda is_gpu, library: None
        self._announced: dict[bool, object] = {}
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        params = enumerate(op.signature.params, schema.params.start)
        self._sizes = [position for position, param in params if param.name in op.signature.shape_params]

    def run(self, *arguments: Any) -> Any:
        params = self.schema.params
        key = arguments[params.stop :]
        for position in self._sizes:
            key += (arguments[position],)
        for tensor in arguments[: params.start]:
            key += (None,) if tensor is None else (tensor.shape, tensor.stride(), tensor.dtype, tensor.device)
        try:
            frame, library, device, allocators, read, written, state = self._plans.get(key) or self._plan(
                key, arguments
            )
            results = [allocate() for allocate in allocators]
            targets = results + [arguments[i] for i in state] if state else results
            addresses = [arguments[i].data_ptr() for i in read] + [targets[i].data_ptr() for i in written]
            call = frame.fill(addresses, arguments[params])
            with made_current(device):
                handle = library.handle(device.ordinal)
                if size := frame.workspace_bytes(handle, call):
                    # The allocator hands it out again only to later work on the same stream.
                    workspace = targets[0].new_empty(size, dtype=torch.uint8)
                    call.workspace, call.workspace_bytes = workspace.data_ptr(), size
                handle.run(frame.op, call, current_stream(device))
        except CallError as error:
            raise in_context(error, self.schema.signature, self.schema.direction) from None
        if self._announced.get(is_gpu := bool(device.gpu)) is not library.symbols:
            self._announced[is_gpu] = library.symbols
            self.on_library(is_gpu, library)
        if state:
            # So that autograd notices if it had saved the old state.
            torch.autograd.graph.increment_version(targets[len(results) :])
        return as_returned(results)

    def fake(self, *arguments: Any) -> Any:
        try:
            request = self.request(arguments)
        except CallError as error:
            raise in_context(error, self.schema.signature, self.schema.direction) from None
        return as_returned([allocate() for allocate in self._allocators(request, self.views(request))])

    def views(self, request: Request) -> dict[str, View]:
        """Those of the results, whose sizes are symbolic if the arguments' are."""
        return symbolic_views(request.frame, request.given)

    def library(self, device: torch.device) -> Library:
        # Every target has the same shape rules, so a fake tensor needs no card.
        gpu = device_of(device).gpu if device.type == "cuda" and torch.cuda.is_available() else None
        return self._op.library_for(gpu or "emulator")

    def state(self, request: Request) -> dict[str, str]:
        """For each input that the call overwrites, the result that it then holds."""
        overwritten = request.frame.variant.overwritten if self.schema.direction == "forward" else {}
        return {name: result for name, result in overwritten.items() if name in request.given}

    def written(self, request: Request) -> list[str]:
        """The results that the call returns with their elements."""
        return [name for name in request.frame.written if name not in self.state(request).values()]

    def request(self, arguments: Sequence[Any]) -> Request:
        schema, signature, direction = self.schema, self.schema.signature, self.schema.direction
        position = variant_position(signature, arguments[schema.modes])
        named = dict(zip(schema.tensors, arguments, strict=False))
        tensors = given_tensors(signature.variants[position], direction, named)
        given = {name: view_of(name, tensor) for name, tensor in tensors.items()}
        device = common_device({name: tensor.device for name, tensor in tensors.items()})
        library = self.library(device)

        option = arguments[-1] if len(arguments) > schema.modes.stop else False
        unwanted, is_wide = schema.unwanted(option), schema.is_wide(option)
        if direction == "forward":
            overwritten = signature.variants[position].overwritten
            unwanted += [result for name, result in overwritten.items() if name not in given]
        params = shape_params(signature, arguments[schema.params])
        known = {name: example_view(view) for name, view in given.items()}
        frame = Frame(library, signature, direction, position, params, known, unwanted, is_wide)
        return Request(position, given, device, library, frame)

    def _allocators(self, request: Request, views: Mapping[str, View]) -> list[Callable[[], torch.Tensor]]:
        written = self.written(request)
        chosen = [views[name] if name in written else _NOTHING for name in self.schema.results]
        return [
            partial(torch.empty_strided, shape, strides, dtype=getattr(torch, dtype), device=request.device)
            for shape, strides, dtype in chosen
        ]

    def _plan(self, key: tuple[Any, ...], arguments: Sequence[Any]) -> _Plan:
        request = self.request(arguments)
        frame, state = request.frame, self.state(request)
        targets = {name: i for i, name in enumerate([*self.schema.results, *state.values()])}
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        plan = self._plans[key] = _Plan(
            frame,
            request.library,
            device_of(request.device),
            self._allocators(request, frame.views),
            [self.schema.tensors.index(name) for name in frame.read],
            [targets[name] for name in frame.written],
            [self.schema.tensors.index(name) for name in state],
        )
        return plan
