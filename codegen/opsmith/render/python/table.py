"""Reduces a spec to the table that its Python bindings carry."""

from collections.abc import Iterable

from opsmith import signature as table
from opsmith.ir.expr import AxisNode, names_in
from opsmith.render.needs import params_used
from opsmith.render.sizes import size_formula
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Tensor, Variant


def signature_of(spec: Spec) -> table.Signature:
    return table.Signature(
        name=spec.name,
        slots=spec.slots,
        variants=tuple(map(_variant, spec.variants)),
        params=tuple(table.Param(param.name, param.type, param.default) for param in spec.params),
        modes=tuple(table.Mode(mode.name, mode.values, mode.default) for mode in spec.modes),
        blend=spec.blend,
        shape_params=tuple(sorted({name for variant in spec.variants for name in variant.shape_params})),
    )


def _variant(variant: Variant) -> table.Variant:
    coupled = _coupled_axes(variant)
    return table.Variant(
        axes=tuple(
            table.Axis(
                a.name, a.run.tensor if a.run else None, a.name not in coupled, size_formula(variant, a)
            )
            for a in variant.axes
        ),
        inputs=_tensors(variant, variant.inputs),
        outputs=_tensors(variant, variant.outputs),
        saved=_tensors(variant, variant.saved),
        wrt=variant.wrt,
        reads=variant.reads,
        forward_params=_required_params(variant, "forward"),
        backward_params=_required_params(variant, "backward"),
    )


def _tensors(variant: Variant, tensors: Iterable[Tensor]) -> tuple[table.Tensor, ...]:
    return tuple(
        table.Tensor(
            tensor.name,
            tensor.axes,
            tensor.dtype,
            partial=variant.is_partial(tensor),
            broadcast=tensor.broadcast,
            optional=tensor.default is not None,
            updates=tensor.updates,
            joins=tensor.joins,
        )
        for tensor in tensors
    )


def _coupled_axes(variant: Variant) -> set[str]:
    """The axes of which a part cannot be computed without knowing the whole, or where in it the part lies."""
    coupled = {axis.name for axis in variant.axes if axis.split or axis.clip or axis.run is None}
    sizes = [axis.size for axis in variant.axes if axis.size is not None]
    for expr in (*sizes, *(statement.expr for statement in variant.forward)):
        coupled |= names_in(expr)
        coupled.update(axis for node in expr.atoms(AxisNode) for axis in node.axes)
    for result in (*variant.outputs, *variant.saved):
        coupled.update(axis.name for axis in variant.axes if axis.name not in result.axes)
    return coupled


def _required_params(variant: Variant, direction: Direction) -> tuple[str, ...]:
    used = params_used(variant, direction)
    return tuple(param.name for param in variant.params if param.name in used and param.default is None)
