"""Evaluates a forward on arrays and differentiates it in reverse mode. Arrays have a dimension per loop."""

import math
from collections.abc import Collection, Mapping

import numpy as np
import sympy
from numpy.typing import ArrayLike

from opsmith.check.bounded import Bounded, compared, selected, stretched_dims
from opsmith.check.formats import Array, Precision, Shape
from opsmith.check.graph import Node, graph_of
from opsmith.check.philox import uniform
from opsmith.check.scalar_rules import IDENTITY, RULES, Rule
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.spec.model import Variant

Values = dict[Node, Bounded]


class Tape:
    def __init__(
        self,
        variant: Variant,
        sizes: Mapping[str, int],
        given: Mapping[str, Array],
        precision: Precision,
    ) -> None:
        """`given` holds every input and param."""
        self._variant, self._sizes, self._given, self._precision = variant, sizes, given, precision
        self._graph = graph_of(variant)
        self._values: Values = {}
        for node in self._graph.nodes:
            self._values[node] = self._evaluate(node, self._values)

    def value_of(self, name: str) -> Bounded:
        return self._values[self._graph.named[name]]

    def gradients(self, upstream: Mapping[str, Array], lost: Mapping[str, Array]) -> dict[str, Bounded]:
        """The gradient of each input in `wrt`. `lost` is what storing cost each result that is read back."""
        named = self._graph.named
        doubts, operand_doubts = self._trace_doubts({named[name]: error for name, error in lost.items()})
        values = self._as_the_backward_knows(doubts, {named[name] for name in lost})
        adjoints = {
            named[name]: Bounded.exact(gradient, self._precision).widened(self._precision.underflow)
            for name, gradient in upstream.items()
        }
        for node in reversed(self._graph.nodes):
            if not (node.operands and node in adjoints):
                continue
            gradient = adjoints.pop(node)
            result = values[node].widened(doubts.get(node, 0))
            operands = [values[part].widened(operand_doubts.get((node, part), 0)) for part in node.operands]
            for position, operand in _differentiable(node):
                share = self._pull(node, gradient, position, operands, result).summed_to(
                    values[operand].shape
                )
                adjoints[operand] = adjoints[operand] + share if operand in adjoints else share
        inputs = {name: named[name] for name in self._variant.wrt}
        return {
            name: adjoints.get(node) or values[node].like(np.zeros(values[node].shape))
            for name, node in inputs.items()
        }

    def _trace_doubts(
        self, lost: dict[Node, Array]
    ) -> tuple[dict[Node, Array], dict[tuple[Node, Node], Array]]:
        """How uncertain each value is if recovered from a stored result, as exp(x) is from y = expm1(x).

        A backward may be written in terms of what it reads in any way, so every step that can be undone is.
        """
        doubts, operand_doubts = dict(lost), {}
        for node in reversed(self._graph.nodes):
            if node not in doubts or isinstance(node.expr, forms.Reduce) or not doubts[node].any():
                continue
            result, operands = self._values[node], [self._values[part] for part in node.operands]
            candidates = _differentiable(node)
            unknown = [
                (at, part) for at, part in candidates if not part.known and operands[at].shape == result.shape
            ]
            one = result.like(1).widened(self._precision.underflow)
            for position, operand in unknown or candidates:
                if isinstance(node.expr, forms.Partner):
                    doubt = np.flip(doubts[node], self._dims(node))
                else:
                    slope = np.abs(self._pull(node, one, position, operands, result).value)
                    # A saturated function hides its argument; a branch not taken is in no doubt.
                    saturated = (len(operands) == 1) & (doubts[node] ** 2 > self._precision.underflow)
                    unknowable = saturated | ~np.isfinite(doubts[node])
                    doubt = np.where(slope > 0, doubts[node] / slope, np.where(unknowable, np.inf, 0))
                dims = stretched_dims(operands[position].shape, doubt.shape)
                doubt = np.nan_to_num(doubt, nan=np.inf, posinf=np.inf).max(dims, keepdims=True, initial=0)
                operand_doubts[node, operand] = doubt
                doubts[operand] = np.maximum(doubts.get(operand, 0), doubt)
        return doubts, operand_doubts

    def _as_the_backward_knows(self, doubts: dict[Node, Array], stored: set[Node]) -> Values:
        """The forward's values again, with the errors that they have when computed from what is read."""
        values: Values = {}
        for node in self._graph.nodes:
            value = self._values[node]
            if node in stored or (node in doubts and not node.known):
                value = value.widened(doubts[node])
            elif any(values[part] is not self._values[part] for part in node.operands):
                value = self._evaluate(node, values)
            # Formulas that are equal on numbers may branch apart on NaN.
            is_nan = np.isnan(value.value)
            values[node] = value.unpromised(is_nan) if is_nan.any() else value
        return values

    def _evaluate(self, node: Node, values: Values) -> Bounded:
        expr, operands = node.expr, [values[operand] for operand in node.operands]
        if isinstance(expr, nodes.Uniform):
            return self._draw(node)
        if not operands:
            return self._leaf(node)
        if node.name:
            return operands[0].broadcast_to(self._shape(self._variant.scope[node.name]))
        if isinstance(expr, forms.Partner):
            return operands[0].moved(lambda array: np.flip(array, self._dims(node)))
        if isinstance(expr, forms.MaxOver):
            return self._terms(node, operands[0]).largest(self._dims(node))
        if isinstance(expr, forms.SumOver):
            value = self._terms(node, operands[0]).summed(self._dims(node))
        else:
            value = _rule(node).value(*operands)
        if node.whole and not any(operand.error.any() for operand in operands):
            return Bounded.constant(value.value, self._precision)
        return value

    def _pull(
        self, node: Node, gradient: Bounded, position: int, operands: list[Bounded], result: Bounded
    ) -> Bounded:
        if isinstance(node.expr, forms.Partner):
            return gradient.moved(lambda array: np.flip(array, self._dims(node)))
        if isinstance(node.expr, forms.SumOver):
            return self._terms(node, gradient)
        if isinstance(node.expr, forms.MaxOver):
            return self._share_among_maxima(node, gradient, self._terms(node, operands[0]))
        pull = _rule(node).pull
        assert pull, "a condition is never active"
        return pull(gradient, position, operands, result)

    def _share_among_maxima(self, node: Node, gradient: Bounded, terms: Bounded) -> Bounded:
        dims = self._dims(node)
        is_top = compared(np.equal, terms, terms.largest(dims))
        ties = np.maximum(is_top.value.sum(dims, keepdims=True), 1)
        share = selected(is_top.like(is_top.value), gradient * gradient.like(1 / ties), gradient.like(0))
        contested = (is_top.error > 0) & (is_top.error.sum(dims, keepdims=True) > 1)
        all_of_it = np.nan_to_num(np.abs(gradient.value) + gradient.error, nan=np.inf, posinf=np.inf)
        return share.widened(np.where(contested, all_of_it, 0))

    def _leaf(self, node: Node) -> Bounded:
        expr, name = node.expr, node.name
        if name in self._sizes:
            return Bounded.exact(self._positions([name]), self._precision)
        if name in self._variant.tensors:
            return Bounded.constant(self._given[name], self._precision)
        number: ArrayLike
        if name:
            number = self._given[name]
        elif isinstance(expr, nodes.Size):
            number = math.prod(self._sizes[axis] for axis in expr.axes)
        else:
            number = np.longdouble(str(sympy.N(expr, 25)).replace("oo", "inf"))
        return Bounded.constant(np.reshape(number, self._shape(())), self._precision)

    def _draw(self, node: Node) -> Bounded:
        # A seed has more bits than a float holds, so a given one is taken as it came.
        seed, offset = (
            self._given[part.name] if part.name in self._given else self._values[part].value.astype(np.int64)
            for part in node.operands
        )
        return Bounded.exact(uniform(seed, offset, self._positions(node.expr.axes)), self._precision)

    def _positions(self, axes: list[str]) -> Array:
        """Each element's row-major index over the axes, in the order given."""
        positions = np.zeros(self._shape(()), np.int64)
        for axis in axes:
            positions = positions * self._sizes[axis] + np.arange(self._sizes[axis]).reshape(
                self._shape([axis])
            )
        return positions

    def _terms(self, node: Node, body: Bounded) -> Bounded:
        """A reduction's body, also along the axes on which it does not vary."""
        return body.broadcast_to(np.broadcast_shapes(body.shape, self._shape(node.expr.axes)))

    def _dims(self, node: Node) -> tuple[int, ...]:
        return tuple(self._variant.loops.index(axis) for axis in node.expr.axes)

    def _shape(self, axes: Collection[str]) -> Shape:
        return tuple(self._sizes[loop] if loop in axes else 1 for loop in self._variant.loops)


def _rule(node: Node) -> Rule:
    return IDENTITY if node.name else RULES[type(node.expr)]


def _differentiable(node: Node) -> list[tuple[int, Node]]:
    first = 1 if isinstance(node.expr, nodes.Select) else 0
    return [
        (at, part) for at, part in enumerate(node.operands) if node.active and part.active and at >= first
    ]
