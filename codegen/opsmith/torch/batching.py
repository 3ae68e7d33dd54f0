"""The rules of `torch.func.vmap`. A batch is one call, whichever of its tensors are batched."""

from collections.abc import Sequence
from typing import Any

import torch

from opsmith.errors import CallError
from opsmith.torch.derived.calls import OPS, Call, Tensors
from opsmith.torch.derived.lifting import fitted, lift, with_rank
from opsmith.torch.kernels import Kernel, Request
from opsmith.torch.recording import Operator, as_returned, as_tuple

Dims = Sequence[int | None]


def batch_derived(info: Any, dims: Any, *arguments: Any) -> tuple[list[torch.Tensor], list[int | None]]:
    return _batched_results(Call.of(*arguments[:-1]), dims[1], info.batch_size, arguments[-1])


def batch_derived_for_autograd(recipe: str, tensors: Tensors, *others: Any) -> list[torch.Tensor]:
    """`torch.autograd` vectorizes with an older kind of batch, whose fallback takes no list of tensors."""
    level = max(torch._C._vmapmode_increment_nesting() - 1, 1)
    torch._C._vmapmode_decrement_nesting()
    dims = [0 if t is not None and torch._C._functorch.is_legacy_batchedtensor(t) else None for t in tensors]
    plain = [
        t if t is None or dim is None else torch._remove_batch_dim(t, level, 1, 0)
        for t, dim in zip(tensors, dims, strict=True)
    ]
    size = max(t.shape[0] for t, dim in zip(plain, dims, strict=True) if t is not None and dim is not None)
    results = _batched_results(Call.of(recipe, plain, *others[:-1]), dims, size, others[-1])
    return [
        r if dim is None else torch._add_batch_dim(r, dim, level) for r, dim in zip(*results, strict=True)
    ]


def _batched_results(
    call: Call, dims: Dims, size: int, bits: int
) -> tuple[list[torch.Tensor], list[int | None]]:
    wanted = [bool(bits >> bit & 1) for bit in range(len(call.program.variant.outputs))]
    return _in_batch(call, dims, size).results(wanted), [0 if own else None for own in wanted]


def _in_batch(call: Call, dims: Dims, size: int) -> Call:
    declared = call.program.variant.inputs
    tensors = [
        None if tensor is None else with_rank(_batch_first(tensor, dim, size), 1 + call.rank(own.axes), 1)
        for tensor, dim, own in zip(call.tensors, dims, declared, strict=True)
    ]
    return call._replace(tensors=tensors, runs=[(size, *call.runs[0]), *call.runs[1:]])


def _batch_first(tensor: torch.Tensor, dim: int | None, size: int) -> torch.Tensor:
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def batch_pass(kernel: Kernel, operator: Operator, info: Any, dims: Dims, *arguments: Any) -> tuple[Any, Any]:
    """For one of an op's two operators."""
    batch = _Batch(kernel, operator, info.batch_size, dims, arguments)
    results = batch.in_own_axis()
    if results is None:
        results = batch.in_new_axis()
    if results is None:
        results = batch.one_by_one()
    return as_returned(results), as_returned(
        [0 if name in batch.written else None for name in kernel.schema.results]
    )


class _Batch:
    def __init__(
        self, kernel: Kernel, operator: Operator, size: int, dims: Dims, arguments: Sequence[Any]
    ) -> None:
        self._kernel, self._operator, self._size, self._arguments = kernel, operator, size, arguments
        self._schema = schema = kernel.schema
        self._dims = dict(zip(schema.tensors, dims, strict=False))
        self._tensors = dict(zip(schema.tensors, arguments, strict=False))
        self._batched = {name for name, dim in self._dims.items() if dim is not None}
        wholes = {name: self._whole(name) for name in self._batched}
        items = {
            name: whole[0] if size else whole.new_empty(whole.shape[1:]) for name, whole in wholes.items()
        }
        self._request = kernel.request(self._with(items))
        self._variant = schema.signature.variants[self._request.position]
        self._state, self.written = kernel.state(self._request), kernel.written(self._request)
        for name in self._state:
            if name not in self._batched:
                raise CallError(
                    f"{schema.signature.name}: `{name}` is updated in place, so vmap must batch it too"
                )

    def in_own_axis(self) -> Sequence[torch.Tensor] | None:
        """The op's own kernels will do if the batch can join an independent axis that leads every result."""
        declared, given = self._variant.tensors, self._request.given
        for index, axis in enumerate(self._variant.axes):
            led = {n for n, t in declared.items() if t.axes[:1] == (axis.name,) and not t.broadcast}
            if (
                self._state
                or not axis.independent
                or not led >= {*self._batched.intersection(given), *self.written}
            ):
                continue
            tensors = {name: self._whole(name) if name in led else self._tensors[name] for name in given}
            if self._fits(tensors, led, index, is_merged=False):
                return as_tuple(self._operator(*self._with(dict.fromkeys(self._tensors) | tensors)))
            dimensions = self._request.frame.dimensions
            if all([dim.axis for dim in dimensions[name][:1]] == [index] for name in led.intersection(given)):
                tensors |= {name: tensors[name].flatten(0, 1) for name in led.intersection(given)}
                if self._fits(tensors, led, index, is_merged=True):
                    results = as_tuple(self._operator(*self._with(dict.fromkeys(self._tensors) | tensors)))
                    views = self._kernel.views(self._request)
                    return [
                        result.unflatten(0, (self._size, views[name].shape[0]))  # type: ignore[no-untyped-call]
                        if name in self.written
                        else result
                        for name, result in zip(self._schema.results, results, strict=True)
                    ]
        return None

    def _fits(self, tensors: dict[str, torch.Tensor], led: set[str], axis: int, is_merged: bool) -> bool:
        """Whether the library takes the batch as part of that axis, and all other dimensions as before."""

        def dimensions(request: Request, name: str) -> list[tuple[int, int]]:
            return [(dim.axis, dim.length) for dim in request.frame.dimensions[name]]

        try:
            request = self._kernel.request(self._with(dict.fromkeys(self._tensors) | tensors))
        except CallError:
            return False
        for name in (*tensors, *self.written):
            old, new = dimensions(self._request, name), dimensions(request, name)
            if name in led:
                if not new or new[0][0] != axis:
                    return False
                old, new = old[is_merged:], new[1:]
            if old != new:
                return False
        return True

    def in_new_axis(self) -> Sequence[torch.Tensor] | None:
        """By kernels that are derived for it, if those can be built."""
        kernel, request = self._kernel, self._request
        if not OPS[kernel.name].spec_texts:
            return None
        call, inputs, _ = lift(kernel, self._arguments, request)
        if not call.program.can_build(request.device):
            return None
        names, views = self._variant.results[self._schema.direction], kernel.views(request)
        dims = [self._dims[self._schema.tensors[position]] for position in inputs]  # type: ignore[index]
        results = _in_batch(call, dims, self._size).results([name in request.frame.written for name in names])
        named = {
            name: fitted(result, views[name].shape, getattr(torch, views[name].dtype), 1)
            for name, result in zip(names, results, strict=True)
            if name in request.frame.written
        }
        for name, result_name in self._state.items():
            self._whole(name).copy_(named.pop(result_name).detach())
        return [named.get(name, torch.empty(0, device=request.device)) for name in self._schema.results]

    def one_by_one(self) -> Sequence[torch.Tensor]:
        batched = {name: self._whole(name) for name in self._batched}
        calls = [self._with({name: tensor[i] for name, tensor in batched.items()}) for i in range(self._size)]
        results = zip(*(as_tuple(self._operator(*arguments)) for arguments in calls), strict=True)
        named = zip(self._schema.results, results, strict=True)
        return [torch.stack(items) if name in self.written else items[0] for name, items in named]

    def _whole(self, name: str) -> torch.Tensor:
        return _batch_first(self._tensors[name], self._dims[name], self._size)

    def _with(self, tensors: dict[str, Any]) -> list[Any]:
        return [*(self._tensors | tensors).values(), *self._arguments[self._schema.params.start :]]
