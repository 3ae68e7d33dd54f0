"""An op's rules for its arguments, as the rows of the tables that runtime/host/validate/rules.h describes."""

from collections.abc import Iterable
from typing import NamedTuple

from opsmith.dtypes import ELEMENT_TYPES, PARAM_TYPES
from opsmith.render.c_names import distinct_identifiers
from opsmith.render.c_text import c_number, c_string, wrapped
from opsmith.render.needs import params_used, stand_ins
from opsmith.render.sizes import names_read, size_code, size_formula
from opsmith.signature import DIRECTIONS, Direction
from opsmith.spec.model import Axis, Bound, Param, Spec, Variant
from opsmith.spec.passes import is_optional, pass_tensors


class Table(NamedTuple):
    row_type: str
    name: str
    rows: tuple[str, ...]


class OpNames:
    """The enumerators that number an op's slots and params in its source file."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.slots = distinct_identifiers(spec.slots)
        self.params = distinct_identifiers(param.name for param in spec.params)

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
        for direction in DIRECTIONS:
            axes = table("AxisRule", "kAxes", (_axis_row(names, variant, axis) for axis in variant.axes))
            tensors = table("TensorRule", f"k{direction.title()}", _tensor_rows(names, variant, direction))
            params = _braced(map(names.param, params_used(variant, direction)))
            passes.append(f"{{{axes}, {tensors}, set_of({params})}}")
    return [*tables.values(), Table("PassRules", "kPasses", tuple(passes))]


def _braced(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _row(**fields: object) -> str:
    """An initializer of those fields that have a value."""
    return wrapped("{", [f".{name} = {value}" for name, value in fields.items() if value], "}", margin=5)


def _dtype(name: str) -> str:
    return f"DType::{(ELEMENT_TYPES | PARAM_TYPES)[name].enumerator}"


def _param_row(param: Param) -> str:
    return _braced([c_string(param.name), _dtype(param.type), f"Assume::{param.assume or 'nothing'}"])


def _bound(names: OpNames, bound: Bound) -> str:
    if bound.param is None:
        return f"at({c_number(bound.offset)})"
    offset = f", {c_number(bound.offset)}" if bound.offset else ""
    return f"at_param({names.param(bound.param)}{offset})"


def _axis_row(names: OpNames, variant: Variant, axis: Axis) -> str:
    same_shape, sole_axis = (
        slots and f"set_of({_braced(map(names.slot, slots))})" for slots in stand_ins(variant, axis)
    )
    split = None
    if axis.split:
        sized = "Part::outer" if axis.split.sized == axis.split.outer else "Part::inner"
        split = _braced([*map(c_string, axis.loops), sized, _bound(names, axis.split.size)])
    run = axis.run
    return _row(
        name=c_string(axis.name),
        tensor=run and names.slot(run.tensor),
        start=run and _bound(names, run.start or Bound(None, 0)),
        stop=run and (_bound(names, run.stop) if run.stop else "kEnd"),
        same_shape=same_shape,
        sole_axis=sole_axis,
        split=split,
        clip=axis.clip and f"Clip{{{_bound(names, axis.clip.start)}, {_bound(names, axis.clip.length)}}}",
        size=_size_rule(names, variant, axis),
    )


def _size_rule(names: OpNames, variant: Variant, axis: Axis) -> str | None:
    formula = size_formula(variant, axis)
    if formula is None:
        return None
    positions = {other.name: f"{position} /* {other.name} */" for position, other in enumerate(variant.axes)}
    spell = {"param": names.param, "length": positions.__getitem__}
    read = [dict.fromkeys(map(spell[kind], names_read(formula, kind))) for kind in spell]
    code = size_code(formula, lambda kind, name: f"of.{kind}({spell[kind](name)})")
    compute = f"[](SizeTerms{' of' * any(read)}) {{ return {code}; }}"
    sets = [f"set_of({_braced(members)})" for members in read]
    return wrapped("SizeRule{", [c_string(axis.size_text), *sets, compute], "}", margin=9)


def _tensor_rows(names: OpNames, variant: Variant, direction: Direction) -> Iterable[str]:
    pieces = {}
    for position, axis in enumerate(variant.axes):
        pieces[axis.name] = str(position)
        if axis.split:
            pieces |= {axis.split.outer: f"outer({position})", axis.split.inner: f"inner({position})"}

    tensors = pass_tensors(variant, direction)
    for name in tensors.names:
        tensor, is_result = variant.tensors[name], name in tensors.results
        traits = {
            "kResult" if is_result else "kInput": True,
            "kOptional": not is_result and is_optional(variant, name),
            "kOrFloat32": tensor.dtype is None and variant.is_partial(tensor),
            "kBroadcast": tensor.broadcast,
            "kBlended": is_result and name in names.spec.blend,
            "kSaved": is_result and tensor in variant.saved,
        }
        yield _row(
            slot=names.slot(name),
            shape=_braced(pieces[axis] for axis in tensor.axes),
            traits=" | ".join(trait for trait, holds in traits.items() if holds),
            dtype=tensor.dtype and _dtype(tensor.dtype),
            fill=not is_result and tensor.default and c_number(float(tensor.default)),
            primal=tensor.name != name and names.slot(tensor.name),
            updates=tensor.updates and is_result and names.slot(tensor.updates),
            joins=tensor.joins and pieces[tensor.joins],
        )
