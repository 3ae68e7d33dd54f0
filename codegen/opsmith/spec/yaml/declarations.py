"""Reads the declarations of a spec: its params, axes and tensors."""

import math
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Literal

from sympy import Expr

from opsmith.dtypes import ELEMENT_TYPES, PARAM_TYPES
from opsmith.errors import SpecError
from opsmith.spec.model import Axis, Bound, Clip, Param, Run, Split, Tensor
from opsmith.spec.wording import listed, quoted, suggestion
from opsmith.spec.yaml.document import Node

_NAME = r"[A-Za-z][A-Za-z0-9_]{0,63}"
_RUN = re.compile(rf"({_NAME})\.shape(?:\[([^:]*)(:?)([^:]*)\])?")
_BOUND = re.compile(rf"(?P<before>[-+]?[0-9]{{1,9}})?\+?(?P<param>{_NAME})?(?P<after>[-+][0-9]{{1,9}})?")
_INTEGER_PARAMS = [name for name, row in PARAM_TYPES.items() if row.python_type == "int"]
_LARGEST_FLOAT = 3.4028235e38

PARAM_KEYS = ("type", "default", "assume", "doc")
AXIS_KEYS = ("run", "size", "split", "clip")
RESULT_KEYS = ("axes", "dtype", "doc", "updates", "joins")
INPUT_KEYS = ("axes", "dtype", "doc", "broadcast", "default", "joins")
ASSUMPTIONS: tuple[Literal["positive", "nonnegative"], ...] = ("positive", "nonnegative")
DTYPES = {name: name for name in ELEMENT_TYPES} | {"half": "float16", "float": "float32", "double": "float64"}


def read_param(name: str, node: Node) -> Param:
    fields = node.fields(["type"], PARAM_KEYS) if node.is_mapping else {"type": node}
    kind = fields["type"].choice(PARAM_TYPES, "param type")
    assume = fields["assume"].choice(ASSUMPTIONS, "assumption") if "assume" in fields else None
    if assume and kind == "bool":
        raise fields["assume"].error("a bool param takes no assumption")
    default = _default(fields["default"], kind) if "default" in fields else None
    if default is not None and assume and (default < 0 or (default == 0 and assume == "positive")):
        raise fields["default"].error(f"the default of {quoted(name)} is not {assume}")
    return Param(name, kind, default, assume, _doc(fields), node.key_location)


def _default(node: Node, kind: str) -> float | int | bool:
    if kind == "bool":
        return node.boolean()
    if kind in _INTEGER_PARAMS:
        value: float = node.integer()
        least, largest = PARAM_TYPES[kind].limits
        fits = least <= value <= largest
    else:
        value = node.number()
        fits = kind == "double" or math.isinf(value) or abs(value) <= _LARGEST_FLOAT
    if not fits:
        raise node.error(f"this default does not fit the type {kind}")
    return value


def _doc(fields: Mapping[str, Node]) -> str:
    return fields["doc"].line() if "doc" in fields else ""


def read_axis(name: str, node: Node, params: Mapping[str, Param], read_size: Callable[[Node], Expr]) -> Axis:
    fields = node.fields(optional=AXIS_KEYS) if node.is_mapping else {"run": node}
    if "run" in fields and "size" in fields:
        raise fields["size"].key_error("an axis has a `run` or a `size`, but not both")
    if "run" not in fields and "size" not in fields:
        raise node.key_error("the key `run` is missing", "or give the axis a `size`")
    if "split" in fields and "clip" in fields:
        raise fields["clip"].key_error("an axis cannot be both split and clipped")
    split = _split(fields["split"], params) if "split" in fields else None
    clip = _clip(fields["clip"], params) if "clip" in fields else None
    if "size" in fields:
        size = read_size(fields["size"])
        if split and size.is_Integer and split.size.param is None and size % split.size.offset:
            raise fields["split"].error(f"{split.size.offset} does not divide the size {size}")
        return Axis(name, None, split, clip, node.key_location, size, fields["size"].line())
    return Axis(name, _run(fields["run"], params), split, clip, node.key_location)


def _run(node: Node, params: Mapping[str, Param]) -> Run:
    match = _RUN.fullmatch("".join(node.text().split()))
    if not match or match[2] == match[3] == "":
        hint = "write a run of an input's dimensions, such as `x.shape[:-1]` or `{size: 4}`"
        raise node.error(f"{quoted(node.text())} is not an axis", hint)
    start, stop = (_bound(text, node, params) if text else None for text in (match[2], match[4]))
    if start and not match[3] and start != Bound(None, -1):
        stop = Bound(start.param, start.offset + 1)
    return Run(match[1], start, stop)


def _bound(text: str, node: Node, params: Mapping[str, Param]) -> Bound:
    match = _BOUND.fullmatch("".join(text.split()))
    if not match or not match[0].strip("+") or re.match(r"[-+]?[0-9]+[A-Za-z]", match[0]):
        hint = "write an integer, an integer param, or such a param plus or minus an integer"
        raise node.error(f"{quoted(text)} is not a bound", hint)
    param = match["param"]
    integers = [name for name, known in params.items() if known.type in _INTEGER_PARAMS]
    if param and param not in integers:
        where = node.locate(max(node.text().rfind(param), 0))
        raise SpecError(f"{quoted(param)} is not an integer param", where, suggestion(param, integers))
    return Bound(param, int(match["before"] or 0) + int(match["after"] or 0))


def _split(node: Node, params: Mapping[str, Param]) -> Split:
    parts = [re.fullmatch(rf"({_NAME})\s*(?:=(.*))?", item.text()) for item in node.items()]
    sized = [part for part in parts if part and part[2] is not None]
    if len(parts) != 2 or not parts[0] or not parts[1] or len(sized) != 1:
        hint = "write `[pair, side = 2]` or `[group = num_groups, member]`"
        raise node.error("a split names two parts, the outer one first, and gives the size of one", hint)
    size = _bound(sized[0][2], node, params)
    if size.param is None and size.offset < 1:
        raise node.error("the size of a part is at least 1")
    return Split(parts[0][1], parts[1][1], sized[0][1], size)


def _clip(node: Node, params: Mapping[str, Param]) -> Clip:
    if len(node.items()) != 2:
        raise node.error("a clip is `[start, length]`")
    start, length = (_bound(item.text(), item, params) for item in node.items())
    return Clip(start, length)


def loops_by_axis(axes: tuple[Axis, ...]) -> dict[str, tuple[str, ...]]:
    """The loops that each name stands for, be it a whole axis or a part of one."""
    return {axis.name: axis.loops for axis in axes} | {loop: (loop,) for axis in axes for loop in axis.loops}


def read_tensor(
    name: str, node: Node, known: Mapping[str, tuple[str, ...]], inputs: Mapping[str, Tensor] | None = None
) -> Tensor:
    """A result is read with the `inputs` that it may update."""
    keys = INPUT_KEYS if inputs is None else RESULT_KEYS
    fields = node.fields(["axes"], keys) if node.is_mapping else {"axes": node}
    if fields["axes"].is_null:
        raise node.key_error(f"{quoted(name)} has no list of axes", "`[]` is one element")
    axes: list[str] = []
    loops: list[str] = []
    for item in fields["axes"].items():
        axes.append(item.choice(known, "axis"))
        if repeated := [loop for loop in known[axes[-1]] if loop in loops]:
            hint = "two dimensions of equal length are still two axes"
            raise item.error(f"{quoted(name)} lists {listed(repeated)} twice", hint)
        loops += known[axes[-1]]
    updates = fields["updates"].choice(inputs or (), "input") if "updates" in fields else None
    dtype = inputs[updates].dtype if inputs and updates else None
    if "dtype" in fields:
        dtype = DTYPES[fields["dtype"].choice(DTYPES, "dtype")]
    broadcast = "broadcast" in fields and fields["broadcast"].boolean()
    default = _fill(fields["default"], dtype) if "default" in fields else None
    joins = fields["joins"].choice(axes, "axis") if "joins" in fields else None
    doc, where = _doc(fields), node.key_location
    return Tensor(name, tuple(axes), tuple(loops), dtype, broadcast, default, doc, where, updates, joins)


def _fill(node: Node, dtype: str | None) -> float:
    if dtype == "bool":
        return float(node.boolean())
    if dtype is None or ELEMENT_TYPES[dtype].is_float:
        return node.number()
    value = node.integer()
    if abs(value) > 2**53 and float(value) != value != ELEMENT_TYPES[dtype].limits[1]:
        raise SpecError(f"the default {value} would be rounded, as it is kept in a double", node.location)
    return float(value)


def check_runs(axes: tuple[Axis, ...], inputs: tuple[Tensor, ...]) -> None:
    """Each run is of an input whose shape is always known, and an input lists its own runs in order."""
    sources = {tensor.name: tensor for tensor in inputs}
    for axis in axes:
        if axis.run is None:
            continue
        source = sources.get(axis.run.tensor)
        if source is None:
            cause = (
                f"the axis {quoted(axis.name)} is a run of {quoted(axis.run.tensor)}, which is not an input"
            )
            raise SpecError(cause, axis.location, suggestion(axis.run.tensor, sources))
        if source.broadcast or source.default is not None:
            cause = f"{quoted(source.name)} may be broadcast or left out, so it cannot give an axis its size"
            raise SpecError(cause, axis.location)
    for tensor in inputs:
        own = {axis.name: axis.run for axis in axes if axis.run and axis.run.tensor == tensor.name}
        for before, after in pairwise(tensor.axes):
            if before in own and after in own and not _may_adjoin(own[before], own[after]):
                cause = f"the run of {quoted(after)} does not start where that of {quoted(before)} ends"
                raise SpecError(cause, tensor.location, "a tensor's shape is its axes' runs, joined in order")


def _may_adjoin(before: Run, after: Run) -> bool:
    first = Bound(None, 0)
    end, start = before.stop, after.start or first
    if (before.start or first) == end or start == after.stop:  # An empty run fits anywhere.
        return True
    if end is None:
        return start != first
    comparable = end.param == start.param and (end.param or (end.offset < 0) == (start.offset < 0))
    return end == start if comparable else start != first
