"""Where an entry point's arguments go, and whether they are enough for the op."""

from collections.abc import Iterator
from typing import NamedTuple

from opsmith.errors import SpecError
from opsmith.render.needs import lacking_shapes, params_used, shape_params
from opsmith.spec.entries import Assign, Entry, Step, When, arguments_in
from opsmith.spec.model import Spec, Variant
from opsmith.spec.passes import is_optional, pass_tensors
from opsmith.spec.wording import quoted


class Flow(NamedTuple):
    """`target` takes its value from the arguments `sources`, under tests of the arguments `conditions`."""

    target: str
    factor: str | None
    sources: set[str]
    conditions: set[str]


def _walk(steps: tuple[Step, ...], conditions: set[str]) -> Iterator[tuple[Step, set[str]]]:
    """Every step, with the arguments that it tests or that decide whether it runs."""
    for step in steps:
        tested = conditions if isinstance(step, Assign) else conditions | arguments_in(step.condition)
        yield step, tested
        if isinstance(step, When):
            yield from _walk(step.steps + step.otherwise, tested)


def arguments_read(entry: Entry) -> set[str]:
    steps = _walk(entry.steps, set())
    return {name for step, tested in steps for name in tested | arguments_in(getattr(step, "value", None))}


def flows(entry: Entry) -> Iterator[Flow]:
    yield from (Flow(a.target, None, {a.name}, set()) for a in entry.arguments if a.target)
    for step, tested in _walk(entry.steps, set()):
        if isinstance(step, Assign):
            yield Flow(step.target, step.factor, arguments_in(step.value), tested)


def check_complete(spec: Spec, entry: Entry) -> None:
    """Refuses an entry point that no call could satisfy. The C library checks the rest at each call."""
    given = {flow.target for flow in flows(entry) if flow.factor is None}
    unset = [mode for mode in spec.modes if mode.name not in given]
    lacks = [[f"the mode {quoted(mode.name)}" for mode in unset if mode.default is None]]
    if not lacks[0]:
        reachable = [
            v for v in spec.variants if {(mode.name, mode.default) for mode in unset} <= set(v.choices)
        ]
        lacks = [list(_lacks(variant, entry, given)) for variant in reachable]
    if all(lacks):
        hint = "add it to the parameters, or assign it in `with`"
        raise SpecError(f"{quoted(entry.name)} does not give {lacks[0][0]}", entry.location, hint)


def _lacks(variant: Variant, entry: Entry, given: set[str]) -> Iterator[str]:
    needed = shape_params(variant) if entry.query_of else set(params_used(variant, entry.direction))
    for param in variant.params:
        if param.name in needed - given and param.default is None:
            yield f"the param {quoted(param.name)}"
    for name in () if entry.query_of else pass_tensors(variant, entry.direction).inputs:
        if name not in given and not is_optional(variant, name):
            yield f"the tensor {quoted(name)}"
    for name in lacking_shapes(variant, given):
        yield f"the descriptor of {quoted(name)}"
