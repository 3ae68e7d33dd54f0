"""DTensor's rules for an op, from its axes: any dimension of an independent axis may be sharded."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from opsmith.torch.kernels import Kernel

Rule = tuple[list[Placement | None], list[Placement | None]]


def _rules(kernel: Kernel, arguments: tuple[Any, ...]) -> Iterator[Rule]:
    schema = kernel.schema
    specs, scalars = arguments[: schema.params.start], arguments[schema.params.start :]
    request = kernel.request([*(None if spec is None else _stand_in(spec) for spec in specs), *scalars])
    axes, frame = schema.signature.variants[request.position].axes, request.frame

    def rule(placements: dict[str, Placement]) -> Rule:
        given = zip(schema.tensors, specs, strict=True)
        inputs = [None if spec is None else placements.get(name, Replicate()) for name, spec in given]
        return [placements.get(name, Replicate()) for name in schema.results], inputs + [None] * len(scalars)

    shards: dict[tuple[int, int, int], dict[str, Placement]] = {}
    for name in (*request.given, *frame.written):
        for position, dim in enumerate(frame.dimensions[name]):
            if dim.length > 1 and dim.axis >= 0 and axes[dim.axis].independent:
                shards.setdefault((dim.axis, dim.slot, dim.dim), {})[name] = Shard(position)
    yield rule({})
    for origin in sorted(shards):
        # Every output has the axis, so a result without it is a gradient, to which each shard adds its share.
        yield rule({name: Partial() for name in frame.written} | shards[origin])


def _stand_in(spec: Any) -> torch.Tensor:
    """A tensor of the whole shape, on the mesh's device, with the memory of one element."""
    return torch.empty((), dtype=spec.tensor_meta.dtype, device=spec.mesh.device_type).expand(spec.shape)


def register_rules(operator: Any, kernel: Kernel) -> None:
    register_sharding(operator)(lambda *arguments: list(_rules(kernel, arguments)))
    # DTensor caches rules by the arguments from the first integer on. Modes and absent tensors matter too.
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagator.op_to_schema_info[operator] = RuntimeSchemaInfo(static_argnum=0)
