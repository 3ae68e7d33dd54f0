"""Evaluates a forward on arrays, and keeps every node's value. Arrays have a dimension for each loop."""

import copy
import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import sympy

from opsmith.check.bounded import Bounded, as_truth
from opsmith.check.form_rules import FORM_RULES, Use, ranked
from opsmith.check.formats import INTEGERS, Array, Precision, Shape
from opsmith.check.graph import Node, graph_of
from opsmith.check.philox import uniform
from opsmith.check.scalar_rules import RULES, cast
from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.spec.model import Variant

Values = dict[Node, Bounded]


class Tape:
    def __init__(
        self,
        variant: Variant,
        sizes: Mapping[str, int],
        leaves: Mapping[str, Array],
        precision: Precision,
        types: Mapping[str, str],
    ) -> None:
        """`leaves` holds every input and param, and `types` the type that each tensor has in this call."""
        self.types = types
        self.variant, self.sizes, self.leaves, self.precision = variant, sizes, leaves, precision
        self.values: Values = {}
        for node in graph_of(variant).values():
            self.values[node] = self.evaluate(node, self.values)

    def node(self, name: str) -> Node:
        return graph_of(self.variant)[sympy.Symbol(name)]

    def value_of(self, name: str) -> Bounded:
        return self.values[self.node(name)]

    def given(self, changes: Mapping[str, Array], up_to: Node | None = None) -> "Tape":
        """The forward again, with other values of some inputs."""
        tape = copy.copy(self)
        tape.leaves, tape.values = {**self.leaves, **changes}, {}
        for node, value in self.values.items():
            tape.values[node] = value if node.names.isdisjoint(changes) else tape.evaluate(node, tape.values)
            if node is up_to:
                break
        return tape

    def shifted(self, steps: Mapping[str, float]) -> "Tape":
        """Moves the inputs as the backward sees it: casts are no staircases, and stopped values stay."""
        tape = copy.copy(self)
        tape.leaves = {**self.leaves, **{n: self.value_of(n).value + step for n, step in steps.items()}}
        tape.values = {}
        for node, value in self.values.items():
            if node.names.isdisjoint(steps) or isinstance(node.expr, fn.StopGradient):
                tape.values[node] = value
            elif isinstance(node.expr, fn.Cast):
                moved = tape.values[node.operands[0]].value - self.values[node.operands[0]].value
                tape.values[node] = replace(value, value=value.value + moved.astype(value.value.dtype))
            else:
                tape.values[node] = tape.evaluate(node, tape.values)
        return tape

    def evaluate(self, node: Node, values: Values) -> Bounded:
        expr = node.expr
        if isinstance(expr, nodes.Uniform):
            seed, offset = (values[part].value.astype(np.int64) for part in node.operands)
            return Bounded.exact(uniform(seed, offset, self._positions(expr.axes)), self.precision)
        if not node.operands:
            return self._leaf(node)
        operands = self.operands(node, values)
        if node.name:
            return self._assigned(node.name, operands[0])
        if isinstance(expr, forms.ArgTop):
            return ranked(self._use(node, operands), _causes(node.operands[0], values, self.dims(node)))
        if isinstance(expr, forms.Form):
            return FORM_RULES[type(expr)].value(self._use(node, operands))
        if isinstance(expr, fn.Cast):
            leaf = expr.args[1]
            return cast(operands[0], self.types[leaf.name] if isinstance(leaf, fn.TypeOf) else leaf.name)
        value = RULES[type(expr)].value(*operands)
        if node.is_from_integers and not any(operand.error.any() for operand in operands):
            # No rounding had a part in such a NaN, so it is meant: it marks a label out of range, say.
            return value.with_error(np.where(np.isnan(value.value), 0, value.error))
        return value

    def operands(self, node: Node, values: Values) -> list[Bounded]:
        """In the node's own arithmetic. That of a condition, or of a store, is its operands'."""
        if node.index:
            return [values[operand] for operand in node.operands]
        is_exact = node.is_integer and (
            isinstance(node.expr, nodes.Select) or all(o.is_integer for o in node.operands)
        )
        return [
            values[operand].converted(INTEGERS if is_exact else self.precision) for operand in node.operands
        ]

    def vjp(
        self, node: Node, gradient: Bounded, position: int, operands: list[Bounded], result: Bounded
    ) -> Bounded:
        """The gradient of one operand, before it is summed to that operand's shape."""
        if isinstance(node.expr, forms.Form):
            return FORM_RULES[type(node.expr)].vjp(self._use(node, operands), gradient, position, result)
        vjp = RULES[nodes.Group if node.name else type(node.expr)].vjp
        assert vjp, "a condition is never active"
        return vjp(gradient, position, operands, result)

    def dims(self, node: Node) -> tuple[int, ...]:
        axes = node.expr.targets if isinstance(node.expr, forms.Scatter) else node.expr.axes
        return tuple(self.variant.loops.index(axis) for axis in axes)

    def _assigned(self, name: str, value: Bounded) -> Bounded:
        tensor = self.variant.tensors.get(name)
        if tensor and tensor.dtype == "bool":
            value = as_truth(value)
        elif tensor and not tensor.is_float:
            limits = np.iinfo(str(tensor.dtype))
            value = value.truncated(limits.min, limits.max)
        return value.broadcast_to(self._shape(self.variant.scope[name]))

    def _leaf(self, node: Node) -> Bounded:
        expr, name = node.expr, node.name
        if name in self.sizes:
            number = self._positions([name])
        elif name:
            number = self.leaves[name]
        elif isinstance(expr, nodes.Size):
            number = np.asarray(math.prod(self.sizes[axis] for axis in expr.axes))
        else:
            number = np.asarray(np.longdouble(str(sympy.N(expr, 25)).replace("oo", "inf")))
        number = number if number.ndim else number.reshape(self._shape(()))
        if node.is_integer:
            return Bounded.exact(number, INTEGERS)
        # A tensor's elements are as a kernel gets them, unless they are its default.
        tensor = self.variant.tensors.get(name)
        is_exact = tensor and (tensor.default is None or (number != tensor.default).any())
        return (Bounded.exact if is_exact else Bounded.constant)(number, self.precision)

    def _positions(self, axes: Collection[str]) -> Array:
        """Each element's row-major index over the axes, in the order given."""
        positions = np.zeros(self._shape(()), np.int64)
        for axis in axes:
            positions = positions * self.sizes[axis] + np.arange(self.sizes[axis]).reshape(
                self._shape([axis])
            )
        return positions

    def _use(self, node: Node, operands: list[Bounded]) -> Use:
        expr, (body, *others) = node.expr, operands
        axes = expr.sources if isinstance(expr, forms.Scatter) else expr.axes if node.mixes_elements else ()
        body = body.broadcast_to(np.broadcast_shapes(body.shape, self._shape(axes)))
        return Use([body, *others], self.dims(node), self._shape(nodes.axes_of(expr, self.variant.scope)))

    def _shape(self, axes: Collection[str]) -> Shape:
        return tuple(self.sizes[loop] if loop in axes else 1 for loop in self.variant.loops)


def _causes(body: Node, values: Values, dims: tuple[int, ...]) -> list[Bounded]:
    """What varies along `dims` and goes into the body element by element, traced back until it is exact."""
    causes, seen, waiting = [], set(), [body]
    while waiting:
        node = waiting.pop()
        if node in seen or all(values[node].shape[dim] == 1 for dim in dims):
            continue
        seen.add(node)
        if values[node].error.any() and node.operands and not isinstance(node.expr, nodes.AxisNode):
            waiting += node.operands
        else:
            causes.append(values[node])
    return causes
