"""Moves inputs to where a condition turns or a function has its kink, which it finds by bisection."""

from collections.abc import Mapping

import numpy as np

from opsmith.check.bounded import broadcast_dims
from opsmith.check.formats import Array
from opsmith.check.geometry import Geometry
from opsmith.check.graph import Node, graph_of
from opsmith.check.tape import Tape
from opsmith.ir import expr as nodes
from opsmith.ir.functions import KINKED
from opsmith.spec.model import Tensor, Variant

_MOST_SEARCHES = 16
_FAR_ENDS = (0, 1e9, -1e9)


def searches_for(variant: Variant) -> list[tuple[Node, Tensor]]:
    """Each comparison or kink, with each input that can move it."""
    return [
        (node, tensor)
        for node in graph_of(variant).values()
        if isinstance(node.expr, (nodes.Less, nodes.LessEqual, nodes.Equal, *KINKED))
        for tensor in variant.inputs
        if tensor.is_float and not tensor.broadcast and tensor.name in node.names
    ]


def at_roots(
    tape: Tape, geometry: Geometry, inputs: Mapping[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """Each search gets a share of the elements, and puts them on its root or on a float32 next to it."""
    searches, moved = searches_for(tape.variant), dict(inputs)
    for done, at in enumerate(rng.permutation(len(searches))[:_MOST_SEARCHES]):
        node, tensor = searches[at]
        if not tape.values[node].value.size:
            continue
        values = _moved_to_root(tape, node, tensor.name, 1 / (done + 1), rng)
        tape = tape.given({tensor.name: values})
        moved[tensor.name] = geometry.from_loops(tensor, values)
    return moved


def _moved_to_root(tape: Tape, node: Node, name: str, share: float, rng: np.random.Generator) -> Array:
    """Elements that go into one value of the condition, as into a norm, are scaled together."""
    start, shape = tape.value_of(name).value, tape.values[node].shape
    together = broadcast_dims(tuple(map(min, shape, start.shape)), start.shape)
    direction = start if together else np.ones(())
    near = _rank(np.ones_like(start.sum(together, keepdims=True)) if together else start)

    def side(rank: Array) -> Array:
        values = tape.given({name: (direction * _float(rank)).astype(np.float32)}, up_to=node).values
        left, *right = (values[operand].value for operand in node.operands)
        # A weight meets many values of the condition, and follows the first.
        return np.asarray(np.sign(left - sum(right))[tuple(map(slice, near.shape))])

    far = _rank(rng.choice(_FAR_ENDS, near.shape))
    own = side(near)
    is_chosen = (side(far) != own) & (rng.random(near.shape) < share)
    while (is_chosen & (np.abs(far - near) > 1)).any():
        middle = (near + far) // 2
        stays = side(middle) == own
        near, far = np.where(stays, middle, near), np.where(stays, far, middle)
    root = _float(far + rng.choice([-1, 0, 0, 1], far.shape))
    # A card may flush the subnormal neighbours of 0.
    root = np.where(np.abs(root) < np.finfo(np.float32).smallest_normal, 0, root)
    return np.where(is_chosen, direction * root, start).astype(np.float32)


def _rank(values: Array) -> Array:
    """Counts the float32 numbers from 0."""
    return np.asarray(
        np.sign(values).astype(np.int64) * np.asarray(np.abs(values), np.float32).view(np.int32)
    )


def _float(rank: Array) -> Array:
    return np.asarray(np.sign(rank) * np.asarray(np.abs(rank), np.int32).view(np.float32))
