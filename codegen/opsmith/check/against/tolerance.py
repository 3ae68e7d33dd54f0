"""The reference for code that we did not generate, which may round and spell its steps as PyTorch does."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import sympy

from opsmith.check.backprop import gradients
from opsmith.check.bounded import Bounded
from opsmith.check.formats import INTEGERS, Array, Precision, limits_of
from opsmith.check.geometry import Params
from opsmith.check.graph import Node
from opsmith.check.ideal import IdealTape, has_ideal
from opsmith.check.reference import HEADROOM, Reference
from opsmith.check.tape import Tape, Values
from opsmith.check.values import EDGES, Distribution
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.run.operand import numpy_type
from opsmith.spec.model import Tensor, Variant

# These are often written as a difference from 1, and their slopes in terms of their rounded values.
_LEVELLING = (fn.Sigmoid, fn.tanh, sympy.erf, fn.Erfc, fn.Softplus, fn.LogAddExp, fn.Expm1, fn.Log1p)
_COPIES = (sympy.Symbol, nodes.Group, nodes.Select, forms.Read, forms.MaxOver, fn.Cast, fn.StopGradient)
# These may keep their running totals in the call's type.
_ACCUMULATING = (forms.Scan, forms.Scatter, forms.At, forms.ProdOver)
_SLOPE_ROUNDINGS = 2


class _Storing(Tape):
    """Every intermediate and every gradient is rounded to the call's type, as in eager PyTorch.

    With `blurs_inputs` no input meets a kink exactly, so any slope between those of its sides is right.
    """

    def storing(self, dtype: str, blurs_inputs: bool) -> None:
        limits = limits_of(numpy_type(dtype))
        self._type, self._blurs_inputs = numpy_type(dtype), blurs_inputs
        self._unit, self._least = float(limits.eps) / 2, float(limits.smallest_subnormal)

    def evaluate(self, node: Node, values: Values) -> Bounded:
        expr = node.expr
        if isinstance(expr, _ACCUMULATING) and not node.is_integer:
            coarse = {part: self._coarse(values[part]) for part in node.operands}
            return replace(super().evaluate(node, coarse), precision=self.precision)
        result = super().evaluate(node, values)
        if node.is_integer or (node.operands and isinstance(expr, _COPIES)):
            return result
        size = np.abs(result.value)
        if node.name in self.variant.tensors:
            blur = self.precision.roundoff * _finite(size) + float(np.finfo(np.float32).smallest_normal)
            return result.widened(blur) if self._blurs_inputs else result
        if not node.operands:
            # PyTorch compares a tensor with a number in the tensor's type.
            return result.widened(
                _finite(np.abs(result.value.astype(float).astype(self._type) - result.value))
            )
        if expr.is_Add:
            # Its terms may be grouped otherwise, as in x - logsumexp(x).
            size = np.asarray(sum(np.abs(values[part].value) for part in node.operands))
        steps = max(len(node.operands) - 1, 1)
        return self._stored(result, steps * size + isinstance(expr, _LEVELLING))

    def vjp(
        self, node: Node, gradient: Bounded, position: int, operands: list[Bounded], result: Bounded
    ) -> Bounded:
        if isinstance(node.expr, _ACCUMULATING):
            share = super().vjp(
                node, self._coarse(gradient), position, [*map(self._coarse, operands)], result
            )
            return replace(share, precision=self.precision)
        share = super().vjp(node, gradient, position, operands, result)
        if isinstance(node.expr, _COPIES) and not isinstance(node.expr, fn.Cast):
            return share
        size = np.abs(share.value) + (np.abs(gradient.value) if isinstance(node.expr, _LEVELLING) else 0)
        return self._stored(share, _SLOPE_ROUNDINGS * size)

    def _stored(self, value: Bounded, size: Array) -> Bounded:
        return value.widened(np.where(value.error > 0, self._unit * _finite(size) + self._least, 0))

    def _coarse(self, value: Bounded) -> Bounded:
        if value.precision is INTEGERS:
            return value
        return replace(value, precision=replace(self.precision, roundoff=self._unit))


class _AsWritten(_Storing):
    def __init__(self, written: Tape, dtype: str, blurs_inputs: bool) -> None:
        self.storing(dtype, blurs_inputs)
        super().__init__(written.variant, written.sizes, written.leaves, written.precision, written.types)


class _Ideal(_Storing, IdealTape):
    def __init__(self, written: Tape, dtype: str, blurs_inputs: bool) -> None:
        self.storing(dtype, blurs_inputs)
        super().__init__(written, {}, is_fine=False)


def _finite(size: Array) -> Array:
    return np.where(np.isfinite(size), size, 0)


class EagerReference(Reference):
    """At edge values a result in range is owed even where the spec's own spelling would overflow."""

    def __init__(
        self,
        variant: Variant,
        inputs: Mapping[str, Array],
        params: Params,
        dtype: str,
        distribution: Distribution,
    ) -> None:
        singles: Collection[str] = [name for name, array in inputs.items() if array.dtype == np.float32]
        super().__init__(variant, inputs, params, dtype, singles)
        self._dtype, self._only_finite = dtype, distribution == "extreme"
        is_ideal = distribution in EDGES and all(map(has_ideal, self.tape.values))
        self._kind = _Ideal if is_ideal else _AsWritten
        with np.errstate(all="ignore"):
            self._forward = self._kind(self.tape, dtype, blurs_inputs=False)

    def _result(self, tensor: Tensor) -> Bounded:
        value = self._forward.value_of(tensor.name)
        if not tensor.is_float or value.precision is INTEGERS:
            return value.converted(self.tape.precision if tensor.is_float else INTEGERS)
        return self._promised(value)

    def _gradients(self, seeds: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Bounded]:
        found = gradients(self._kind(self.tape, self._dtype, blurs_inputs=True), seeds, {})
        return {name: self._promised(gradient) for name, gradient in found.items()}

    def _promised(self, result: Bounded) -> Bounded:
        if self._kind is _AsWritten:
            return result
        kernel: Precision = self.tape.precision
        size, top = np.abs(result.value), kernel.overflow * HEADROOM
        error = top if self._only_finite else result.error + kernel.underflow**0.5
        promised = np.where(size + result.error < top, error, np.inf)
        return result.with_error(np.where(np.isfinite(size), promised, result.error))
