"""Differentiates a tape in reverse mode, with the errors that a backward has which reads stored results."""

from collections.abc import Mapping

import numpy as np

from opsmith.check.bounded import OPERATION_ROUNDOFFS, Bounded, broadcast_dims, selected
from opsmith.check.formats import INTEGERS, Array
from opsmith.check.graph import Node
from opsmith.check.guards import find_guards
from opsmith.check.tape import Tape, Values
from opsmith.ir import forms
from opsmith.ir import functions as fn

# However large a stored log-sum-exp is, it may cost what is recovered from it no more than this.
_LOG_SUM_EXP_ROUNDOFFS = 1024


def gradients(tape: Tape, upstream: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Bounded]:
    """The gradient of each input in `wrt`. `stored` holds the results that the backward reads."""
    precision = tape.precision
    seeds = {
        tape.node(n): Bounded.exact(g, precision).widened(precision.underflow) for n, g in upstream.items()
    }
    storage_errors = {tape.node(name): _storage_error(tape, name, array) for name, array in stored.items()}
    sweep = _Sweep(tape, storage_errors)
    guards, sides = find_guards(tape, sweep.values)
    found, at_guards = sweep.run(seeds, guards)
    if at_guards:
        below, above = (_Sweep(side, storage_errors).run(dict(at_guards), {})[0] for side in sides)
        for name, gradient in found.items():
            # The two sides lie at unequal steps, so their distance also bounds that from the limit.
            distance = np.nan_to_num(np.abs(above[name].value - below[name].value), nan=np.inf, posinf=np.inf)
            found[name] = gradient + below[name].widened(above[name].error + 2 * distance)
    return found


def _storage_error(tape: Tape, name: str, stored: Array) -> Array:
    node, roundoff = tape.node(name), tape.precision.roundoff
    result = tape.values[node]
    rounding = np.where(np.isinf(result.value), 0, np.abs(stored.astype(result.value.dtype) - result.value))
    error = 2 * rounding + result.error
    is_made_good = node.is_log_sum_exp & (rounding <= roundoff * np.abs(result.value)) & np.isfinite(error)
    return np.asarray(np.minimum(error, np.where(is_made_good, _LOG_SUM_EXP_ROUNDOFFS * roundoff, np.inf)))


def _accumulated(total: Bounded, share: Bounded) -> Bounded:
    """A kernel may carry each share further on its own, so they may round before they cancel."""
    cancelled = np.abs(total.value) + np.abs(share.value) - np.abs(total.value + share.value)
    return (total + share).widened(OPERATION_ROUNDOFFS * total.precision.roundoff * np.nan_to_num(cancelled))


def _can_be_undone(node: Node) -> bool:
    return not (node.mixes_elements or isinstance(node.expr, fn.Cast))


class _Sweep:
    def __init__(self, tape: Tape, storage_errors: Mapping[Node, Array]) -> None:
        self._tape = tape
        # How uncertain each value, and each use of one, is if it is recovered from a stored result.
        self._errors = dict(storage_errors)
        self._use_errors: dict[tuple[Node, Node], Array] = {}
        for node in reversed(tape.values):
            if node in self._errors and self._errors[node].any() and _can_be_undone(node):
                self._undo(node)
        # The forward's values again, with the errors that they have when computed from what is read.
        self.values: Values = {}
        for node, value in tape.values.items():
            if node in storage_errors and value.precision is INTEGERS and node.operands:
                # The backward is given this very integer, however near a tie it was.
                value = value.like(value.value) if value.error.any() else value
            elif node in storage_errors or (node in self._errors and not node.known):
                value = value.widened(self._errors[node])
            elif any(self.values[part] is not tape.values[part] for part in node.operands):
                value = tape.evaluate(node, self.values)
            # Formulas that are equal on numbers may branch apart on NaN.
            is_nan = np.isnan(value.value)
            self.values[node] = (
                value.unchecked(is_nan) if is_nan.any() and not node.is_from_integers else value
            )

    def run(self, adjoints: Values, guards: Mapping[Node, Array]) -> tuple[dict[str, Bounded], Values]:
        """The inputs' gradients, and the adjoints that were held back at the guards."""
        tape, values, held_back = self._tape, self.values, {}
        for node in reversed(values):
            if not (node.operands and node.active and node in adjoints):
                continue
            gradient = adjoints.pop(node)
            if node in guards:
                is_guard, zero = gradient.like(guards[node]), gradient.like(0)
                held_back[node], gradient = (
                    selected(is_guard, gradient, zero),
                    selected(is_guard, zero, gradient),
                )
            result = values[node].widened(self._errors.get(node, 0))
            operands = [
                operand.widened(self._use_errors.get((node, part), 0))
                for part, operand in zip(node.operands, tape.operands(node, values), strict=True)
            ]
            for position, part in node.active_operands:
                share = tape.vjp(node, gradient, position, operands, result).summed_to(values[part].shape)
                adjoints[part] = _accumulated(adjoints[part], share) if part in adjoints else share
        inputs = {name: tape.node(name) for name in tape.variant.wrt}
        zeros = {node: values[node].like(np.zeros(values[node].shape)) for node in inputs.values()}
        return {name: adjoints.get(node, zeros[node]) for name, node in inputs.items()}, held_back

    def _undo(self, node: Node) -> None:
        """Hands a node's error on to its operands, as y = expm1(x) does to x.

        A backward may be written in terms of what it reads in any way, so every step that can be undone is.
        """
        tape, own, underflow = self._tape, self._errors[node], self._tape.precision.underflow
        result, operands = tape.values[node], tape.operands(node, tape.values)
        unknown = [
            (at, p) for at, p in node.active_operands if not p.known and operands[at].shape == result.shape
        ]
        for position, part in unknown or node.active_operands:
            if isinstance(node.expr, forms.Partner):
                error = np.flip(own, tape.dims(node))
            else:
                one = result.like(1).widened(underflow)
                slope = np.abs(tape.vjp(node, one, position, operands, result).value)
                # A saturated function hides its argument; a branch not taken hides nothing.
                is_hidden = ((len(operands) == 1) & (own**2 > underflow)) | ~np.isfinite(own)
                error = np.where(slope > 0, own / slope, np.where(is_hidden, np.inf, 0))
            dims = broadcast_dims(operands[position].shape, error.shape)
            error = np.nan_to_num(error, nan=np.inf, posinf=np.inf).max(dims, keepdims=True, initial=0)
            self._use_errors[node, part] = error
            self._errors[part] = np.maximum(self._errors.get(part, 0), error)
