"""Which tensors each pass of an op is given, and which it writes."""

from collections.abc import Iterable
from typing import NamedTuple

from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant, gradient_name


class PassTensors(NamedTuple):
    inputs: tuple[str, ...]
    results: tuple[str, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return self.inputs + self.results


def pass_tensors(variant: Variant, direction: Direction) -> PassTensors:
    """In the order of MIOpen's signatures. Both are empty for the backward of an op that has none."""
    if direction == "forward":
        inputs, results = variant.inputs, variant.results
        return PassTensors(tuple(t.name for t in inputs), tuple(t.name for t in results))
    if not (variant.wrt and variant.upstream):
        return PassTensors((), ())
    upstream = tuple(map(gradient_name, variant.upstream))
    return PassTensors(upstream + variant.reads, tuple(map(gradient_name, variant.wrt)))


def all_pass_tensors(spec: Spec, direction: Direction) -> PassTensors:
    """Those of any variant."""
    inputs, results = zip(*(pass_tensors(variant, direction) for variant in spec.variants), strict=True)
    return PassTensors(_merged(inputs), _merged(results))


def argument_tensors(spec: Spec, direction: Direction) -> PassTensors:
    """Those that a C caller must give. New state is not among them: by default it goes where the old is."""
    inputs, results = all_pass_tensors(spec, direction)
    own = {name for v in spec.variants for name, tensor in v.tensors.items() if not tensor.updates}
    return PassTensors(inputs, tuple(name for name in results if name in own))


def updated_inputs(spec: Spec, direction: Direction) -> set[str]:
    return {name for variant in spec.variants for name in variant.overwritten if direction == "forward"}


def is_made_for_lists(variant: Variant, direction: Direction) -> bool:
    """Any pass takes lists. One that updates state or joins items is expected to."""
    tensors = [variant.tensors[name] for name in pass_tensors(variant, direction).results]
    return any(t.updates for t in tensors) or any(t.joins for t in variant.tensors.values())


def _merged(lists: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in lists for name in names))


def is_optional(variant: Variant, name: str) -> bool:
    """Whether an input of a pass may be left out: a gradient is then zeros, and another its default."""
    tensor = variant.tensors[name]
    return tensor.name != name or tensor.default is not None


def may_be_left_out(spec: Spec, direction: Direction, name: str) -> bool:
    """Whether some variant can do without a tensor."""
    return any(name not in pass_tensors(v, direction).inputs or is_optional(v, name) for v in spec.variants)
