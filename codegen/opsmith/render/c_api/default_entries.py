"""The entry points of a spec that has no `c_api`, laid out as MIOpen lays out its own."""

from collections.abc import Iterator
from dataclasses import replace

from opsmith.render.c_names import camel
from opsmith.render.needs import lacking_shapes, params_used
from opsmith.signature import DIRECTIONS, Direction
from opsmith.spec.c_api import query_for
from opsmith.spec.c_api.signature import C_TYPES
from opsmith.spec.entries import Argument, Assign, Entry
from opsmith.spec.model import Spec
from opsmith.spec.passes import all_pass_tensors, argument_tensors, is_made_for_lists, pass_tensors


def default_entries(spec: Spec, forward_needs_workspace: bool) -> Iterator[Entry]:
    for direction in DIRECTIONS:
        if all_pass_tensors(spec, direction).results:
            entry = _entry(spec, direction, forward_needs_workspace or direction == "backward")
            over_lists = any(is_made_for_lists(variant, direction) for variant in spec.variants)
            for each in [entry, _over_lists(spec, entry)] if over_lists else [entry]:
                if each.takes_workspace:
                    yield query_for(each, f"opsmithGet{each.name.removeprefix('opsmith')}WorkspaceSize")
                yield each


def _over_lists(spec: Spec, entry: Entry) -> Entry:
    count = Argument("count", "scalar", c_type="size_t")
    while count.name in {argument.name for argument in entry.arguments}:
        count = replace(count, name=f"list_{count.name}")
    joined = {name for v in spec.variants for name, tensor in v.tensors.items() if tensor.joins}
    arguments = [
        replace(a, count=count.name) if a.kind in ("tensor", "descriptor") and a.target not in joined else a
        for a in entry.arguments
    ]
    doc = "Does so for each item of the lists."
    return replace(entry, name=f"{entry.name}Each", arguments=(count, *arguments), doc=doc)


def _entry(spec: Spec, direction: Direction, workspace: bool) -> Entry:
    inputs, results = argument_tensors(spec, direction)
    variants = [variant for variant in spec.variants if pass_tensors(variant, direction).results]
    shapes = (name for v in variants for name in lacking_shapes(v, set(pass_tensors(v, direction).names)))
    described = [name for name in dict.fromkeys(shapes) if name not in inputs + results]
    used = {name for variant in variants for name in params_used(variant, direction)}
    params = [param for param in spec.params if direction == "forward" or param.name in used]
    blended = [name for name in results if name in spec.blend]
    alpha, beta = (_unused_name(spec, factor) for factor in ("alpha", "beta"))

    def tensors(names: tuple[str, ...]) -> list[Argument]:
        return [
            Argument(name, "tensor", name, nullable=_is_nullable(spec, direction, name)) for name in names
        ]

    arguments = [
        *(Argument(mode.name, "enum", mode.name) for mode in spec.modes),
        *([Argument("workspace", "workspace")] if workspace else []),
        *([Argument(alpha, "host_float")] if blended else []),
        *tensors(inputs),
        *(Argument(name, "descriptor", name) for name in described),
        *(Argument(param.name, "scalar", param.name, C_TYPES[param.type]) for param in params),
        *([Argument(beta, "host_float")] if blended else []),
        *tensors(results),
    ]
    factors = {"alpha": alpha, "beta": beta}
    steps = tuple(Assign(name, f"${factors[factor]}", factor) for name in blended for factor in factors)
    name = f"opsmith{camel(spec.name)}{direction.title()}"
    return Entry(name, tuple(arguments), steps, "", spec.location, direction=direction)


def _is_nullable(spec: Spec, direction: Direction, name: str) -> bool:
    """An input with a default, a saved tensor on its way out, and any one of several gradients."""
    inputs, results = all_pass_tensors(spec, direction)
    variant = next(v for v in spec.variants if name in pass_tensors(v, direction).names)
    tensor = variant.tensors[name]
    if tensor.name != name:
        return len(results if name in results else variant.upstream) > 1
    if name in inputs:
        return tensor.default is not None
    return tensor in variant.saved


def _unused_name(spec: Spec, name: str) -> str:
    taken = {*spec.slots, *(p.name for p in spec.params), *(m.name for m in spec.modes)}
    while name in taken:
        name = f"blend_{name}"
    return name
