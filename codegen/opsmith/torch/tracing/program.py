"""One trace of a call: its inputs, its results as terms, and the conditions under which it holds."""

import inspect
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import nn
from torch._dynamo.source import ConstantSource
from torch._subclasses import fake_tensor
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import TreeSpec, keystr, tree_flatten_with_path, tree_unflatten

from opsmith.errors import SpecError
from opsmith.torch.tracing.axes import Axis, example_of
from opsmith.torch.tracing.casts import type_name
from opsmith.torch.tracing.recorder import Recorder
from opsmith.torch.tracing.surroundings import Survey
from opsmith.torch.tracing.terms import Inexpressible, Term, call
from opsmith.torch.tracing.values import SYMBOLIC, Builder, Param, Value, size_of

_TRACING = threading.RLock()
_THREAD = threading.local()


def is_tracing() -> bool:
    return getattr(_THREAD, "is_tracing", False)


class Call:
    """A function and its arguments, flattened. `survey.values` starts with the function and the `leaves`."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function = function
        found, self._structure = tree_flatten_with_path((tuple(args), dict(kwargs)))
        self.leaves = [leaf for _, leaf in found]
        positional = _positional_names(function, len(args))
        labels = []
        for (group, entry, *rest), _ in found:
            name = entry.key if group.idx else positional[entry.idx]  # type: ignore[attr-defined]
            labels.append("" if name == "self" else f"{name}{keystr(tuple(rest))}")
        self.survey = Survey([function, *self.leaves], ["", *labels])

    def with_leaves(self, leaves: Sequence[Any]) -> Any:
        args, kwargs = tree_unflatten(leaves, self._structure)
        return self.function(*args, **kwargs)


def signature_of(function: Callable[..., Any]) -> inspect.Signature | None:
    with suppress(TypeError, ValueError):
        return inspect.signature(function.forward if isinstance(function, nn.Module) else function)
    return None


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    signature = signature_of(function)
    for parameter in signature.parameters.values() if signature else ():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{parameter.name}_{number}" for number in range(count)]
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            names.append(parameter.name)
    return [*names, *(f"x{number or ''}" for number in range(len(names), count))][:count]


@dataclass(eq=False)
class Input:
    """`position` is that among the survey's values. Without one, `tensor` itself is passed to each call."""

    name: str
    position: int | None
    tensor: torch.Tensor | None
    dtype: torch.dtype
    requires_grad: bool
    is_buffer: bool
    symbols: list[sympy.Symbol | int]
    value: Value = field(init=False)
    written: Value | None = None  # What the function leaves in it, if it writes to it.

    @property
    def is_bool(self) -> bool:
        return self.dtype == torch.bool


@dataclass(frozen=True, eq=False)
class Output:
    name: str
    value: Value
    requires_grad: bool
    is_contiguous: bool


@dataclass
class Program:
    """`returned` holds the leaves of what the function returns: outputs, written inputs and plain values."""

    name: str
    builder: Builder
    shape_env: ShapeEnv
    inputs: list[Input]
    floats: dict[int, sympy.Symbol | float]  # By position. A number is baked in.
    returned: list[Any]
    structure: TreeSpec
    is_wide: bool
    ops: list[Any]

    @property
    def outputs(self) -> list[Output]:
        return list(dict.fromkeys(leaf for leaf in self.returned if isinstance(leaf, Output)))

    @property
    def conditions(self) -> list[sympy.Basic]:
        """What the trace assumed of the sizes and floats."""
        equal = [
            sympy.Eq(symbol, value, evaluate=False) for symbol, value in self.shape_env.replacements.items()
        ]
        return [*(guard.expr for guard in self.shape_env.guards), *equal]


def record(call: Call, hoists: bool, tensors: Mapping[int, torch.Tensor] | None = None) -> Program:
    """The most general trace that works. `tensors` stand in for the survey's, by position."""
    with _tracing():
        try:
            program = _Session(call, hoists, tensors or {}, symbolic_sizes=True).run()
        except SpecError:
            raise
        except (
            Exception
        ):  # Some of PyTorch takes no symbolic size. A fault of the function's own comes again.
            return _Session(call, hoists, tensors or {}, symbolic_sizes=False).run()
        if any(type(leaf) is float and math.isfinite(leaf) for leaf in call.leaves):
            with suppress(Exception):
                general = _Session(call, hoists, tensors or {}, True, symbolic_floats=True).run()
                # A symbolic float is no `float`, so code that asks would take another branch.
                is_same = [op.overloadpacket for op in general.ops] == [
                    op.overloadpacket for op in program.ops
                ]
                return general if is_same else program
        return program


@contextmanager
def isolated() -> Iterator[None]:
    """Leaves any other trace, and inference mode. Gradient checkpointing does not see what is saved here."""
    has_grad = torch.is_grad_enabled()
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.set_grad_enabled(has_grad),
        torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor),
        torch._guards.tracing(None),
    ):
        yield


@contextmanager
def _tracing() -> Iterator[None]:
    """Lets `math.sqrt` of a size stay symbolic. Fake tensors raise their errors without also logging them."""
    with _TRACING, isolated():
        sqrt, was_tracing, was_quiet = math.sqrt, is_tracing(), fake_tensor.log.disabled
        math.sqrt = lambda x: torch.sym_sqrt(x) if isinstance(x, SYMBOLIC) else sqrt(x)
        _THREAD.is_tracing = fake_tensor.log.disabled = True
        try:
            yield
        finally:
            math.sqrt, _THREAD.is_tracing, fake_tensor.log.disabled = sqrt, was_tracing, was_quiet


class _Session:
    def __init__(
        self,
        call: Call,
        hoists: bool,
        tensors: Mapping[int, torch.Tensor],
        symbolic_sizes: bool,
        symbolic_floats: bool = False,
    ) -> None:
        self._call, self._tensors = call, tensors
        self._symbolic_sizes, self._symbolic_floats = symbolic_sizes, symbolic_floats
        self._shape_env = ShapeEnv(allow_scalar_outputs=False, allow_dynamic_output_shape_ops=False)
        self._mode = fake_tensor.FakeTensorMode(shape_env=self._shape_env)
        self._builder = Builder(hoists)
        self._recorder = Recorder(self._builder, self._lift)
        self._inputs: dict[Input, torch.Tensor] = {}
        self._lifted: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._floats: dict[int, sympy.Symbol | float] = {}

    def run(self) -> Program:
        try:
            return self._trace()
        finally:
            # The recorder's cycles keep this alive until a collection, and a step's activations with it.
            del self._call, self._tensors, self._lifted

    def _trace(self) -> Program:
        leaves = [self._argument(position, leaf) for position, leaf in enumerate(self._call.leaves, 1)]
        with self._mode:
            returned = self._recorder.run(lambda: self._call.with_leaves(leaves))
        for given, fake in self._inputs.items():
            value = self._recorder.value(fake)
            given.written = None if value is given.value else value
        found, structure = tree_flatten_with_path(returned)
        results: dict[int, Any] = {id(fake): given for given, fake in self._inputs.items() if given.written}
        for path, leaf in found:
            if isinstance(leaf, torch.Tensor) and id(leaf) not in results:
                key = getattr(path[-1], "key", None) or getattr(path[-1], "name", "") if path else ""
                results[id(leaf)] = self._output(str(key), self._lift(leaf))
            elif not isinstance(
                leaf, torch.Tensor | torch.dtype | int | float | str | torch.SymInt | torch.SymFloat | None
            ):
                raise SpecError(f"cannot trace a function that returns a {type(leaf).__name__}")
        function = self._call.function
        return Program(
            getattr(function, "__name__", type(function).__name__),
            self._builder,
            self._shape_env,
            list(self._inputs),
            self._floats,
            [results.get(id(leaf), leaf) for _, leaf in found],
            structure,
            self._recorder.is_wide,
            self._recorder.ops,
        )

    def _output(self, name: str, tensor: torch.Tensor) -> Output:
        is_contiguous = any(tensor is made for made in self._recorder.made_contiguous)
        return Output(name, self._recorder.value(tensor), tensor.requires_grad, is_contiguous)

    def _argument(self, position: int, leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return self._input(position, leaf)
        if type(leaf) is not float:
            return leaf
        self._floats[position] = leaf
        if not (self._symbolic_floats and math.isfinite(leaf)):
            return leaf
        source = ConstantSource(f"float_{position}")
        symbol = self._shape_env.create_unspecified_symbol(leaf, source, DimDynamic.DYNAMIC)
        self._floats[position] = symbol
        self._builder.symbols[symbol] = call(
            "param", detail=Param(self._call.survey.labels[position], symbol, leaf)
        )
        return self._shape_env.create_symfloatnode(symbol, hint=leaf, source=source)

    def _lift(self, tensor: torch.Tensor) -> torch.Tensor:
        if getattr(tensor, "fake_mode", None) is self._mode:
            return tensor
        if id(tensor) not in self._lifted:
            values, first = self._call.survey.values, len(self._call.leaves) + 1
            position = next((i for i in range(first, len(values)) if values[i] is tensor), None)
            self._lifted[id(tensor)] = tensor, self._input(position, tensor)
        return self._lifted[id(tensor)][1]

    def _size(self, example: int) -> Any:
        if example < 2 or not self._symbolic_sizes:
            return example
        source = ConstantSource(f"size_{len(self._builder.symbols)}")
        symbol = self._shape_env.create_symbol(example, source, DimDynamic.DYNAMIC)
        return self._shape_env.create_symintnode(symbol, hint=example, source=source)

    def _input(self, position: int | None, tensor: torch.Tensor) -> torch.Tensor:
        survey, builder = self._call.survey, self._builder
        name = "constant" if position is None else survey.labels[position]
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            example = tensor if position is None else self._tensors.get(position, tensor)
            try:
                type_name(example.dtype)
            except Inexpressible as error:
                raise SpecError(f"cannot trace the input `{name}`: {error}") from None
            if example.layout != torch.strided or example.is_nested:
                raise SpecError(f"cannot trace the input `{name}`: a spec's tensors are dense")
            shape, dims = [], []
            for length in example.shape:
                shape.append(size := self._size(example_of(length)))
                dims.append(() if example_of(size) == 1 else (builder.axes.add(Axis(size)),))
                if not isinstance(size, int):
                    builder.symbols[size.node.expr] = size_of(dims[-1])
            with self._mode, torch.enable_grad():
                fake = torch.empty(shape, dtype=example.dtype, device=example.device)
                fake = fake.requires_grad_().clone() if example.requires_grad else fake
            buffers = (value.buffers() for value in survey.values if isinstance(value, nn.Module))
            given = Input(
                name,
                position,
                tensor if position is None else None,
                example.dtype,
                example.requires_grad,
                any(tensor is buffer for own in buffers for buffer in own),
                [size if isinstance(size, int) else size.node.expr for size in shape],
            )
        axes = [axis for dim in dims for axis in dim]
        given.value = Value(Term("input", (), tuple(axes), given), tuple(dims), tuple(shape), given.dtype)
        builder.axes.keep_distinct(axes)
        self._recorder.bind(fake, given.value, is_input=True)
        self._inputs[given] = fake
        return fake
