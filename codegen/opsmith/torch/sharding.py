"""Runs an op on DTensors: picks the dimensions that stay sharded, and has each rank compute its part.

Along an independent axis that is the op itself, on the shard. Along another it is the op in stages, between
which the ranks combine their partial reductions. All other dimensions are gathered.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.distributed import _functional_collectives as collectives
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import redistribute_local_tensor

from opsmith.errors import CallError
from opsmith.run.abi import Dimension
from opsmith.run.arguments import in_context
from opsmith.run.operand import View
from opsmith.run.torch_place import view_of
from opsmith.torch.derived.calls import OPS, Program
from opsmith.torch.derived.lifting import fitted, lift
from opsmith.torch.kernels import Kernel
from opsmith.torch.recording import Operator, as_returned, as_tuple

Placements = tuple[Placement, ...]


class _Origin(NamedTuple):
    """One dimension of an axis: the axis's position, and the dimension's in its run."""

    axis: int
    dim: int


def register_pass(operator: Operator, kernel: Kernel) -> None:
    DTensor._op_dispatcher._custom_op_handlers[operator] = partial(_run_pass, kernel)  # type: ignore[index]


def register_derived(operator: Operator) -> None:
    DTensor._op_dispatcher._custom_op_handlers[operator] = _run_whole  # type: ignore[assignment, index]


def _run_pass(kernel: Kernel, operator: Operator, arguments: Sequence[Any], _named: object) -> Any:
    try:
        call = _ShardedCall(kernel, arguments)
    except CallError as error:
        raise in_context(error, kernel.schema.signature, kernel.schema.direction) from None
    return call.run(operator)


def _run_whole(operator: Operator, arguments: Sequence[Any], _named: object) -> list[DTensor]:
    recipe, tensors, *others = arguments
    mesh = _common_mesh({f"tensor {i}": tensor for i, tensor in enumerate(tensors) if tensor is not None})
    whole = (Replicate(),) * mesh.ndim
    results = operator(recipe, [None if t is None else _local(t, mesh, whole) for t in tensors], *others)
    return [_replicated(result, mesh) for result in results]


def _common_mesh(tensors: dict[str, torch.Tensor]) -> DeviceMesh:
    mesh = next(tensor.device_mesh for tensor in tensors.values() if isinstance(tensor, DTensor))
    for name, tensor in tensors.items():
        if isinstance(tensor, DTensor):
            if tensor.device_mesh != mesh:
                raise CallError(f"`{name}` lies on another device mesh than the tensors before it")
        elif tensor.numel() != 1 and not DTensor._op_dispatcher._allow_implicit_replication:
            raise CallError(f"`{name}` is a plain tensor among DTensors; distribute it first")
    return mesh


def _spread(local: torch.Tensor, mesh: DeviceMesh, placements: Placements, whole: View) -> DTensor:
    meta = TensorMeta(torch.Size(whole.shape), whole.strides, local.dtype)
    return DTensor(local, DTensorSpec(mesh, placements, meta), requires_grad=False)


def _replicated(tensor: torch.Tensor, mesh: DeviceMesh) -> DTensor:
    return _spread(tensor, mesh, (Replicate(),) * mesh.ndim, view_of("a tensor", tensor))


def _local(tensor: torch.Tensor, mesh: DeviceMesh, placements: Placements) -> torch.Tensor:
    """This rank's part of a tensor under other placements. A plain tensor is the same on every rank."""
    if not isinstance(tensor, DTensor):
        tensor = _replicated(tensor, mesh)
    if tensor.placements == placements:
        return tensor._local_tensor
    target = DTensorSpec(mesh, placements, tensor._spec.tensor_meta)
    return redistribute_local_tensor(tensor._local_tensor, tensor._spec, target)


def _combined(part: torch.Tensor, monoid: str, group: tuple[DeviceMesh, int]) -> torch.Tensor:
    def all_reduce(tensor: torch.Tensor, operation: str) -> torch.Tensor:
        whole: torch.Tensor = collectives.all_reduce(tensor.contiguous(), operation, group)
        return whole.wait() if isinstance(whole, collectives.AsyncCollectiveTensor) else whole

    if monoid == "Maximum" and part.is_floating_point():
        # No backend promises to pass NaN on.
        largest, has_nan = all_reduce(torch.stack([part, part.isnan().to(part.dtype)]), "max")
        return largest.masked_fill(has_nan != 0, torch.nan)  # type: ignore[no-any-return]
    return all_reduce(part, {"Sum": "sum", "Maximum": "max", "Product": "product"}[monoid])


class _ShardedCall:
    """`_origins` has an item for each dimension of the mesh: what is sharded along it, if anything is."""

    def __init__(self, kernel: Kernel, arguments: Sequence[Any]) -> None:
        self._kernel, self._arguments = kernel, arguments
        named = zip(kernel.schema.tensors, arguments, strict=False)
        self._tensors = {name: tensor for name, tensor in named if tensor is not None}
        self._mesh = _common_mesh(self._tensors)
        self._request = kernel.request(arguments)
        self._frame, self._axes = self._request.frame, self._request.frame.variant.axes
        self._views = kernel.views(self._request)
        self._origins = [self._choice(mesh_dim) for mesh_dim in range(self._mesh.ndim)]
        self._stages: list[Program] = []
        if self._coupled:
            self._plan_stages()

    def run(self, operator: Operator) -> Any:
        schema, mesh = self._kernel.schema, self._mesh
        own = {name: self._local(name) for name in self._request.given}
        arguments = [*map(own.get, schema.tensors), *self._arguments[schema.params.start :]]
        if self._stages:
            results, shares = self._run_stages(arguments)
        else:
            results, shares = dict(zip(schema.results, as_tuple(operator(*arguments)), strict=True)), {}
        for name, result in self._kernel.state(self._request).items():
            self._store(name, results[result] if self._stages else own[name])
        spread = {
            name: _spread(results[name], mesh, self._of_result(name, shares.get(name, ())), self._views[name])
            for name in self._kernel.written(self._request)
        }
        device = self._request.device
        return as_returned(
            [
                spread[n] if n in spread else _replicated(torch.empty(0, device=device), mesh)
                for n in schema.results
            ]
        )

    def _origin(self, dim: Dimension) -> _Origin | None:
        if dim.axis < 0:
            return None
        run = [(own.slot, own.dim) for own in self._frame.axes[self._axes[dim.axis].name]]
        return _Origin(dim.axis, run.index((dim.slot, dim.dim)))

    def _choice(self, mesh_dim: int) -> _Origin | None:
        """The largest sharded tensor leads. Stages do not pay if they spare gathering only a smaller one."""
        sizes = {name: self._tensors[name].numel() for name in self._request.given}
        runs = [(dim.slot, dim.dim) for run in self._frame.axes.values() for dim in run]
        for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
            tensor = self._tensors[name]
            placement = tensor.placements[mesh_dim] if isinstance(tensor, DTensor) else None
            if type(placement) is not Shard:
                continue
            dim = self._frame.dimensions[name][placement.dim]
            # A dimension that gives two axes their size would cut both.
            if (origin := self._origin(dim)) is None or runs.count((dim.slot, dim.dim)) > 1:
                continue
            is_largest = sizes[name] == max(sizes.values())
            if self._axes[origin.axis].independent or (is_largest and self._has_stages(origin)):
                return origin
        return None

    def _has_stages(self, origin: _Origin) -> bool:
        from opsmith.torch.derived.stages import can_shard

        if not OPS[self._kernel.name].spec_texts:
            return False
        program = lift(self._kernel, self._arguments, self._request).call.program
        return can_shard(program.variant, self._axes[origin.axis].name)

    @property
    def _coupled(self) -> list[_Origin]:
        """The sharded dimensions that the op itself cannot take, inner ones first."""
        return sorted(
            {own for own in self._origins if own and not self._axes[own.axis].independent}, reverse=True
        )

    def _plan_stages(self) -> None:
        """If their kernels cannot be built, those dimensions are gathered after all."""
        self._whole = lift(self._kernel, self._arguments, self._request).call
        is_double = any(view.dtype == "float64" for view in self._frame.views.values())
        cuts = ",".join(self._axes[origin.axis].name for origin in self._coupled)
        details = cuts, "float64" if is_double else "float32"
        self._plan = self._whole.program.stages(*details)
        steps = (":".join(["stage", str(i), *details]) for i in range(len(self._plan.programs)))
        stages = [self._whole.program.after(step) for step in steps]
        if all(stage.can_build(self._request.device) for stage in stages):
            self._stages = stages
        else:
            self._origins = [None if origin in self._coupled else origin for origin in self._origins]

    def _placements(self, name: str) -> Placements:
        own = [self._origin(dim) for dim in self._frame.dimensions[name]]
        return tuple(
            Shard(own.index(origin)) if origin and origin in own else Replicate() for origin in self._origins
        )

    def _of_result(self, name: str, shares: Sequence[str]) -> Placements:
        """A gradient that lacks a sharded dimension is a sum, to which each shard adds its share."""
        summed = {*self._frame.variant.tensors[name].axes, *shares}
        summed.update(axis.name for axis in self._axes if axis.independent)
        return tuple(
            Partial()
            if origin and placement.is_replicate() and self._axes[origin.axis].name in summed
            else placement
            for origin, placement in zip(self._origins, self._placements(name), strict=True)
        )

    def _window(self, origin: _Origin | None, length: Any) -> tuple[Any, Any]:
        """The start and length of this rank's part of a dimension, which is cut as by `torch.chunk`."""
        start = 0
        for mesh_dim, own in enumerate(self._origins):
            if own and own == origin:
                chunk = -(-length // self._mesh.size(mesh_dim))
                skipped = torch.sym_min(chunk * self._mesh.get_local_rank(mesh_dim), length)  # type: ignore[no-untyped-call]
                start, length = start + skipped, torch.sym_min(chunk, length - skipped)  # type: ignore[no-untyped-call]
        return start, length

    def _local_shape(self, name: str, view: View) -> tuple[Any, ...]:
        dims = zip(self._frame.dimensions[name], view.shape, strict=True)
        return tuple(self._window(self._origin(dim), length)[1] for dim, length in dims)

    def _local(self, name: str) -> torch.Tensor:
        tensor, placements = self._tensors[name], self._placements(name)
        if name in self._frame.read or getattr(tensor, "placements", None) == placements:
            return _local(tensor, self._mesh, placements)
        shape = self._local_shape(name, self._request.given[name])  # Its elements are not read.
        return torch.empty((), dtype=tensor.dtype, device=self._request.device).expand(shape)

    def _store(self, name: str, new: torch.Tensor) -> None:
        """State goes back to the placements that it came in."""
        state = self._tensors[name]
        placements = state.placements if isinstance(state, DTensor) else (Replicate(),) * self._mesh.ndim
        memory = _local(state, self._mesh, placements) if isinstance(state, DTensor) else state
        if new is not memory:
            spread = _spread(new, self._mesh, self._placements(name), self._request.given[name])
            memory.copy_(_local(spread, self._mesh, placements))
        torch.autograd.graph.increment_version(state)

    def _run_stages(self, arguments: Sequence[Any]) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        """This rank's results, and for each the axes along which it is only a share."""
        call = lift(self._kernel, arguments).call
        call = call._replace(params=[*call.params, *self._cut_params()])
        for stage, exchanges in zip(self._stages, self._plan.exchanges, strict=False):
            values = call._replace(program=stage).results([True] * len(exchanges))
            for i, exchange in enumerate(exchanges):
                for mesh_dim, origin in enumerate(self._origins):
                    if origin and self._axes[origin.axis].name in exchange.axes:
                        values[i] = _combined(values[i], exchange.monoid, (self._mesh, mesh_dim))
            call = call._replace(tensors=[*call.tensors, *values])
        names = self._frame.variant.results[self._kernel.schema.direction]
        values = call._replace(program=self._stages[-1]).results([name in self._views for name in names])
        results = {
            name: fitted(value, self._local_shape(name, view), getattr(torch, view.dtype))
            for name, value in zip(names, values, strict=True)
            if (view := self._views.get(name))
        }
        return results, dict(zip(names, self._plan.shares, strict=True))

    def _cut_params(self) -> list[Any]:
        """Those that `stages.staged` adds."""
        defined = [i for i, axis in enumerate(self._axes) if axis.tensor]
        runs = dict(zip(defined, self._whole.runs[1:], strict=True))
        params = []
        for origin in self._coupled:
            whole, inner = runs[origin.axis][origin.dim], math.prod(runs[origin.axis][origin.dim + 1 :])
            start, length = self._window(origin, whole)
            params += [length * inner, (whole - length) * inner, start * inner]
        return params + [math.prod(runs[axis]) for axis in dict.fromkeys(own.axis for own in self._coupled)]
