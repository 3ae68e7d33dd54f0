"""`fuse`: runs a PyTorch function through the kernels of its trace."""

import functools
import math
import threading
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar, cast

import sympy
import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_structure, tree_unflatten
from torch.utils._sympy.printers import PythonPrinter

from opsmith.errors import SpecError, SpecWarning
from opsmith.ir.expr import names_in
from opsmith.loader import load
from opsmith.spec import parse_spec
from opsmith.spec.model import Spec
from opsmith.torch.native import Native
from opsmith.torch.recording import as_tuple
from opsmith.torch.registry import register
from opsmith.torch.tracing.program import Call, Input, Output, Program, is_tracing, record
from opsmith.torch.tracing.surroundings import Step, fingerprint, fingerprinter, follow
from opsmith.torch.tracing.values import SYMBOLIC
from opsmith.torch.tracing.writer import Writer
from opsmith.verify import kernel_backward

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_REMEMBERED = 1024
_MANY_SPECS = 16
_FLAT = (Tensor, float, int, str, torch.nn.Module, type(None))


def fuse(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A function that gives the results of a PyTorch function or module, through the kernels of its spec.

    The first call traces and compiles. A later one does so again if what the trace baked in has changed.
    """
    if not callable(function):
        raise TypeError(f"fuse takes a function or a module, not a {type(function).__name__}")
    return cast(Callable[Arguments, Result], Fused(function))


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _is_flat(kind: type) -> bool:
    return issubclass(kind, _FLAT)


def _saving_least(spec: Spec) -> Spec:
    """Autograd need not keep an input that the backward does not read, such as what a rotation turns."""
    (variant,) = spec.variants
    if variant.saved or not variant.wrt:  # The second derivative of a statistic may need any input.
        return spec
    read = {name for line in kernel_backward(variant) for name in names_in(line.expr)}
    return replace(spec, variants=(replace(variant, reads=tuple(n for n in variant.reads if n in read)),))


@functools.cache
def _operator(text: str) -> tuple[Any, Native]:
    with warnings.catch_warnings():
        # They point into a text that the user has not seen, about formulas that PyTorch takes as they are.
        warnings.simplefilter("ignore", SpecWarning)
        function = vars(register(load(_saving_least(parse_spec(text, "<fused function>")))))
    return function["operator"], function["_native"]


def _compiled(exprs: Sequence[Any]) -> Callable[[Mapping[str, Any]], Any]:
    """From the values of symbols to those of PyTorch's symbolic expressions, which hold no user's text."""
    texts = (PythonPrinter().doprint(sympy.sympify(expr)) for expr in exprs)
    code = compile(f"[{', '.join(texts)}]", "<sizes>", "eval")
    return functools.partial(eval, code, {"math": math, "torch": torch})


def _expr(number: Any) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else number


class Plan:
    """How to call one trace's kernels. `values` are always those of the survey."""

    def __init__(self, program: Program) -> None:
        writer = Writer(program, stands_alone=False)
        self.text = writer.text()
        self._inputs, self._results, self._is_in_place = program.inputs, writer.results, writer.is_in_place
        self._returned, self._structure = program.returned, program.structure
        self._floats = {i: str(s) for i, s in program.floats.items() if not isinstance(s, float)}
        self._baked = {i: fingerprint(s) for i, s in program.floats.items() if isinstance(s, float)}
        checked = [sympy.Eq(_expr(a), _expr(b)) for a, b in program.builder.checked]
        conditions, float_symbols = [*program.conditions, *checked], set(program.floats.values())
        self.depends_on_floats = bool(self._baked) or any(c.free_symbols & float_symbols for c in conditions)
        self._conditions = _compiled(conditions)
        self._params = _compiled([param.expr for param in writer.params]) if writer.params else None
        self._minus_one = [-1.0] * writer.takes_nan
        self._shapes = [_compiled(list(map(_expr, result.value.shape))) for result in self._results]
        self._numbers = {
            i: _compiled([_expr(n)]) for i, n in enumerate(self._returned) if isinstance(n, SYMBOLIC)
        }
        self._treatments = [
            (given not in writer.wrt, given.written and not writer.is_in_place, 1 in given.symbols)
            for given in self._inputs
        ]
        # Most functions return just their results, as they are.
        self._returns_results = (
            len(self._returned) == len(self._results)
            and all(
                isinstance(leaf, Output) and leaf is result
                for leaf, result in zip(self._returned, self._results, strict=True)
            )
            and self._structure in (tree_structure(0), tree_structure((0,) * max(len(self._results), 2)))
        )
        self._operator: Any = None

    def _tensors(self, values: Sequence[Any]) -> list[Any]:
        return [given.tensor if given.position is None else values[given.position] for given in self._inputs]

    def sizes(self, values: Sequence[Any]) -> dict[str, Any] | None:
        """The values of the trace's sizes in a call, or None if it does not hold for that call."""
        if any(fingerprint(values[position]) != baked for position, baked in self._baked.items()):
            return None
        sizes = {}
        for given, tensor in zip(self._inputs, self._tensors(values), strict=True):
            for symbol, size in zip(given.symbols, tensor.shape, strict=True):
                if size != symbol if isinstance(symbol, int) else size < 2:
                    return None
                sizes[str(symbol)] = size
        try:
            return sizes if all(self._conditions(self._with_floats(sizes, values))) else None
        except (ArithmeticError, ValueError):
            return None

    def _with_floats(self, sizes: dict[str, Any], values: Sequence[Any]) -> dict[str, Any]:
        return sizes | {name: values[i] for i, name in self._floats.items()} if self._floats else sizes

    def run(self, values: Sequence[Any], sizes: dict[str, Any]) -> Any:
        if self._operator is None:
            self._operator, self._native = _operator(self.text)
            self._no_wide_outputs = [False] * (self._operator._schema.arguments[-1].name == "_wide_outputs")
        given, symbols = self._tensors(values), self._with_floats(sizes, values)
        tensors = []
        for tensor, (is_constant, is_copied, has_units) in zip(given, self._treatments, strict=True):
            tensor = tensor.detach() if is_constant and tensor.requires_grad else tensor
            tensor = tensor.clone() if is_copied else tensor
            tensors.append(tensor.squeeze() if has_units else tensor)
        params = self._params(symbols) if self._params else ()
        arguments = (*tensors, *params, *self._minus_one, *self._no_wide_outputs)
        if (computed := self._native.operate(arguments)) is NotImplemented:
            computed = self._operator(*arguments)
        computed = iter(as_tuple(computed))

        results: dict[Any, Tensor] = {}
        for result, shape in zip(self._results, self._shapes, strict=True):
            if isinstance(result, Input):
                target = results[result] = given[self._inputs.index(result)]
                if not self._is_in_place:
                    self._write(target, next(computed).reshape(target.shape))
                continue
            tensor, wanted = next(computed), tuple(shape(symbols))
            tensor = tensor if tensor.shape == wanted else tensor.reshape(wanted)
            tensor = tensor.detach() if tensor.requires_grad and not result.requires_grad else tensor
            results[result] = tensor.contiguous() if result.is_contiguous else tensor
        if self._returns_results:
            return tuple(results.values()) if len(results) > 1 else results[self._results[0]]
        leaves = [results[leaf] if isinstance(leaf, Input | Output) else leaf for leaf in self._returned]
        for position, number in self._numbers.items():
            (leaves[position],) = number(symbols)
        return leaves[0] if self._structure.is_leaf() else tree_unflatten(leaves, self._structure)

    @staticmethod
    def _write(target: Tensor, value: Tensor) -> None:
        """Only an intermediate tensor hands on the gradient of what is written to it. Others are state."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and target.grad_fn is not None):
            target.copy_(value)


class Fused:
    def __init__(self, function: Callable[..., Any]) -> None:
        if isinstance(function, types.FunctionType | types.MethodType):
            functools.update_wrapper(self, function, updated=())
        self.__wrapped__ = function
        self._steps: tuple[Step, ...] = ()
        self._plans: dict[Any, list[Plan]] = {}  # By all that a trace bakes in but sizes and floats.
        self._recent: dict[Any, tuple[Plan, dict[str, Any]]] = {}  # By that and the sizes.
        self._texts: set[str] = set()
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        # As a decorator this has taken the function's name, under which pickle would look for that.
        name = getattr(self, "__qualname__", "")
        is_decorator = getattr(self.__wrapped__, "__globals__", {}).get(name) is self
        return name if is_decorator else (type(self), (self.__wrapped__,))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or is_tracing():
            return self.__wrapped__(*args, **kwargs)
        plan, values, sizes = self.planned(args, kwargs)
        return plan.run(values, sizes)

    def planned(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Plan, list[Any], dict[str, Any]]:
        leaves: list[Any] = [*args, *kwargs.values()]
        structure: Any = tuple(kwargs)
        if not all(map(_is_flat, map(type, leaves))):
            leaves, structure = tree_flatten((tuple(args), dict(kwargs)))
        steps = self._steps
        try:
            values = follow(steps, [self.__wrapped__, *leaves])
        except (AttributeError, LookupError, TypeError, ValueError):  # Something on the way has changed.
            pass
        else:
            key, shapes = _describe(values, len(leaves), structure, steps)
            found = self._recent.get((key, shapes))
            if found and (not found[0].depends_on_floats or found[0].sizes(values) is not None):
                return found[0], values, found[1]
            if found := self._find(key, shapes, values):
                return found[0], values, found[1]
        with self._lock:
            return self._plan_anew(Call(self.__wrapped__, args, kwargs), structure)

    def _find(self, key: Any, shapes: Any, values: Sequence[Any]) -> tuple[Plan, dict[str, Any]] | None:
        for plan in self._plans.get(key, ()):
            if (sizes := plan.sizes(values)) is not None:
                if len(self._recent) >= _MOST_REMEMBERED:
                    self._recent.clear()
                self._recent[key, shapes] = plan, sizes
                return plan, sizes
        return None

    def _plan_anew(self, call: Call, structure: Any) -> tuple[Plan, list[Any], dict[str, Any]]:
        values = call.survey.values
        self._steps = steps = _interned(tuple(call.survey.steps))
        key, shapes = _describe(values, len(call.leaves), structure, steps)
        if not (found := self._find(key, shapes, values)):
            plan = Plan(record(call, hoists=True))
            _refuse_side_effects(call, values, steps)
            if len(self._plans) >= _MOST_REMEMBERED:
                self._plans.clear()
            self._plans.setdefault(key, []).insert(0, plan)
            del self._plans[key][_MOST_REMEMBERED:]
            self._count(plan.text)
            if not (found := self._find(key, shapes, values)):
                raise SpecError("the trace of a function does not hold for the call that it was made from")
        return found[0], values, found[1]

    def _count(self, text: str) -> None:
        if text not in self._texts and len(self._texts) <= _MANY_SPECS:
            self._texts.add(text)
            if len(self._texts) > _MANY_SPECS:
                warnings.warn(
                    f"{self.__wrapped__!r} has been compiled more than {_MANY_SPECS} times. "
                    "Pass a number that changes from call to call as a float argument or as a tensor.",
                    stacklevel=5,
                )


@functools.cache
def _interned(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Equal steps are one object, so that a key can hold its id."""
    return steps


def _describe(values: Sequence[Any], count: int, structure: Any, steps: Any) -> tuple[Any, Any]:
    """What a trace bakes in for certain, and the shapes. The function and `count` arguments come first."""
    key: list[Any] = [structure, id(steps), torch.is_grad_enabled(), torch.get_default_dtype()]
    if torch._C._is_any_autocast_enabled():
        key += [
            torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) for kind in ("cuda", "cpu")
        ]
    tensors, objects, floats, others = _sorted_by_kind(tuple(map(type, values)), count)
    key += [(t.dtype, t.device, t.ndim, t.requires_grad) for i in tensors for t in [values[i]]]
    key += [math.isfinite(values[i]) or values[i].hex() for i in floats]
    key += [take(values[i]) for i, take in others]
    # The survey goes through an object once, and a trace reads a tied weight by one of its names.
    reached: dict[int, int] = {}
    key += [reached.setdefault(id(values[i]), i) for i in objects]
    return (tensors, floats, *key), tuple([values[i].shape for i in tensors])


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _sorted_by_kind(kinds: tuple[type, ...], count: int) -> tuple[Any, Any, Any, Any]:
    """The positions of tensors, of what may be tied, of float arguments, and of the rest."""
    tensors = tuple(i for i, kind in enumerate(kinds) if issubclass(kind, Tensor))
    objects = [
        i for i, kind in enumerate(kinds) if issubclass(kind, torch.nn.Module) or (i in tensors and i > count)
    ]
    floats = tuple(i for i, kind in enumerate(kinds) if kind is float and i <= count)
    others = [(i, fingerprinter(kind)) for i, kind in enumerate(kinds) if i not in (*tensors, *floats)]
    return tensors, objects, floats, others


def _refuse_side_effects(call: Call, before: Sequence[Any], steps: Sequence[Step]) -> None:
    """Later calls do not run the function's Python, so what that sets would stay as it is."""
    after = follow(steps, before[: len(call.leaves) + 1])
    for label, old, new in zip(call.survey.labels, call.survey.fingerprints, after, strict=True):
        if old != (id(new) if isinstance(new, Tensor) else fingerprint(new)):
            raise SpecError(f"cannot fuse a function that changes `{label}`: later calls would not")
