"""What a pass must be told besides its tensors: the params that it uses, and where to read each axis."""

from typing import NamedTuple

from opsmith.ir.expr import names_in
from opsmith.signature import Direction
from opsmith.spec.model import Axis, Variant
from opsmith.spec.passes import pass_tensors
from opsmith.verify import kernel_backward


class StandIns(NamedTuple):
    """The tensors that tell an axis's size when the tensor of its run is not given."""

    same_shape: tuple[str, ...]
    sole_axis: tuple[str, ...]


def stand_ins(variant: Variant, axis: Axis) -> StandIns:
    if axis.run is None:
        return StandIns((), ())
    owner = variant.tensors[axis.run.tensor]
    others = {name: t.axes for name, t in variant.tensors.items() if name != owner.name and not t.broadcast}
    same_shape = tuple(name for name, axes in others.items() if axes == owner.axes)
    sole_axis = tuple(name for name, axes in others.items() if axes == (axis.name,) != owner.axes)
    return StandIns(same_shape, sole_axis)


def lacking_shapes(variant: Variant, given: set[str]) -> list[str]:
    """The tensors whose descriptors a call must have as well as those of `given`."""
    lacking: list[str] = []
    for axis in variant.axes:
        same_shape, sole_axis = stand_ins(variant, axis)
        if axis.run and given.union(lacking).isdisjoint([axis.run.tensor, *same_shape, *sole_axis]):
            lacking.append(axis.run.tensor)
    return lacking


def params_used(variant: Variant, direction: Direction) -> list[str]:
    if not pass_tensors(variant, direction).results:
        return []
    statements = variant.forward if direction == "forward" else kernel_backward(variant)
    names = variant.shape_params.union(*(names_in(statement.expr) for statement in statements))
    return [param.name for param in variant.params if param.name in names]
