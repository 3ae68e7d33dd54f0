"""Describes an op to the C++ binding, which serves its plain eager calls from the second on.

The Python of kernels.py and autograd.py serves the rest: tensor subclasses, modes, transforms, higher
derivatives, errors, and the first use of a kernel, which compiles it.
"""

import ctypes
import itertools
import struct
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from opsmith.errors import OpsmithError
from opsmith.run import Library
from opsmith.signature import Signature, Variant
from opsmith.torch.autograd import Differentiation, Route
from opsmith.torch.kernels import Kernel
from opsmith.torch.native.extension import extension, is_built
from opsmith.torch.schema import Schema


def _declined(*_: Any) -> Any:
    return NotImplemented


class Native:
    """`call` takes a function's positional and named arguments, and `operate` an operator's as a tuple.
    `infer` is `operate` for a fused function without autograd.

    All return NotImplemented, and have done nothing, if the call is one for Python.
    """

    def __init__(self, kernels: tuple[Kernel, Kernel], differentiation: Differentiation) -> None:
        self._kernels, self._differentiation = kernels, differentiation
        self._op: Any = None
        self._libraries: dict[bool, Library] = {}
        self.call = self.operate = self._load_at_second_call
        self.infer = _declined
        for kernel in kernels:
            kernel.on_library = self._bind

    def _load_at_second_call(self, *_: Any) -> Any:
        """One call should not wait for a compiler that it has no use for."""
        if self._libraries or is_built():
            self._load()
        return NotImplemented

    def _load(self) -> None:
        if self._op is None and (module := extension()):
            self._op = module.NativeOp(self._description())
            for is_gpu, library in list(self._libraries.items()):
                self._bind(is_gpu, library)
        self.call, self.operate, self.infer = (
            getattr(self._op, n, _declined) for n in ("call", "operate", "infer")
        )

    def _bind(self, is_gpu: bool, library: Library) -> None:
        """After each call that may have added kernels to the library."""
        self._libraries[is_gpu] = library
        if self._op:
            op, symbols = self._kernels[0].schema.signature.name, library.symbols
            functions = (symbols.miopenCreateWithStream, symbols.miopenDestroy, symbols.miopenSetStream)
            specialiser = library.specialiser and library.specialiser.for_op(op)
            pointers: Any = (library.entry(op), symbols.opsmithGetLastError, *functions, specialiser)
            self._op.bind(is_gpu, [ctypes.cast(pointer, ctypes.c_void_p).value or 0 for pointer in pointers])

    def _description(self) -> dict[str, Any]:
        forward, backward = (kernel.schema for kernel in self._kernels)
        signature, names = forward.signature, list(forward.defaults)
        choices = itertools.product(*(mode.values for mode in signature.modes))
        return {
            "name": f"opsmith::{self._kernels[0].name}",
            "node_name": f"opsmith_{signature.name}",
            "tensor_count": len(forward.tensors),
            "param_kinds": _param_kinds(signature),
            "modes": [mode.values for mode in signature.modes],
            "defaults": list(forward.defaults.values()),
            "positions": {
                own: i for i, name in enumerate(names) for own in (name, signature.spellings[name])
            },
            "error_type": OpsmithError,
            "variants": [
                _variant(route, forward, backward)
                | {"outputs": forward.outputs[choice], "differentiate": partial(self._differentiate, choice)}
                for choice in choices
                for route in [self._differentiation.routes[choice]]
            ],
        }

    def _differentiate(
        self,
        choice: tuple[str, ...],
        needed: Sequence[bool],
        saved: Sequence[Any],
        stand_ins: Sequence[Any],
        params: bytes,
        leaves: Any,
        absent: Any,
        outputs: Sequence[Any],
        upstream: Sequence[Any],
    ) -> Any:
        """For a C++ node, by what it has kept. A stand-in or an output is a shape and a type."""
        layout = _param_kinds(self._kernels[0].schema.signature).replace("?", "?7x")  # Each takes 8 bytes.
        device = next((gradient.device for gradient in upstream if gradient is not None), None)
        context = SimpleNamespace(
            route=self._differentiation.routes[choice],
            needs_input_grad=needed,
            saved_tensors=saved,
            stand_ins=[
                own and torch.empty((), dtype=own[1], device=device).expand(own[0]) for own in stand_ins
            ],
            scalars=(*struct.unpack(f"={layout}", params), *choice),
            leaves=leaves,
            absent=absent,
            _input_metadata=[own and SimpleNamespace(shape=own[0], dtype=own[1]) for own in outputs],
        )
        return self._differentiation.differentiate(context, *upstream)


def _param_kinds(signature: Signature) -> str:
    """As the struct module spells them."""
    return "".join("d" if p.is_float else "?" if p.type == "bool" else "q" for p in signature.params)


def _variant(route: Route, forward: Schema, backward: Schema) -> dict[str, Any]:
    shared = {
        name: getattr(route, name) for name in ("read", "shape_only", "upstream", "statistics", "unread")
    }
    return shared | {
        "forward": _pass(route.variant, forward),
        "backward": _pass(route.variant, backward),
        "gradients": [(position, -1 if result is None else result) for position, result in route.gradients],
    }


def _pass(variant: Variant, schema: Schema) -> dict[str, Any]:
    signature, direction = schema.signature, schema.direction
    slot, position = signature.slots.index, schema.tensors.index
    state = variant.overwritten if direction == "forward" else {}
    written = set(variant.results[direction]).difference(state.values())
    operands = [name for name in variant.operands[direction] if name in schema.tensors]
    return {
        "slot_count": len(signature.slots),
        "axis_count": len(variant.axes),
        "argument_slots": [slot(name) if name in variant.tensors else -1 for name in schema.tensors],
        "result_slots": [slot(name) if name in written else -1 for name in schema.results],
        "read": list(map(position, operands)),
        "required": [
            position(n) for n in operands if not variant.tensors[n].optional and n not in variant.upstream
        ],
        "state": [(position(name), slot(result)) for name, result in state.items()],
        "shape_params": [
            i for i, param in enumerate(signature.params) if param.name in signature.shape_params
        ],
    }
