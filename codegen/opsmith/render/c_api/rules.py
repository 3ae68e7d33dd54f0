"""An op's rules for its arguments, as the rows of the tables that runtime/host/validate/rules.h describes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.render.c_names import distinct_identifiers
from opsmith.render.c_text import c_number, c_string
from opsmith.render.needs import params_used, stand_ins
from opsmith.spec.entries import PASSES, PassName
from opsmith.spec.model import Axis, Bound, Param, Spec, Variant
from opsmith.spec.passes import is_optional, pass_tensors

_PARAM_TYPES = {"float": "float32", "double": "float64", "bool": "boolean"}


@dataclass(frozen=True)
class Table:
    row_type: str
    name: str
    rows: tuple[str, ...]


@dataclass(frozen=True)
class OpNames:
    """The enumerators that number an op's slots and params in its source file."""

    spec: Spec

    @cached_property
    def slots(self) -> dict[str, str]:
        return distinct_identifiers(self.spec.slots)

    @cached_property
    def params(self) -> dict[str, str]:
        return distinct_identifiers(param.name for param in self.spec.params)

    def slot(self, name: str) -> str:
        return f"slot::{self.slots[name]}"

    def param(self, name: str) -> str:
        return f"param::{self.params[name]}"


def rule_tables(names: OpNames) -> list[Table]:
    """The tables of params, axes and tensors, and last that of passes. Variants share equal ones."""
    spec = names.spec
    tables: dict[tuple[str, ...], Table] = {}

    def table(row_type: str, stem: str, rows: Iterable[str]) -> str:
        if not (listed := tuple(rows)):
            return "{}"
        earlier = sum(other.name.startswith(stem) for other in tables.values())
        return tables.setdefault(
            listed, Table(row_type, f"{stem}{earlier + 1 if earlier else ''}", listed)
        ).name

    table("ParamRule", "kParams", map(_param_row, spec.params))
    passes = []
    for variant in spec.variants:
        for pass_name in PASSES:
            axes = table("AxisRule", "kAxes", (_axis_row(names, variant, axis) for axis in variant.axes))
            tensors = table("TensorRule", f"k{pass_name.title()}", _tensor_rows(names, variant, pass_name))
            params = _braced(map(names.param, params_used(variant, pass_name)))
            passes.append(f"{{{axes}, {tensors}, set_of({params})}}")
    return [*tables.values(), Table("PassRules", "kPasses", tuple(passes))]


def _braced(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _param_row(param: Param) -> str:
    kind = _PARAM_TYPES.get(param.type, param.type)
    return _braced([c_string(param.name), f"ParamType::{kind}", f"Assume::{param.assume or 'nothing'}"])


def _bound(names: OpNames, bound: Bound) -> str:
    if bound.param is None:
        return f"at({c_number(bound.offset)})"
    offset = f", {c_number(bound.offset)}" if bound.offset else ""
    return f"at_param({names.param(bound.param)}{offset})"


def _axis_row(names: OpNames, variant: Variant, axis: Axis) -> str:
    start = _bound(names, axis.run.start or Bound(None, 0))
    stop = _bound(names, axis.run.stop) if axis.run.stop else "kEnd"
    parts = [f"run({c_string(axis.name)}, {names.slot(axis.run.tensor)}, {start}, {stop})"]
    for method, slots in zip(("or_from", "or_all_of"), stand_ins(variant, axis), strict=True):
        if slots:
            parts.append(f"{method}({_braced(map(names.slot, slots))})")
    if axis.split:
        part = "outer" if axis.split.sized == axis.split.outer else "inner"
        parts_named = f"{c_string(axis.split.outer)}, {c_string(axis.split.inner)}"
        parts.append(f"split({parts_named}, Part::{part}, {_bound(names, axis.split.size)})")
    if axis.clip:
        parts.append(f"clip({_bound(names, axis.clip.start)}, {_bound(names, axis.clip.length)})")
    return "\n        .".join(parts)


def _tensor_rows(names: OpNames, variant: Variant, pass_name: PassName) -> Iterable[str]:
    pieces = {}
    for position, axis in enumerate(variant.axes):
        pieces[axis.name] = str(position)
        if axis.split:
            pieces |= {axis.split.outer: f"outer({position})", axis.split.inner: f"inner({position})"}

    tensors = pass_tensors(variant, pass_name)
    for name in tensors.names:
        tensor, is_result = variant.tensors[name], name in tensors.results
        is_partial = tensor.broadcast or len(tensor.loops) < len(variant.loops)
        traits = {
            "kResult" if is_result else "kInput": True,
            "kOptional": not is_result and is_optional(variant, name),
            "kOrFloat32": tensor.dtype is None and is_partial,
            "kBroadcast": tensor.broadcast,
            "kBlended": is_result and name in names.spec.blend,
            "kSaved": is_result and tensor in variant.saved,
        }
        shape = _braced(pieces[axis] for axis in tensor.axes)
        row = f"tensor({names.slot(name)}, {shape}, {' | '.join(t for t, holds in traits.items() if holds)})"
        if tensor.dtype:
            row += f".of_type(DType::{ELEMENT_TYPES[tensor.dtype].enumerator})"
        if tensor.default and not is_result:
            row += f".filled_with({c_number(float(tensor.default))})"
        if tensor.name != name:
            row += f".gradient_of({names.slot(tensor.name)})"
        yield row
