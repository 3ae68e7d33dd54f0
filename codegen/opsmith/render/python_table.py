"""Reduces a spec to the table that its Python bindings carry."""

from collections.abc import Iterable

from opsmith import signature as table
from opsmith.spec.expr import AxisNode, names_in
from opsmith.spec.model import Axis, Bound, Spec, Statement, Tensor, Variant
from opsmith.verify import kernel_backward


def signature_of(spec: Spec) -> table.Signature:
    return table.Signature(
        name=spec.name,
        slots=spec.slots,
        variants=tuple(map(_variant, spec.variants)),
        params=tuple(table.Param(param.name, param.type, param.default) for param in spec.params),
        modes=tuple(table.Mode(mode.name, mode.values, mode.default) for mode in spec.modes),
        blend=spec.blend,
    )


def _variant(variant: Variant) -> table.Variant:
    coupled = _coupled_axes(variant)
    axes = tuple(_axis(axis, axis.name not in coupled) for axis in variant.axes)
    return table.Variant(
        axes=axes,
        inputs=_tensors(variant, variant.inputs),
        outputs=_tensors(variant, variant.outputs),
        saved=_tensors(variant, variant.saved),
        wrt=variant.wrt,
        reads=variant.reads,
        forward_params=_required_params(variant, axes, variant.forward),
        backward_params=_required_params(variant, axes, kernel_backward(variant) if variant.wrt else ()),
    )


def _bound(bound: Bound) -> int | table.Bound:
    return table.Bound(bound.param, bound.offset) if bound.param else bound.offset


def _axis(axis: Axis, independent: bool) -> table.Axis:
    run, split = axis.run, axis.split
    return table.Axis(
        axis.name,
        run.tensor,
        start=_bound(run.start) if run.start else None,
        stop=_bound(run.stop) if run.stop else None,
        split=table.Split(split.outer, split.inner, split.sized, _bound(split.size)) if split else None,
        clip=(_bound(axis.clip.start), _bound(axis.clip.length)) if axis.clip else None,
        independent=independent,
    )


def _tensors(variant: Variant, tensors: Iterable[Tensor]) -> tuple[table.Tensor, ...]:
    return tuple(
        table.Tensor(
            tensor.name,
            tensor.axes,
            tensor.dtype,
            partial=tensor.broadcast or set(tensor.loops) != set(variant.loops),
            broadcast=tensor.broadcast,
            optional=tensor.default is not None,
        )
        for tensor in tensors
    )


def _coupled_axes(variant: Variant) -> set[str]:
    """The axes of which a part cannot be computed without knowing the whole, or where in it the part lies."""
    coupled = {axis.name for axis in variant.axes if axis.split or axis.clip}
    for statement in variant.forward:
        coupled |= names_in(statement.expr)
        coupled.update(axis for node in statement.expr.atoms(AxisNode) for axis in node.axes)
    for result in (*variant.outputs, *variant.saved):
        coupled.update(axis.name for axis in variant.axes if axis.name not in result.axes)
    return coupled


def _required_params(
    variant: Variant, axes: Iterable[table.Axis], statements: Iterable[Statement]
) -> tuple[str, ...]:
    used = {name for statement in statements for name in names_in(statement.expr)}
    used.update(name for axis in axes for name in axis.params)
    return tuple(param.name for param in variant.params if param.name in used and param.default is None)
