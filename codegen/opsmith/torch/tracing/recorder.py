"""Runs a function on fake tensors of symbolic size, as make_fx does, and lowers each ATen op as it comes.

With no graph in between, the user's frame is at hand for names and for errors, and so is the grad mode.
"""

import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import fake_tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from opsmith.errors import Location, SpecError
from opsmith.torch.tracing import casts
from opsmith.torch.tracing.axes import example_of
from opsmith.torch.tracing.lowerings import LOWERINGS, REWRITES, WRITE_BACKS
from opsmith.torch.tracing.lowerings.layout import reshaped
from opsmith.torch.tracing.terms import Inexpressible, as_term, differentiable, where, without_gradient
from opsmith.torch.tracing.values import Builder, Value, index_along, require

_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parent.parent))
_MATRIX_PRODUCTS = ("mm", "bmm", "mv", "addmm", "addmv", "addbmm", "baddbmm", "_trilinear", "_int_mm")
_CASTS = ("_to_copy", "convert_element_type", "copy")
_DEPENDS_ON_DATA = (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException)
_DEEPEST = 24
_LARGEST_LITERAL = 64


@dataclass(eq=False)
class _Slot:
    """The present value of a tensor. That of a view is made again once its base has been written to."""

    value: Value
    is_input: bool = False
    base: "_Slot | None" = None
    view: Callable[[Value], Value] | None = None
    write_back: Callable[[Value, Value], Value] | None = None
    seen: Value | None = None

    def get(self) -> Value:
        if self.base and self.view and (current := self.base.get()) is not self.seen:
            self.value, self.seen = self.view(current), current
        return self.value

    def set(self, value: Value) -> None:
        if self.base is None:
            self.value = value
        elif self.write_back is None:
            raise Inexpressible("it writes through a view that cannot be undone")
        else:
            old = self.base.get()
            self.base.set(replace(self.write_back(old, value), dtype=old.dtype))


def _frames() -> Iterator[FrameType]:
    """Those of the traced function, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code is not Recorder.run.__code__:
        yield frame
        frame = frame.f_back


def _users_frame() -> FrameType | None:
    return next((f for f in _frames() if not f.f_code.co_filename.startswith(_NOT_THE_USERS)), None)


def refusal(what: str, cause: str) -> SpecError:
    location = None
    if frame := _users_frame():
        file, number = frame.f_code.co_filename, frame.f_lineno
        line = linecache.getline(file, number).rstrip()
        column = list(frame.f_code.co_positions())[frame.f_lasti // 2][2] or 0
        indent = len(line) - len(line.lstrip())
        location = Location(file, number, max(column - indent, 0) + 1, line.lstrip())
    return SpecError(f"cannot trace {what}: {cause}", location)


class Recorder(TorchDispatchMode):
    """`lift` gives the fake tensor for a real one that the function has reached by itself."""

    def __init__(self, builder: Builder, lift: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.builder, self.lift = builder, lift
        self.ops: list[Any] = []
        self.called = ""
        self.is_wide = False
        self.made_contiguous: list[torch.Tensor] = []
        self._slots: dict[int, tuple[torch.Tensor, _Slot]] = {}
        self._depth = 0
        self._frame: FrameType | None = None
        self._had_grad = torch.is_grad_enabled()

    def run(self, function: Callable[[], Any]) -> Any:
        try:
            with self, _Calls(self):
                returned = function()
            self._take_names()
        finally:
            self._frame = None  # It leads back to this, and would keep the callers' tensors alive.
        if any(tensor._backward_hooks for tensor, _ in self._slots.values()):
            raise refusal("`register_hook`", "a spec's backward is derived, and calls no hook")
        return returned

    def bind(self, tensor: torch.Tensor, value: Value, is_input: bool = False) -> None:
        self._slots[id(tensor)] = tensor, _Slot(value, is_input)

    def value(self, tensor: torch.Tensor) -> Value:
        return self._slot(tensor).get()

    def _slot(self, tensor: torch.Tensor) -> _Slot:
        return self._slots[id(tensor if id(tensor) in self._slots else self.lift(tensor))][1]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace == "prim" or func.name().startswith(("aten::sym_", "aten::is_")):
            return func(*args, **kwargs)
        if self._depth:
            return self._dispatch(func, args, kwargs)
        self.ops.append(func)
        self._take_names()
        self._frame = _users_frame()
        name = func.overloadpacket.__name__
        what = f"`{self.called}` ({func})" if self.called not in ("", name) else f"`{name}` ({func})"
        try:
            return self._top_level(func, args, kwargs)
        except Inexpressible as error:
            raise refusal(what, str(error)) from None
        except _DEPENDS_ON_DATA:
            raise refusal(
                what, "its result's shape, or a Python value, depends on a tensor's contents"
            ) from None

    def _top_level(self, func: Any, args: Any, kwargs: Any) -> Any:
        if not torch.is_grad_enabled() and any(
            f.f_code is torch.autograd.Function.apply.__code__ for f in _frames()
        ):
            raise Inexpressible("it is in a torch.autograd.Function, whose own backward a spec would not use")
        is_frozen = self._had_grad and not torch.is_grad_enabled()
        written = self.value(args[0]) if is_frozen and func._schema.is_mutable else None
        returned = self._dispatch(func, args, kwargs)
        for tensor in (leaf for leaf in tree_leaves(returned) if isinstance(leaf, torch.Tensor)):
            self.is_wide |= tensor.dtype == torch.float64
            if is_frozen:
                self._freeze(self._slot(tensor), written)
        return returned

    def _freeze(self, slot: _Slot, written: Value | None) -> None:
        """Under no_grad a result has no gradient, and a tensor that is written over keeps the one it had."""
        value = slot.get()
        frozen = value.having(without_gradient(value.term))
        if written is None:
            slot.value = frozen
        elif written.term in differentiable([written.term]) and self._is_tracked(slot):
            through = self.builder.pointwise(
                lambda new, old: new + (old - without_gradient(old)), frozen, written
            )
            slot.set(replace(through, dtype=value.dtype))
        else:
            slot.set(frozen)

    def _is_tracked(self, slot: _Slot) -> bool:
        """Whether it is no input: writing to an input under no_grad is an update of state."""
        return self._is_tracked(slot.base) if slot.base else not slot.is_input

    def _take_names(self) -> None:
        """Names values after the variables that hold them."""
        for name, held in self._frame.f_locals.items() if self._frame else ():
            if id(held) in self._slots:
                self.builder.variables.setdefault(self._slots[id(held)][1].value.term, name)

    def _nested(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        require(self._depth < _DEEPEST, "PyTorch's decomposition of it does not end")
        self._depth += 1
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self._depth -= 1

    def _dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = func.overloadpacket.__name__
        if name == "lift_fresh" and not isinstance(args[0], fake_tensor.FakeTensor):
            return self._literal(func, args[0])
        require(func.namespace in ("aten", "prims"), "it is not one of PyTorch's own ops")
        require(name not in _MATRIX_PRODUCTS, "it is a matrix product, which is best left to PyTorch")
        is_random = torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name
        require(not is_random, "a spec cannot repeat PyTorch's random draws")
        args, kwargs = tree_map_only(torch.Tensor, self.lift, (args, kwargs))
        if name == "_local_scalar_dense":
            term = self.value(args[0]).term
            require(term.op == "number", "a Python value or a branch depends on a tensor's contents")
            return bool(term.detail) if args[0].dtype == torch.bool else term.detail
        if kwargs.get("out") is not None:
            others = {key: value for key, value in kwargs.items() if key != "out"}
            return self._write(kwargs["out"], self._nested(func.overloadpacket, args, others))
        if name.endswith("_") and not name.endswith("__") and hasattr(torch.ops.aten, name[:-1]):
            return self._in_place(func, getattr(torch.ops.aten, name[:-1]), args, kwargs)
        if name.endswith("_copy") and torch.Tag.view_copy in func.tags:
            viewed = self._nested(getattr(torch.ops.aten, name.removesuffix("_copy")), args, kwargs)
            return self._nested(tree_map_only, (torch.Tensor, torch.clone, viewed), {})
        if name in LOWERINGS:
            return self._lower(func, args, kwargs)
        if function := REWRITES.get(name) or decomposition_table.get(func):
            return self._nested(function, args, kwargs)
        if (returned := self._nested(func.decompose, args, kwargs)) is not NotImplemented:
            return returned
        if torch.Tag.dynamic_output_shape in func.tags:
            raise Inexpressible("the shape of its result depends on a tensor's contents")
        raise Inexpressible(f"the spec language has no form for {func}")

    def _in_place(self, func: Any, functional: Any, args: Any, kwargs: Any) -> Any:
        if torch.Tag.inplace_view in func.tags:
            slot = self._slot(self._nested(functional, args, kwargs))
            require(not self._slot(args[0]).is_input, "it changes the shape of an input")
            self._slots[id(args[0])] = args[0], slot
            return func(*args, **kwargs)
        if functional is torch.ops.aten.copy:
            return self._write(args[0], args[1])
        return self._write(args[0], self._nested(functional, args, kwargs))

    def _write(self, target: torch.Tensor, source: Any) -> torch.Tensor:
        self._slot(target).set(self.value(self._lower(torch.ops.aten.copy.default, (target, source), {})))
        return target

    def _lower(self, func: Any, args: Any, kwargs: Any) -> Any:
        with enable_python_dispatcher():  # Some shape rules in C++, such as that of pad, would fix the sizes.
            name, returned = func.overloadpacket.__name__, func(*args, **kwargs)
        values, options = tree_map_only(torch.Tensor, self.value, (args, kwargs))
        results = tree_leaves(returned)
        require(not any(result.is_complex() for result in results), "a spec has no complex numbers")
        if func is torch.ops.prims.div.default and not returned.is_floating_point():
            options["rounding_mode"] = "trunc"

        def lowered(*values: Any) -> list[Value]:
            self.builder.result = returned
            given = LOWERINGS[name](self.builder, *values, **options)
            listed = given if isinstance(given, tuple) else (given,)
            return [self._finished(name, *pair) for pair in zip(listed, results, strict=True)]

        for result, value in zip(results, lowered(*values), strict=True):
            slot = _Slot(value)
            if func.is_view and not name.startswith("lift"):
                slot.base, slot.seen = self._slot(args[0]), values[0]
                slot.view = lambda base: lowered(base, *values[1:])[0]
                if name in WRITE_BACKS:
                    slot.write_back = partial(_write_back, self.builder, name, values[1:], options)
            self._slots[id(result)] = result, slot
        return returned

    def _finished(self, name: str, value: Value, result: torch.Tensor) -> Value:
        shapes = [list(map(example_of, shape)) for shape in (value.shape, result.shape)]
        require(shapes[0] == shapes[1], f"its lowering has shape {shapes[0]}, and not {shapes[1]}")
        if name in _CASTS:
            term = casts.converted(value.term, value.dtype, result.dtype, is_written=not self._depth)
        else:
            term = casts.stored(value.term, result.dtype, name)
        self.builder.axes.keep_distinct(value.axes)
        return Value(term, value.dims, tuple(result.shape), result.dtype)

    def _literal(self, func: Any, tensor: torch.Tensor) -> Any:
        """What `torch.tensor` makes of Python numbers."""
        require(tensor.numel() <= _LARGEST_LITERAL, "a table this large must be passed in as a tensor")
        with _disable_current_modes():
            *numbers, last = tensor.flatten().tolist() or [0]
        dim, term = self.builder.dim_of(tensor.numel(), ()), as_term(last)
        for position, number in reversed(list(enumerate(numbers))):
            term = where(index_along(dim).equals(position), number, term)
        value = reshaped(self.builder, Value(term, (dim,), (tensor.numel(),)), tensor.shape)
        fake = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        self.bind(fake, self._finished("lift_fresh", value, fake))
        return fake


def _write_back(
    builder: Builder, name: str, args: Any, options: Mapping[str, Any], base: Value, new: Value
) -> Value:
    value: Value = WRITE_BACKS[name](builder, base, new, *args, **options)
    builder.axes.keep_distinct(value.axes)
    return value


class _Calls(TorchFunctionMode):
    """Sees calls as the user wrote them, before autograd and before PyTorch takes them apart."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = self._recorder.called = getattr(func, "__name__", "")
        if name in ("numpy", "tolist", "data_ptr", "__array__", "stride", "storage_offset"):
            raise refusal(f"`{name}`", "it looks at a tensor's memory")
        args, kwargs = tree_map_only(torch.Tensor, self._recorder.lift, (args, kwargs or {}))
        if name in ("layer_norm", "rms_norm") and len(args) > 1:
            # The shape is only checked, and would fix the sizes that it is checked against.
            own = args[0].shape[-len(args[1]) :]
            if list(map(example_of, own)) == list(map(example_of, args[1])):
                self._recorder.builder.checked += zip(own, args[1], strict=True)
                args = (args[0], own, *args[2:])
        returned = func(*args, **kwargs)
        if name == "contiguous" and len(args) + len(kwargs) == 1:
            self._recorder.made_contiguous.append(returned)
        return returned
