"""A spec's statements in PyTorch's own operations, as a user would write them for torch.compile.

SymPy is walked once, into closures, so that torch.compile traces nothing but tensor operations.
"""

import math
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sympy
import torch
from sympy import Expr

from opsmith.bench import torch_forms
from opsmith.check.formats import Shape
from opsmith.check.geometry import Geometry
from opsmith.dtypes import ELEMENT_TYPES
from opsmith.errors import OpsmithError
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.spec.model import Statement, Tensor, Variant

Forward = Callable[[Mapping[str, torch.Tensor]], dict[str, torch.Tensor]]
Getter = Callable[[Mapping[str, Any]], Any]


def _tensor(value: Any) -> torch.Tensor:
    return value if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=torch.float64)


def _truth(value: Any) -> torch.Tensor:
    return _tensor(value).bool()


def _number(value: Any) -> Any:
    """PyTorch adds truth values as `or`, and does not subtract them."""
    return value.int() if isinstance(value, torch.Tensor) and value.dtype == torch.bool else value


def _truncated(value: torch.Tensor, least: int, largest: int) -> torch.Tensor:
    return (value.nan_to_num().trunc() if value.is_floating_point() else value.long()).clamp(least, largest)


def stored(value: torch.Tensor, dtype: str) -> torch.Tensor:
    """In a tensor's type. PyTorch's own conversions to 8-bit floats do not saturate."""
    target = getattr(torch, dtype)
    if target.is_floating_point and target.itemsize == 1:
        limits = torch.finfo(target)
        value = (value if limits.min < 0 else value.abs()).clamp(limits.min, limits.max)
    return value.to(target)


def _to_float4(value: torch.Tensor) -> torch.Tensor:
    """PyTorch has no conversion to it. Its numbers are 0.5 apart up to 2, then 3, 4 and 6."""
    step = torch.where(value.abs() < 2, 0.5, torch.where(value.abs() < 4, 1, 2))
    return ((value / step).round() * step).clamp(-6, 6)


def _cast(value: torch.Tensor, dtype: str) -> torch.Tensor:
    """The gradient passes through, and is not rounded as that of `to` is."""
    value = value if value.is_floating_point() else value.double()
    plain = value.detach()
    rounded = (_to_float4(plain) if dtype == "float4_e2m1fn" else stored(plain, dtype)).to(value.dtype)
    return rounded + torch.where(plain.isfinite(), value - plain, 0) if value.requires_grad else rounded


def _on_tensors(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda *values: function(*[_tensor(_number(value)) for value in values])


def _of_floats(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """For a function that takes no integers."""
    return _on_tensors(
        lambda *values: function(*[v if v.is_floating_point() else v.double() for v in values])
    )


def _divided(divide: Callable[..., torch.Tensor], *sides: Any) -> torch.Tensor:
    """PyTorch raises an error for an integer divisor of 0."""
    a, b = (torch.tensor(side) if isinstance(side, int) else _tensor(_number(side)) for side in sides)
    if a.is_floating_point() or b.is_floating_point():
        return divide(a, b)
    return divide(a.long(), b.long().where(b != 0, 1)) * (b != 0)


def _erfcx_derivative(order: int, x: torch.Tensor) -> Any:
    lower, value = -2 / math.sqrt(math.pi), torch.special.erfcx(x)
    for n in range(1, order + 1):
        lower, value = 2 * n * value, 2 * x * value + lower
    return value


def _select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if not isinstance(condition, torch.Tensor):
        return chosen if condition else otherwise
    return torch.where(_truth(condition), chosen, otherwise)


def _extreme(of_tensors: Any, bound: str, a: Any, b: Any) -> Any:
    a, b = (a, b) if isinstance(a, torch.Tensor) else (_tensor(b), a)
    return of_tensors(a, b) if isinstance(b, torch.Tensor) else a.clamp(**{bound: b})


def _power(base: Any, exponent: Any) -> Any:
    """Python's own root of a negative number is complex."""
    power = _number(base) ** _number(exponent)
    return math.nan if isinstance(power, complex) else power


def _largest(value: torch.Tensor, dims: list[int], keepdim: bool) -> torch.Tensor:
    is_empty = any(value.shape[dim] == 0 for dim in dims)
    return value.sum(dims, keepdim) - math.inf if is_empty else value.amax(dims, keepdim)


def _product(value: torch.Tensor, dims: list[int], keepdim: bool) -> torch.Tensor:
    for dim in reversed(dims):
        value = value.prod(dim, keepdim)
    return value


ELEMENTWISE: dict[type, Callable[..., Any]] = {
    sympy.Pow: _power,
    # PyTorch returns the argument itself above the threshold, and its default of 20 shows in float64.
    fn.Softplus: _on_tensors(partial(torch.nn.functional.softplus, threshold=40)),
    fn.Erfcx: _on_tensors(torch.special.erfcx),
    fn.ErfcxDerivative: lambda order, x: _erfcx_derivative(int(order), _tensor(x)),
    fn.Polygamma: lambda order, x: torch.polygamma(int(order), _tensor(x)),
    fn.FloorDivide: partial(_divided, torch.floor_divide),
    fn.Remainder: partial(_divided, torch.remainder),
    fn.LogAddExp: _of_floats(torch.logaddexp),
    fn.Hypot: _of_floats(torch.hypot),
    fn.Cast: lambda value, dtype: _cast(_tensor(value), dtype) if dtype else value,
    fn.Saturate: lambda value, *limits: _truncated(_tensor(_number(value)), *limits),
    fn.StopGradient: lambda value: _tensor(value).detach(),
    nodes.Group: lambda value: value,
    nodes.Less: operator.lt,
    nodes.LessEqual: operator.le,
    nodes.Equal: operator.eq,
    nodes.Both: lambda a, b: _truth(a) & _truth(b),
    nodes.Either: lambda a, b: _truth(a) | _truth(b),
    nodes.Negation: lambda a: ~_truth(a),
    nodes.Select: _select,
    fn.Maximum: partial(_extreme, torch.maximum, "min"),
    fn.Minimum: partial(_extreme, torch.minimum, "max"),
}
# Any other function is PyTorch's of the same name.
ELEMENTWISE |= {
    node: _on_tensors(getattr(torch, function.cpp))
    for node, function in fn.FUNCTIONS.items()
    if node not in ELEMENTWISE
}
REDUCTIONS: dict[type, Callable[..., torch.Tensor]] = {
    forms.SumOver: torch.sum,
    forms.MaxOver: _largest,
    forms.ProdOver: _product,
}
# PyTorch cannot repeat our random draws.
NO_EQUIVALENT = (nodes.Uniform, nodes.Draw)


@dataclass(frozen=True)
class Evaluator:
    """A value is a number, or a tensor with the dimensions of every loop, of length 1 where it is constant.

    `cast` is applied to the value of every node. `types` holds those of the tensors that declare none;
    one that it lacks has the type of the arithmetic, so a `Cast` to it rounds nothing.
    """

    loops: Mapping[str, Shape]
    device: str = "cpu"
    cast: Callable[[Any], Any] = lambda value: value
    types: Mapping[str, str] = field(default_factory=dict)

    def shape(self, along: Collection[str], elsewhere: int = 1) -> list[int]:
        return [size if loop in along else elsewhere for loop, dims in self.loops.items() for size in dims]

    def getter(self, expr: Expr) -> Getter:
        """A function from the values of names to that of the expression."""
        if isinstance(expr, fn.TypeName):
            dtype = self.types.get(expr.name) if isinstance(expr, fn.TypeOf) else expr.name
            return lambda values: dtype
        get, cast = self._node(expr), self.cast
        return lambda values: cast(get(values))

    def assigned(self, statement: Statement) -> Getter:
        """Like `getter`, with the value cut as an integer or bool tensor cuts it."""
        get, cast = self.getter(statement.expr), self.cast
        if statement.dtype is None or statement.is_float:
            return get
        if statement.dtype == "bool":
            return lambda values: cast(_truth(get(values)))
        least, largest = ELEMENT_TYPES[statement.dtype].limits
        return lambda values: _truncated(_tensor(_number(get(values))), least, largest)

    def _node(self, expr: Expr) -> Getter:
        if expr.is_Symbol and expr.name not in self.loops:
            name = expr.name
            return lambda values: values[name]
        if isinstance(expr, nodes.Size) or not expr.args:
            constant = self._constant(expr)
            return lambda values: constant
        if expr.is_Add:
            terms = [(-term, True) if term.as_coeff_Mul()[0] < 0 else (term, False) for term in expr.args]
            return self._chain(terms, operator.add, operator.sub, 0)
        if expr.is_Mul or _is_divisor(expr):
            factors = [(1 / f, True) if _is_divisor(f) else (f, False) for f in sympy.Mul.make_args(expr)]
            return self._chain(factors, operator.mul, operator.truediv, 1)
        if expr.func in REDUCTIONS:
            reduce, body = REDUCTIONS[expr.func], self.spread(expr.body, expr.axes)
            dims = sorted(self.dims(expr.axes))
            return lambda values: reduce(body(values), dims, keepdim=True)
        if isinstance(expr, fn.Saturate):
            get, limits = self.getter(expr.args[0]), [int(limit) for limit in expr.args[1:]]
            return lambda values: _truncated(_tensor(_number(get(values))), *limits)
        if expr.func in MOVES:
            return MOVES[expr.func](self, expr)
        if expr.func not in ELEMENTWISE:
            raise OpsmithError(f"the PyTorch reference has no rule for {expr.func.__name__}")
        function, operands = ELEMENTWISE[expr.func], [self.getter(operand) for operand in expr.args]
        return lambda values: function(*[operand(values) for operand in operands])

    def _constant(self, expr: Expr) -> Any:
        if isinstance(expr, nodes.Size):
            return math.prod(self.shape(expr.axes))
        if expr.is_Symbol:
            shape = self.shape([expr.name])
            return torch.arange(math.prod(shape), device=self.device).reshape(shape)
        return int(expr) if expr.is_Integer and -(2**63) <= expr < 2**63 else float(expr)

    def _chain(self, parts: list[tuple[Expr, bool]], direct: Any, inverse: Any, neutral: int) -> Getter:
        """SymPy has no difference or quotient, and eager PyTorch would pay for each -1 and reciprocal."""
        parts = sorted(parts, key=lambda part: part[1])
        first = self.getter(sympy.Integer(neutral) if parts[0][1] else parts.pop(0)[0])
        steps = [(inverse if inverted else direct, self.getter(part)) for part, inverted in parts]

        def get(values: Mapping[str, Any]) -> Any:
            total = _number(first(values))
            for combine, operand in steps:
                total = combine(total, _number(operand(values)))
            return total

        return get

    def dims(self, axes: Collection[str]) -> list[int]:
        """In the order of the axes."""
        owners = [loop for loop, dims in self.loops.items() for _ in dims]
        return [dim for axis in axes for dim, loop in enumerate(owners) if loop == axis]

    def spread(self, expr: Expr, axes: Collection[str]) -> Getter:
        """Like `getter`, with the value repeated along the axes that it lacks."""
        get, ones, shape, device = self.getter(expr), self.shape(()), self.shape(axes, -1), self.device

        def spread(values: Mapping[str, Any]) -> torch.Tensor:
            value = get(values)
            value = torch.tensor(value) if isinstance(value, int) else _tensor(value)
            return (value if value.dim() else value.to(device).reshape(ones)).expand(shape)

        return spread


def _partner(evaluator: Evaluator, expr: forms.Partner) -> Getter:
    body, dims = evaluator.spread(expr.body, expr.axes), evaluator.dims(expr.axes)
    return lambda values: body(values).flip(dims)


def _at(evaluator: Evaluator, expr: forms.At) -> Getter:
    body, index = evaluator.spread(expr.body, expr.axes), evaluator.spread(expr.index, ())
    dims = evaluator.dims(expr.axes)
    return lambda values: torch_forms.read(_number(body(values)), index(values), dims)


def _scatter(evaluator: Evaluator, expr: forms.Scatter) -> Getter:
    body, index = evaluator.spread(expr.body, expr.sources), evaluator.spread(expr.index, ())
    sources, shape = evaluator.dims(expr.sources), evaluator.shape(expr.targets)
    targets = {dim: shape[dim] for dim in evaluator.dims(expr.targets)}
    return lambda values: torch_forms.scatter(_number(body(values)), index(values), sources, targets)


def _cumsum(evaluator: Evaluator, expr: forms.CumSum) -> Getter:
    body, dims = evaluator.spread(expr.body, expr.axes), evaluator.dims(expr.axes)
    return lambda values: torch_forms.running_sum(body(values), dims)


def _recurrence(evaluator: Evaluator, expr: forms.Recurrence) -> Getter:
    body, factor = evaluator.spread(expr.body, expr.axes), evaluator.spread(expr.factor, ())
    dims = evaluator.dims(expr.axes)
    return lambda values: torch_forms.recurrence(_number(body(values)), _number(factor(values)), dims)


def _argtop(evaluator: Evaluator, expr: forms.ArgTop) -> Getter:
    body, rank = evaluator.spread(expr.body, expr.axes), evaluator.spread(expr.rank, ())
    dims = evaluator.dims(expr.axes)
    if expr.rank == 0 and all(evaluator.shape(expr.axes)):
        return lambda values: torch_forms.first_largest(_number(body(values)), dims)
    return lambda values: torch_forms.ranked(_number(body(values)), rank(values), dims)


MOVES: dict[type, Callable[[Evaluator, Any], Getter]] = {
    forms.Partner: _partner,
    forms.At: _at,
    forms.Scatter: _scatter,
    forms.CumSum: _cumsum,
    forms.Recurrence: _recurrence,
    forms.ArgTop: _argtop,
}


def _is_divisor(expr: Expr) -> bool:
    return bool(expr.is_Pow and expr.exp.is_Integer and expr.exp < 0)


def has_reference(variant: Variant) -> bool:
    return not any(statement.expr.has(*NO_EQUIVALENT) for statement in variant.forward)


def reference_forward(
    variant: Variant,
    geometry: Geometry,
    params: Mapping[str, float],
    device: str = "cuda",
    types: Mapping[str, str] | None = None,
) -> Forward:
    """The forward from an op's inputs to its outputs, at the shapes of `geometry`."""
    sizes, dims = geometry.sizes, geometry.dims
    # Loops keep their dimensions, since merging them would copy a strided or broadcast input.
    loops = {n: dims[n] if dims[n] and math.prod(dims[n]) == sizes[n] else (sizes[n],) for n in variant.loops}
    evaluator, given = Evaluator(loops, device, types=types or {}), dict(params)
    readers = [(tensor.name, _reader(tensor, geometry, evaluator)) for tensor in variant.inputs]
    statements = [(statement.name, evaluator.assigned(statement)) for statement in variant.forward]
    writers = [(tensor.name, _writer(tensor, geometry, evaluator)) for tensor in variant.outputs]

    def forward(inputs: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        values: dict[str, Any] = given | {name: read(inputs[name]) for name, read in readers}
        for name, compute in statements:
            values[name] = compute(values)
        return {name: write(values) for name, write in writers}

    return forward


def _margins(tensor: Tensor, geometry: Geometry, evaluator: Evaluator) -> list[tuple[int, int, int, int]]:
    """For each dimension of a tensor's loops: the evaluator's, its length, and what a window cuts off."""
    margins = []
    for loop in tensor.loops:
        window, whole = geometry.windows[loop], math.prod(geometry.dims[loop])
        for dim, size in zip(evaluator.dims([loop]), evaluator.loops[loop], strict=True):
            margins.append((dim, size, window.start, whole - window.start - len(window)))
    return margins


def _reader(tensor: Tensor, geometry: Geometry, evaluator: Evaluator) -> Callable[[Any], torch.Tensor]:
    margins = _margins(tensor, geometry, evaluator)
    shape, whole = geometry.shape(tensor), [size + before + after for _, size, before, after in margins]
    window = tuple(slice(before, before + size) for _, size, before, _ in margins)
    order, spread = sorted(range(len(margins)), key=margins.__getitem__), evaluator.shape(tensor.loops)
    return lambda value: value.expand(shape).reshape(whole)[window].permute(order).reshape(spread)


def _writer(tensor: Tensor, geometry: Geometry, evaluator: Evaluator) -> Getter:
    margins = _margins(tensor, geometry, evaluator)
    get, shape = evaluator.spread(sympy.Symbol(tensor.name), tensor.loops), geometry.shape(tensor)
    sizes, order = [size for _, size, _, _ in sorted(margins)], [sorted(margins).index(m) for m in margins]
    widths = [width for _, _, before, after in reversed(margins) for width in (before, after)]
    pad = partial(torch.nn.functional.pad, pad=widths) if any(widths) else _tensor
    return lambda values: pad(get(values).reshape(sizes).permute(order)).reshape(shape)
