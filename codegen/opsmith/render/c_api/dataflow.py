"""Where an entry point's arguments go, and whether they are enough for the op."""

from collections.abc import Iterator
from dataclasses import dataclass

from opsmith.errors import SpecError
from opsmith.render.needs import lacking_shapes, params_used, shape_params
from opsmith.spec.entries import Assign, Entry, Require, Step, Term, When
from opsmith.spec.model import Spec, Variant
from opsmith.spec.passes import is_optional, pass_tensors
from opsmith.spec.wording import quoted


@dataclass(frozen=True)
class Flow:
    """`target` takes its value from the arguments `sources`, under tests of the arguments `conditions`."""

    target: str
    factor: str | None
    sources: frozenset[str]
    conditions: frozenset[str]


def arguments_in(term: Term | str | None) -> frozenset[str]:
    if not isinstance(term, Term):
        return frozenset()
    own = [term.text] if term.kind == "argument" else []
    return frozenset(own).union(*map(arguments_in, term.operands))


def arguments_read(steps: tuple[Step, ...]) -> frozenset[str]:
    def read_by(step: Step) -> frozenset[str]:
        if isinstance(step, When):
            return arguments_in(step.condition) | arguments_read(step.steps + step.otherwise)
        return arguments_in(step.condition if isinstance(step, Require) else step.value)

    return frozenset().union(*map(read_by, steps))


def flows(entry: Entry) -> Iterator[Flow]:
    def within(steps: tuple[Step, ...], conditions: frozenset[str]) -> Iterator[Flow]:
        for step in steps:
            if isinstance(step, When):
                yield from within(step.steps + step.otherwise, conditions | arguments_in(step.condition))
            elif isinstance(step, Assign):
                yield Flow(step.target, step.factor, arguments_in(step.value), conditions)

    yield from (Flow(a.target, None, frozenset([a.name]), frozenset()) for a in entry.arguments if a.target)
    yield from within(entry.steps, frozenset())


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
    needed = shape_params(variant) if entry.query_of else set(params_used(variant, entry.pass_name))
    for param in variant.params:
        if param.name in needed - given and param.default is None:
            yield f"the param {quoted(param.name)}"
    for name in () if entry.query_of else pass_tensors(variant, entry.pass_name).inputs:
        if name not in given and not is_optional(variant, name):
            yield f"the tensor {quoted(name)}"
    for name in lacking_shapes(variant, given):
        yield f"the descriptor of {quoted(name)}"
