"""A spec's forward in PyTorch's own operations: what a user would otherwise hand to torch.compile."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import sympy
import torch
from sympy import Expr

from opsmith.bench.workload import Workload
from opsmith.spec import expr as nodes
from opsmith.spec.model import Tensor, Variant

Forward = Callable[[Mapping[str, torch.Tensor]], dict[str, torch.Tensor]]
# SymPy is walked once, into closures, so that torch.compile traces nothing but tensor operations.
_Getter = Callable[[dict[str, Any]], Any]


def _tensor(value: Any) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=torch.float64)


def _truth(value: Any) -> torch.Tensor:
    return _tensor(value) != 0


def _select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if not isinstance(condition, torch.Tensor):
        return chosen if condition else otherwise
    return torch.where(_truth(condition), chosen, otherwise)


def _extreme(of_tensors: Any, bound: str, a: Any, b: Any) -> Any:
    a, b = (a, b) if isinstance(a, torch.Tensor) else (_tensor(b), a)
    return of_tensors(a, b) if isinstance(b, torch.Tensor) else a.clamp(**{bound: b})


_UNARY: dict[type, Callable[[torch.Tensor], torch.Tensor]] = {
    sympy.exp: torch.exp,
    sympy.log: torch.log,
    sympy.tanh: torch.tanh,
    sympy.erf: torch.erf,
    sympy.sin: torch.sin,
    sympy.cos: torch.cos,
    nodes.Expm1: torch.expm1,
    nodes.Log1p: torch.log1p,
    nodes.Sigmoid: torch.sigmoid,
    nodes.Softplus: torch.nn.functional.softplus,
    nodes.Magnitude: torch.abs,
}
_OTHERS: dict[type, Callable[..., Any]] = {
    sympy.Add: lambda *terms: reduce(operator.add, terms),
    sympy.Mul: lambda *factors: reduce(operator.mul, factors),
    sympy.Pow: operator.pow,
    nodes.Group: lambda value: value,
    nodes.Less: operator.lt,
    nodes.LessEqual: operator.le,
    nodes.Equal: operator.eq,
    nodes.Both: lambda a, b: _truth(a) & _truth(b),
    nodes.Either: lambda a, b: _truth(a) | _truth(b),
    nodes.Negation: lambda a: ~_truth(a),
    nodes.Select: _select,
    nodes.Maximum: partial(_extreme, torch.maximum, "min"),
    nodes.Minimum: partial(_extreme, torch.minimum, "max"),
}


def has_twin(variant: Variant) -> bool:
    """PyTorch cannot repeat our random draws."""
    return not any(statement.expr.has(nodes.Uniform) for statement in variant.forward)


def twin_of(workload: Workload, device: str = "cuda") -> Forward:
    """Every value has one dimension for each loop of the op, of length 1 where it does not vary."""
    variant, twin = workload.variant, _Twin(workload, device)
    readers = [(tensor.name, twin.reader(tensor)) for tensor in variant.inputs]
    statements = [(statement.name, twin.getter(statement.expr)) for statement in variant.forward]
    writers = [(tensor.name, twin.writer(tensor)) for tensor in variant.outputs]
    params = dict(workload.params)

    def forward(inputs: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        values: dict[str, Any] = params | {name: read(inputs[name]) for name, read in readers}
        for name, compute in statements:
            values[name] = compute(values)
        return {name: write(values[name]) for name, write in writers}

    return forward


class _Twin:
    def __init__(self, workload: Workload, device: str) -> None:
        self._geometry = workload.geometry
        self._loops = workload.variant.loops
        self._device = device

    def _spread(self, loops: tuple[str, ...]) -> list[int]:
        return [size if loop in loops else 1 for loop, size in self._geometry.sizes.items()]

    def _extents(self, tensor: Tensor) -> list[int]:
        return [math.prod(self._geometry.dims[loop]) for loop in tensor.loops]

    def reader(self, tensor: Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        shape, extents, spread = (
            self._geometry.shape(tensor),
            self._extents(tensor),
            self._spread(tensor.loops),
        )
        window = tuple(slice(w.start, w.stop) for w in map(self._geometry.windows.__getitem__, tensor.loops))
        order = [tensor.loops.index(loop) for loop in self._loops if loop in tensor.loops]
        return lambda value: value.expand(shape).reshape(extents)[window].permute(order).reshape(spread)

    def writer(self, tensor: Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        shape, spread = self._geometry.shape(tensor), self._spread(tensor.loops)
        own = [loop for loop in self._loops if loop in tensor.loops]
        sizes, order = (
            [self._geometry.sizes[loop] for loop in own],
            [own.index(loop) for loop in tensor.loops],
        )
        margins = [
            margin
            for loop, extent in reversed(list(zip(tensor.loops, self._extents(tensor), strict=True)))
            for margin in (self._geometry.windows[loop].start, extent - self._geometry.windows[loop].stop)
        ]
        pad = partial(torch.nn.functional.pad, pad=margins) if any(margins) else _tensor
        return lambda value: pad(value.expand(spread).reshape(sizes).permute(order)).reshape(shape)

    def getter(self, expr: Expr) -> _Getter:
        if expr.is_Symbol:
            name = expr.name
            if name not in self._loops:
                return lambda values: values[name]
            index = torch.arange(self._geometry.sizes[name], device=self._device).reshape(
                self._spread((name,))
            )
            return lambda values: index
        if isinstance(expr, nodes.Size) or not expr.args:
            number = (
                self._geometry.sizes[expr.axes[0]]
                if expr.args
                else int(expr)
                if expr.is_Integer
                else float(expr)
            )
            return lambda values: number
        function, operands = (
            self._function(expr),
            [self.getter(operand) for operand in nodes.operands_of(expr)],
        )
        return lambda values: function(*[operand(values) for operand in operands])

    def _function(self, expr: Expr) -> Callable[..., Any]:
        if unary := _UNARY.get(expr.func):
            return lambda value: unary(_tensor(value))
        if not isinstance(expr, nodes.AxisNode):
            return _OTHERS[expr.func]
        dims = [self._loops.index(loop) for loop in expr.axes]
        if isinstance(expr, nodes.Partner):
            return lambda value: value.flip(dims)
        sizes = [size if loop in expr.axes else -1 for loop, size in self._geometry.sizes.items()]
        along = torch.amax if isinstance(expr, nodes.MaxOver) else torch.sum
        return lambda value: along(value.expand(sizes), dims, keepdim=True)
