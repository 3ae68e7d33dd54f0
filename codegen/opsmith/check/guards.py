"""Finds guards by numbers: elements where a comparison is tied, but a node that branches on it is smooth.

A guard has the slope of its two sides, and not that of the branch which is taken on it.
"""

import numpy as np

from opsmith.check.formats import Array
from opsmith.check.graph import Node
from opsmith.check.tape import Tape, Values
from opsmith.ir import expr as nodes

# Small enough for a slope to hold, and large enough for a formula such as (exp(x) - 1) / x to keep digits.
_STEP = 2**-13
_COARSER = 8
_NOISE = 1e-7


def find_guards(tape: Tape, values: Values) -> tuple[dict[Node, Array], list[Tape]]:
    """Where each node is a guard, and the tapes just below and above. `values` say which ties are certain."""
    ties = {node: tied for node in values if (tied := _ties(node, values)).any()}
    if not ties:
        return {}, []
    moved = [name for name in tape.variant.wrt if any(name in node.names for node in ties)]
    # Each input takes another step, so that x == t comes apart.
    tapes = {
        step: tape.shifted({name: step * _STEP * (at + 1) ** 0.5 for at, name in enumerate(moved)})
        for step in (-1, 2, -_COARSER, 2 * _COARSER)
    }

    def is_smooth(node: Node) -> Array:
        """The gap between the slopes of the two sides shrinks with the step only where there is no kink."""
        value = tape.values[node].value
        slopes = {step: (side.values[node].value - value) / (step * _STEP) for step, side in tapes.items()}
        gap, coarse_gap = (np.abs(slopes[2 * size] - slopes[-size]) for size in (1, _COARSER))
        return np.asarray(gap <= coarse_gap / 2 + _NOISE * (np.abs(value) + np.abs(slopes[2])))

    guards = {}
    broken: dict[Node, Array] = {}
    for node in values:
        parts = (
            [] if isinstance(node.expr, nodes.AxisNode) else [broken[p] for p in node.operands if p in broken]
        )
        if parts or node in ties:
            branches = sum(parts, ties.get(node, np.zeros((), bool)))
            broken[node] = branches & ~is_smooth(node)
            if node.active and (is_guard := branches & ~broken[node]).any():
                guards[node] = is_guard
    return guards, [tapes[-1], tapes[2]]


def _ties(node: Node, values: Values) -> Array:
    if isinstance(node.expr, nodes.Less | nodes.LessEqual | nodes.Equal) and any(
        p.active for p in node.operands
    ):
        left, right = (values[operand].value for operand in node.operands)
        return np.asarray((left == right) & (values[node].error == 0) & np.isfinite(left))
    return np.zeros((), bool)
