"""Builds one variant from the layers that its modes choose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from opsmith.errors import Location, SpecError
from opsmith.spec import limits
from opsmith.spec.lists import check_joins
from opsmith.spec.model import Axis, Documented, Param, Variant, gradient_name
from opsmith.spec.sizes import read_size
from opsmith.spec.state import check_updates, gradients_need_old_state
from opsmith.spec.statements import bind_formulas, bind_forward
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.declarations import check_runs, loops_by_axis, read_axis, read_tensor
from opsmith.spec.yaml.document import Node
from opsmith.spec.yaml.layers import Layer, merged


def build_variant(
    op: Node, choices: tuple[tuple[str, str], ...], params: tuple[Param, ...], layers: Sequence[Layer]
) -> Variant:
    axes = _axes(op, params, merged(layers, "axes"))
    loops = loops_by_axis(axes)
    inputs = tuple(read_tensor(name, node, loops) for name, node in merged(layers, "inputs").items())
    inputs_by_name = {tensor.name: tensor for tensor in inputs}
    outputs, saved = (
        tuple(read_tensor(name, node, loops, inputs_by_name) for name, node in merged(layers, key).items())
        for key in ("outputs", "saved")
    )
    for key, found in (("inputs", inputs), ("outputs", outputs), ("forward", any(x.forward for x in layers))):
        if not found:
            raise op.key_error(f"the key `{key}` is missing or empty")
    backward = {key: node for layer in layers for key, node in layer.backward.items()}
    where = op.location
    reads_where = backward["reads"].key_location if "reads" in backward else where
    variant = Variant(
        op.text(), choices, axes, params, inputs, outputs, saved, (), (), (), (), where, reads_where
    )
    settings = [layer.fields["rewrite"].boolean() for layer in layers if "rewrite" in layer.fields]
    variant = replace(variant, wrt=_wrt(variant, backward.get("wrt")), rewrite=[True, *settings][-1])
    _check_room(variant)
    _check_names(variant, layers)
    check_runs(axes, inputs)
    check_updates(variant)
    check_joins(variant)
    variant = replace(variant, forward=bind_forward(variant, [layer.forward for layer in layers]))
    documented = bind_formulas(variant, [formula for layer in layers for formula in layer.formulas])
    _check_used_once(documented)
    variant = replace(variant, reads=_reads(variant, backward.get("reads")), documented=documented)
    asks_for_gradients = documented or "wrt" in backward or "reads" in backward
    if variant.overwritten and not asks_for_gradients and gradients_need_old_state(variant):
        return replace(variant, wrt=())
    return variant


def _axes(op: Node, params: tuple[Param, ...], nodes: Mapping[str, Node]) -> tuple[Axis, ...]:
    params_by_name = {param.name: param for param in params}
    axes: tuple[Axis, ...] = ()
    for name, node in nodes.items():
        earlier = Variant(op.text(), (), axes, params, (), (), (), (), (), (), (), op.location, op.location)
        size = partial(read_size, earlier=earlier, later=nodes.keys() - {axis.name for axis in axes})
        axes += (read_axis(name, node, params_by_name, size),)
    return axes


def _wrt(variant: Variant, node: Node | None) -> tuple[str, ...]:
    inputs = {tensor.name: tensor for tensor in variant.inputs}
    if node is None:
        floats = [name for name, tensor in inputs.items() if tensor.is_float and variant.upstream]
        return tuple(name for name in floats if name not in variant.overwritten)
    for item in node.items():
        tensor = inputs[item.choice(inputs, "input")]
        if not tensor.is_float:
            raise item.error(f"{quoted(tensor.name)} is of type {tensor.dtype}, so it takes no gradient")
        if tensor.name in variant.overwritten:
            cause = f"{quoted(variant.overwritten[tensor.name])} updates {quoted(tensor.name)}"
            raise item.error(f"{cause}, and state takes no gradient", "drop `updates` to differentiate it")
        if not variant.upstream and any(output.is_float for output in variant.outputs):
            raise item.error("every floating-point output updates an input, and state gives no gradient")
        if not variant.upstream:
            raise item.error("no output is of a floating-point type, so there is nothing to differentiate")
    return tuple(dict.fromkeys(item.text() for item in node.items()))


def _reads(variant: Variant, node: Node | None) -> tuple[str, ...]:
    if node is None:
        # New state is left out too: the next forward may change it before this backward runs.
        kept = [tensor for tensor in (*variant.inputs, *variant.saved) if not tensor.updates]
        return tuple(tensor.name for tensor in kept if tensor.name not in variant.overwritten)
    tensors = [tensor.name for tensor in (*variant.inputs, *variant.outputs, *variant.saved)]
    always_there = [*map(gradient_name, variant.upstream), *(param.name for param in variant.params)]
    for item in node.items():
        name = item.text()
        if name in variant.overwritten:
            result = quoted(variant.overwritten[name])
            hint = f"keep a copy under `saved`, as in `old_{name} = {name}`, and compute from that"
            raise item.error(f"the backward cannot read {quoted(name)}, which {result} overwrites", hint)
        if name not in (*tensors, *always_there):
            if any(statement.name == name for statement in variant.forward):
                raise item.error(
                    f"{quoted(name)} is an intermediate, not a tensor", "declare it under `saved`"
                )
            raise item.error(f"unknown tensor {quoted(name)}", suggestion(name, tensors))
    return tuple(dict.fromkeys(item.text() for item in node.items() if item.text() in tensors))


def _check_room(variant: Variant) -> None:
    for what, found, limit in (
        ("axes, counting a split one twice", variant.loops, limits.LOOPS),
        ("parts of size 2", variant.pair_loops, limits.PAIR_LOOPS),
        ("params", variant.params, limits.PARAMS),
        ("tensors and gradients", variant.tensors, limits.SLOTS),
    ):
        if len(found) > limit:
            raise SpecError(f"this op has {len(found)} {what}; the limit is {limit}", variant.location)


def _check_names(variant: Variant, layers: Sequence[Layer]) -> None:
    owners = {
        gradient_name(name): f"the gradient of {quoted(name)}" for name in (*variant.upstream, *variant.wrt)
    }
    owners |= {mode: "a mode" for mode, _ in variant.choices if mode not in owners}

    def claim(name: str, what: str, location: Location) -> None:
        if name in owners:
            raise SpecError(
                f"the name {quoted(name)} collides: it is {what} and also {owners[name]}", location
            )
        owners[name] = what

    for axis in variant.axes:
        claim(axis.name, "an axis", axis.location)
        for part in axis.loops if axis.split else ():
            claim(part, f"a part of {quoted(axis.name)}", axis.location)
    for what, declared in (
        ("an input", variant.inputs),
        ("a param", variant.params),
        ("an output", variant.outputs),
        ("a saved tensor", variant.saved),
    ):
        for item in declared:
            claim(item.name, what, item.location)
    results = {tensor.name for tensor in (*variant.outputs, *variant.saved)}
    for line in (line for layer in layers for line in layer.forward):
        if line.target in owners and line.target not in results:
            cause = f"{quoted(line.target)} is {owners[line.target]}, so the forward cannot assign it"
            raise SpecError(cause, line.location, "the names collide: give this value another")


def _check_used_once(documented: tuple[Documented, ...]) -> None:
    used: set[str] = set()
    for formula in documented:
        for gradient in formula.gradients if formula.use else ():
            if gradient in used:
                raise SpecError(f"two formulas for {quoted(gradient)} have `use: true`", formula.location)
            used.add(gradient)
