"""DTensor's rules for an op, from its axes: any dimension of an independent axis may be sharded."""

from collections.abc import Iterator
from typing import Any

from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from opsmith.run.shapes import Dims, axis_dims, shape_of
from opsmith.signature import Tensor
from opsmith.torch.schema import Schema

Rule = tuple[list[Placement | None], list[Placement | None]]


def _dimension(tensor: Tensor, shape: tuple[int, ...], dims: Dims, axis: str, offset: int) -> int | None:
    """Where a tensor has a dimension of an axis, unless it lacks the axis or is broadcast along it."""
    if axis not in tensor.axes:
        return None
    before = sum(len(dims[other]) for other in tensor.axes[: tensor.axes.index(axis)])
    dimension = before + offset - (len(shape_of(tensor, dims)) - len(shape))
    return dimension if dimension >= 0 and shape[dimension] == dims[axis][offset] else None


def _rules(schema: Schema, arguments: tuple[Any, ...]) -> Iterator[Rule]:
    request = schema.read(arguments)
    variant = schema.signature.variants[request.position]
    shapes = {name: tuple(spec.shape) for name, spec in request.tensors.items()}
    dims = axis_dims(variant, shapes, request.sizes)
    for name in request.wanted:
        tensor = variant.tensors[name]
        shapes[name] = shapes.get(tensor.name, shape_of(tensor, dims))

    def rule(placements: dict[str, Placement]) -> Rule:
        given = zip(schema.tensors, arguments, strict=False)
        inputs = [None if spec is None else placements.get(name, Replicate()) for name, spec in given]
        scalars = [None] * (len(arguments) - len(inputs))
        return [placements.get(name, Replicate()) for name in schema.results], [*inputs, *scalars]

    yield rule({})
    for axis in (axis.name for axis in variant.axes if axis.independent):
        for offset in (offset for offset, size in enumerate(dims[axis]) if size > 1):
            placements: dict[str, Placement] = {}
            for name, shape in shapes.items():
                dimension = _dimension(variant.tensors[name], shape, dims, axis, offset)
                if dimension is not None:
                    placements[name] = Shard(dimension)
                elif name in request.wanted:
                    # Every output has the axis, so this is a gradient, to which each shard adds its share.
                    placements[name] = Partial()
            yield rule(placements)


def register_rules(operator: Any, schema: Schema) -> None:
    register_sharding(operator)(lambda *arguments: list(_rules(schema, arguments)))
    # DTensor caches rules by the arguments from the first integer on. Modes and absent tensors matter too.
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagator.op_to_schema_info[operator] = RuntimeSchemaInfo(static_argnum=0)
