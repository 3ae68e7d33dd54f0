"""Tensors in which the items of a call over lists lie end to end."""

from opsmith.errors import SpecError
from opsmith.spec.model import Variant
from opsmith.spec.wording import quoted


def check_joins(variant: Variant) -> None:
    plain = {axis.name for axis in variant.axes if not (axis.split or axis.clip)}
    sources = {axis.run.tensor: axis.name for axis in variant.axes if axis.run}
    for tensor in (*variant.inputs, *variant.results):
        if tensor.joins is None:
            continue
        cause = ""
        if tensor.joins not in plain:
            cause = "that axis is split or clipped"
        elif tensor.broadcast:
            cause = "it may be broadcast"
        elif tensor.name in sources:
            cause = f"it gives {quoted(sources[tensor.name])} its size, which each item must tell for itself"
        if cause:
            raise SpecError(
                f"{quoted(tensor.name)} cannot join {quoted(tensor.joins)}: {cause}", tensor.location
            )
