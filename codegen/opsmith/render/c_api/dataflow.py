"""Where an entry point's arguments go, and whether they are enough for the op."""

from collections.abc import Iterator
from typing import NamedTuple

from opsmith.errors import SpecError
from opsmith.render.needs import lacking_shapes, params_used
from opsmith.spec.entries import (
    Assign,
    Entry,
    Function,
    Local,
    Repeat,
    Require,
    Step,
    Store,
    When,
    arguments_in,
)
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
        match step:
            case When(condition, chosen, otherwise):
                yield step, (tested := conditions | arguments_in(condition))
                yield from _walk(chosen + otherwise, tested)
            case Repeat(_, count, repeated):
                yield step, (tested := conditions | arguments_in(count))
                yield from _walk(repeated, tested)
            case Require(condition):
                yield step, conditions | arguments_in(condition)
            case Store(_, place):
                yield step, conditions | arguments_in(place)
            case _:
                yield step, conditions


def names_read(function: Function) -> set[str]:
    """The arguments and variables that its steps read."""
    steps = _walk(function.steps, set())
    return {name for step, tested in steps for name in tested | arguments_in(getattr(step, "value", None))}


def variables_of(function: Function) -> list[str]:
    return [*dict.fromkeys(step.name for step, _ in _walk(function.steps, set()) if isinstance(step, Local))]


def stored_to(function: Function) -> set[str]:
    return {step.owner for step, _ in _walk(function.steps, set()) if isinstance(step, Store)}


def makes_views(function: Function) -> bool:
    steps = (step for step, _ in _walk(function.steps, set()))
    return any("$_views" in str(part) for step in steps for part in vars(step).values())


def flows(entry: Entry) -> Iterator[Flow]:
    yield from (Flow(a.target, None, {a.name}, set()) for a in entry.arguments if a.target)
    variables: dict[str, set[str]] = {}

    def sources(code: str | None) -> set[str]:
        return {source for name in arguments_in(code) for source in variables.get(name, [name])}

    for step, tested in _walk(entry.steps, set()):
        if isinstance(step, Local):
            variables[step.name] = sources(step.value)
        elif isinstance(step, Assign):
            yield Flow(step.target, step.factor, sources(step.value), tested)


def holders_of(entry: Entry, tensors: set[str]) -> set[str]:
    """The arguments in whose memory these tensors of the op may lie. Lending lengths does not count."""
    holders = {argument.name for argument in entry.arguments if argument.target in tensors}
    variables: dict[str, set[str]] = {}
    for step, _ in _walk(entry.steps, set()):
        if isinstance(step, Local | Assign):
            own = {holder for name in step.memory for holder in variables.get(name, [name])}
            if isinstance(step, Local):
                variables.setdefault(step.name, set()).update(own)
            elif step.target in tensors:
                holders |= own
    return holders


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
    if entry.sequel:
        check_complete(spec, entry.sequel)


def _lacks(variant: Variant, entry: Entry, given: set[str]) -> Iterator[str]:
    needed = variant.shape_params if entry.query_of else set(params_used(variant, entry.direction))
    for param in variant.params:
        if param.name in needed - given and param.default is None:
            yield f"the param {quoted(param.name)}"
    for name in () if entry.query_of else pass_tensors(variant, entry.direction).inputs:
        if name not in given and not is_optional(variant, name):
            yield f"the tensor {quoted(name)}"
    for name in lacking_shapes(variant, given):
        yield f"the descriptor of {quoted(name)}"
