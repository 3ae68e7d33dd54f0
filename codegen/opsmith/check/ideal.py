"""The forward as a stable kernel would compute it: exponentials may leave the range of its type."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from opsmith.check.bounded import Bounded
from opsmith.check.formats import Array, Precision
from opsmith.check.graph import Node
from opsmith.check.tape import Tape, Values
from opsmith.ir import expr as nodes
from opsmith.ir import forms


def has_ideal(node: Node) -> bool:
    """A kernel's underflow makes ties, and its runs of factors overflow, where the ideal's do not."""
    return node.kinds.isdisjoint([forms.ArgTop, forms.Recurrence])


class IdealTape(Tape):
    """Has the range of a long double, and the digits of the kernel or, if `is_fine`, of a float64.

    Each float param, rounded constant and integer that becomes a float is multiplied by its `noise`.
    """

    def __init__(
        self,
        written: Tape,
        changes: Mapping[str, Array],
        is_fine: bool,
        noise: Mapping[Node, ArrayLike] | None = None,
    ) -> None:
        self._kernel = written.precision
        self._noise = defaultdict(lambda: 1) if noise is None else noise
        limits = np.finfo(np.longdouble)
        digits = Precision.of_call("float64") if is_fine else self._kernel
        precision = replace(
            digits, exact=np.longdouble, underflow=limits.smallest_normal * 2.0**64, overflow=limits.max
        )
        super().__init__(
            written.variant, written.sizes, {**written.leaves, **changes}, precision, written.types
        )

    def operands(self, node: Node, values: Values) -> list[Bounded]:
        operands = super().operands(node, values)
        for at, (part, operand) in enumerate(zip(node.operands, operands, strict=True)):
            if operand.precision is self.precision and self._is_given(part, operand):
                operands[at] = operand = replace(operand, value=operand.value * self._noise[part])
            if isinstance(node.expr, nodes.Condition):
                operands[at] = operand.widened(
                    np.where(self._underflows(operand.value), self._kernel.underflow, 0)
                )
        return operands

    def evaluate(self, node: Node, values: Values) -> Bounded:
        result, expr = super().evaluate(node, values), node.expr
        if node.is_integer:
            return result
        if expr.is_Mul:
            sizes = np.stack(np.broadcast_arrays(*(np.abs(values[part].value) for part in node.operands)))
            return self._as_product(result, sizes, (0,)).moved(lambda array: array[0])
        if isinstance(expr, forms.ProdOver):
            return self._as_product(result, np.abs(values[node.operands[0]].value), self.dims(node))
        if expr.is_Pow and not node.operands[1].active:
            return self._as_power(result, *(values[part].value for part in node.operands))
        if expr.is_Add and (top := node.shift_of_exponentials):
            # The sum of no weight at all, as in a row that is masked out.
            is_empty = (values[top].value == -np.inf) & (values[top].error == 0)
            return Bounded(
                np.where(is_empty, -np.inf, result.value), np.where(is_empty, 0, result.error), self.precision
            )
        return result

    def _is_given(self, node: Node, value: Bounded) -> bool:
        if node.is_integer:
            return bool(node.names - {""})
        if node.name:
            return not node.operands and node.name not in self.variant.tensors
        return node.names == {""} and bool((value.value.astype(np.float32) != value.value).any())

    def _underflows(self, values: Array) -> Array:
        return np.asarray((values != 0) & (np.abs(values) < self._kernel.underflow))

    def _as_product(self, result: Bounded, sizes: Array, dims: tuple[int, ...]) -> Bounded:
        """Factors in range may overflow or underflow in some order, and 0 times an overflow is NaN."""
        is_large, is_zero = sizes > self._kernel.overflow, sizes == 0
        are_in_range = ~(is_large | self._underflows(sizes)).any(dims, keepdims=True)
        peak = np.maximum(sizes, 1).prod(dims, keepdims=True)
        trough = np.minimum(sizes, 1).prod(dims, keepdims=True)
        flushed = np.where(are_in_range & self._underflows(trough), self._kernel.underflow * peak, 0)
        is_lost = (peak > self._kernel.overflow) & (are_in_range | is_zero.any(dims, keepdims=True))
        shape = np.broadcast_shapes(result.shape, peak.shape)
        return result.broadcast_to(shape).widened(flushed).unchecked(is_lost)

    def _as_power(self, result: Bounded, base: Array, exponent: Array) -> Bounded:
        """So may a power, and its slope. A quotient's slope can do without the square."""
        size, slope = np.abs(result.value), np.where((exponent == -1) | (base == 0), 0, result.value / base)
        is_in_range = (np.abs(base) <= self._kernel.overflow) & ~self._underflows(base)
        is_lost = np.maximum(size, np.abs(slope)) > self._kernel.overflow
        flushed = np.where(is_in_range & self._underflows(size), self._kernel.underflow, 0)
        return result.widened(flushed).unchecked(is_in_range & is_lost)
