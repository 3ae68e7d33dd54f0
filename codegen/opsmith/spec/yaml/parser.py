"""From a file or its text to a checked `Spec`."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path

from opsmith.errors import SpecError
from opsmith.paths import catalogue_paths
from opsmith.spec import limits
from opsmith.spec.c_api import with_c_api
from opsmith.spec.lines import read_lines
from opsmith.spec.model import Documented, Mode, Param, Spec, Variant, gradient_name
from opsmith.spec.refusals import TOO_MANY_TOKENS
from opsmith.spec.statements import bind_formulas
from opsmith.spec.wording import quoted
from opsmith.spec.yaml.declarations import read_param
from opsmith.spec.yaml.document import Node, read_document, text_node
from opsmith.spec.yaml.layers import MODE_VALUE_KEYS, SPEC_KEYS, Formula, Includer, Layer, merged, read_fields
from opsmith.spec.yaml.source import Source
from opsmith.spec.yaml.variants import build_variant

MODE_KEYS = ("values", "default")


def load_spec(path: str | os.PathLike[str]) -> Spec:
    return _parse(Source.read(Path(path)), Path(path))


def parse_spec(text: str, file: str = "<spec>") -> Spec:
    """`file` is only a name for messages: text that is not read from a file can include none."""
    return _parse(Source.of(text, file), None)


def load_specs(paths: Iterable[str | os.PathLike[str]]) -> list[Spec]:
    """The specs at `paths`, or the catalogue if there are none."""
    specs: dict[str, Spec] = {}
    for spec in map(load_spec, list(paths) or catalogue_paths()):
        # Ops become files, and some file systems ignore case.
        first = specs.setdefault(spec.name.lower(), spec)
        if first.files != spec.files:
            hint = f"{quoted(first.name)} is declared at {first.location}"
            raise SpecError(f"two ops are named {quoted(spec.name)}", spec.location, hint)
    return list(specs.values())


def parse_formula(variant: Variant, text: str, source: str) -> Documented:
    node = text_node(text, "<formula>")
    return bind_formulas(variant, [Formula(source, read_lines(node), node)])[0]


def _parse(source: Source, path: Path | None) -> Spec:
    fields = read_fields(read_document(source), ["op"], SPEC_KEYS)
    op = fields["op"]
    name = op.identifier()
    includer = Includer(path and path.parent)
    layers = includer.stack(Layer(fields))
    params = tuple(read_param(*entry) for entry in merged(layers, "params").items())
    overlays = dict(_read_mode(*entry, includer) for entry in merged(layers, "modes").items())
    variants = _variants(op, params, layers, overlays)
    summary = fields["summary"].line() if "summary" in fields else ""
    files = (path.resolve(), *includer.files) if path else ()
    spec = Spec(
        name, summary, params, tuple(overlays), variants, _blend(layers, variants), (), op.location, files
    )
    if len(spec.slots) > limits.SLOTS:
        raise op.error(f"this op has {len(spec.slots)} tensors and gradients; the limit is {limits.SLOTS}")
    _check_modes(spec)
    texts = ((path.name if path else "spec.yaml", source.text), *includer.texts.items())
    return with_c_api(replace(spec, texts=texts), merged(layers, "c_types"), fields.get("c_api"))


def _read_mode(name: str, node: Node, includer: Includer) -> tuple[Mode, dict[str, list[Layer]]]:
    fields = node.fields(["values"], MODE_KEYS)
    values = fields["values"].named_entries()
    if not 1 <= len(values) <= limits.VARIANTS:
        raise fields["values"].key_error(f"a mode has at least 1 value, and the limit is {limits.VARIANTS}")
    default = fields["default"].choice(values, "value") if "default" in fields else None
    stacks = {
        value: includer.stack(Layer(item.fields(optional=MODE_VALUE_KEYS))) for value, item in values.items()
    }
    for layer in (layer for stack in stacks.values() for layer in stack):
        for key in ("params", "modes", "blend", "rewrite", "c_types"):
            if key in layer.fields:
                raise layer.fields[key].key_error(f"a file that a mode's value includes cannot have `{key}`")
    return Mode(name, tuple(values), default, node.key_location), stacks


def _variants(
    op: Node, params: tuple[Param, ...], layers: list[Layer], overlays: dict[Mode, dict[str, list[Layer]]]
) -> tuple[Variant, ...]:
    if math.prod(len(mode.values) for mode in overlays) > limits.VARIANTS:
        raise op.error(f"the modes have more combinations than the limit of {limits.VARIANTS}")
    stacks = {}
    tokens = 0
    for values in product(*(mode.values for mode in overlays)):
        chosen = dict(zip(overlays, values, strict=True))
        added = [layer for mode, value in chosen.items() for layer in overlays[mode][value]]
        stack = list(dict.fromkeys([*layers, *added]))
        stacks[tuple((mode.name, value) for mode, value in chosen.items())] = stack
        for layer in stack:
            tokens += layer.tokens
            if tokens > limits.SPEC_TOKENS:
                raise op.error(TOO_MANY_TOKENS)
    variants = []
    for choices, stack in stacks.items():
        try:
            variants.append(build_variant(op, choices, params, stack))
        except SpecError as error:
            setting = ", ".join(f"{mode}={value}" for mode, value in choices)
            raise SpecError(
                error.cause + (setting and f" (with {setting})"), error.location, error.hint
            ) from None
    return tuple(variants)


def _blend(layers: list[Layer], variants: tuple[Variant, ...]) -> tuple[str, ...]:
    results = [name for variant in variants for name in (*variant.upstream, *map(gradient_name, variant.wrt))]
    items = [item for layer in layers if "blend" in layer.fields for item in layer.fields["blend"].items()]
    return tuple(dict.fromkeys(item.choice(results, "floating-point output or gradient") for item in items))


def _check_modes(spec: Spec) -> None:
    for mode in spec.modes:
        if mode.name in spec.slots:
            raise SpecError(
                f"the name {quoted(mode.name)} collides: it is a mode and also a gradient", mode.location
            )
