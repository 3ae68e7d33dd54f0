"""Calls the kernels of one trace of a fused function."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor
from torch.utils._pytree import tree_structure, tree_unflatten
from torch.utils._sympy.printers import PythonPrinter

from opsmith.errors import SpecWarning
from opsmith.ir.expr import names_in
from opsmith.loader import load
from opsmith.spec import parse_spec
from opsmith.spec.model import Spec
from opsmith.torch.native import Native
from opsmith.torch.recording import as_tuple
from opsmith.torch.registry import register
from opsmith.torch.tracing.program import Input, Output, Program
from opsmith.torch.tracing.surroundings import fingerprint
from opsmith.torch.tracing.values import SYMBOLIC
from opsmith.torch.tracing.writer import Writer
from opsmith.verify import kernel_backward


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


class Fit(NamedTuple):
    """The values of a trace's sizes in one call, and the shapes of its results."""

    sizes: dict[str, Any]
    shapes: tuple[tuple[int, ...], ...]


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
        self._only_returns = self._returns_results and not any(given.written for given in self._inputs)
        self._contiguous = [isinstance(r, Output) and r.is_contiguous for r in self._results]
        self._operator: Any = None

    def _tensors(self, values: Sequence[Any]) -> list[Any]:
        return [given.tensor if given.position is None else values[given.position] for given in self._inputs]

    def fit(self, values: Sequence[Any]) -> Fit | None:
        """None if the trace does not hold for this call."""
        if any(fingerprint(values[position]) != baked for position, baked in self._baked.items()):
            return None
        sizes = {}
        for given, tensor in zip(self._inputs, self._tensors(values), strict=True):
            for symbol, size in zip(given.symbols, tensor.shape, strict=True):
                if size != symbol if isinstance(symbol, int) else size < 2:
                    return None
                sizes[str(symbol)] = size
        symbols = self._with_floats(sizes, values)
        try:
            holds = all(self._conditions(symbols))
        except (ArithmeticError, ValueError):
            return None
        return Fit(sizes, tuple(tuple(shape(symbols)) for shape in self._shapes)) if holds else None

    def _with_floats(self, sizes: dict[str, Any], values: Sequence[Any]) -> dict[str, Any]:
        return sizes | {name: values[i] for i, name in self._floats.items()} if self._floats else sizes

    def run(self, values: Sequence[Any], fit: Fit) -> Any:
        if self._operator is None:
            self._operator, self._native = _operator(self.text)
            self._no_wide_outputs = [False] * (self._operator._schema.arguments[-1].name == "_wide_outputs")
        given, symbols = self._tensors(values), self._with_floats(fit.sizes, values)
        scalars = *(self._params(symbols) if self._params else ()), *self._minus_one, *self._no_wide_outputs
        if self._only_returns and not torch.is_grad_enabled():
            computed = self._native.infer((*given, *scalars), fit.shapes)
            if computed is not NotImplemented:
                return self._in_layout(computed) if any(self._contiguous) else computed
        return self._run_with_views(given, scalars, symbols, fit.shapes)

    def _in_layout(self, computed: Any) -> Any:
        tensors = [
            tensor.contiguous() if is_contiguous else tensor
            for tensor, is_contiguous in zip(as_tuple(computed), self._contiguous, strict=True)
        ]
        return tuple(tensors) if tensors[1:] else tensors[0]

    def _run_with_views(
        self,
        given: Sequence[Tensor],
        scalars: Sequence[Any],
        symbols: Mapping[str, Any],
        shapes: Sequence[Any],
    ) -> Any:
        tensors = []
        for tensor, (is_constant, is_copied, has_units) in zip(given, self._treatments, strict=True):
            tensor = tensor.detach() if is_constant and tensor.requires_grad else tensor
            tensor = tensor.clone() if is_copied else tensor
            tensors.append(tensor.squeeze() if has_units else tensor)
        arguments = (*tensors, *scalars)
        if (computed := self._native.operate(arguments)) is NotImplemented:
            computed = self._operator(*arguments)
        computed = iter(as_tuple(computed))

        results: dict[Any, Tensor] = {}
        for result, wanted in zip(self._results, shapes, strict=True):
            if isinstance(result, Input):
                target = results[result] = given[self._inputs.index(result)]
                if not self._is_in_place:
                    self._write(target, next(computed).reshape(target.shape))
                continue
            tensor = next(computed)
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
