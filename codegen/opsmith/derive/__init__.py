"""Derives an op's backward from its forward.

`stable` rewrites the forward, `sweep` differentiates it in reverse with the rules of `pullback` and
`guards`, `rewrite` puts the result in terms of what the backward may read, and `assemble` gives the final
statements.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from sympy import Expr, Symbol

from opsmith.derive.assemble import Assembly
from opsmith.derive.graph import Graph
from opsmith.derive.identities import Identity
from opsmith.derive.stable import stabilise
from opsmith.derive.steps import Step, steps_of
from opsmith.derive.sweep import Sweep
from opsmith.signature import unused_name
from opsmith.spec.model import Documented, Statement, Variant, gradient_name
from opsmith.spec.passes import pass_tensors

__all__ = ["Derivation", "Step", "backward_from", "derive", "stabilised", "vjp"]


@dataclass(frozen=True)
class Derivation:
    """`forward` is the variant's in stable forms. `backward` reads only params, indices, `variant.reads` and
    the upstream gradients, and assigns the gradient of every name in `variant.wrt`.

    The rest says how it came about: the sums that are 0, the maxima on which no output depends, and the
    identities that brought in the readable results.
    """

    variant: Variant
    forward: tuple[Statement, ...]
    backward: tuple[Statement, ...]
    vanished: tuple[Expr, ...]
    shifts: tuple[Expr, ...]
    identities: tuple[Identity, ...]

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return steps_of(self.variant, self.forward)


def stabilised(variant: Variant) -> Variant:
    return replace(variant, forward=derive(variant).forward)


def vjp(program: Variant, formula: Documented | None = None) -> Variant:
    """The backward as a program, from the outputs' gradients and `reads` to the gradients of `wrt`.

    It can be differentiated in turn, with respect to each of its floating-point inputs.
    """
    program = _renamed_apart(program)
    inputs, outputs = (
        tuple(replace(program.tensors[name], name=name) for name in names)
        for names in pass_tensors(program, "backward")
    )
    lines = backward_from(program, formula) if formula else derive(program).backward
    wrt, reads = tuple(t.name for t in inputs if t.is_float), tuple(t.name for t in inputs)
    return replace(
        program, inputs=inputs, outputs=outputs, saved=(), forward=lines, wrt=wrt, reads=reads, documented=()
    )


def _renamed_apart(program: Variant) -> Variant:
    """A backward has names, such as `dx`, that its own gradients need. Those get an underscore."""
    own = {tensor.name for tensor in program.inputs} | {line.name for line in program.forward}
    taken = sorted(own.intersection(map(gradient_name, (*program.upstream, *program.wrt))))
    if not taken:
        return program
    old, new = taken[0], unused_name(taken[0], program.scope)

    def renamed(item: Any) -> Any:
        if isinstance(item, Statement):
            item = replace(item, expr=item.expr.xreplace({Symbol(old): Symbol(new)}), text="")
        return new if item == old else replace(item, name=new) if getattr(item, "name", "") == old else item

    fields = ("inputs", "outputs", "forward", "wrt", "reads")
    changes: dict[str, Any] = {field: tuple(map(renamed, getattr(program, field))) for field in fields}
    return _renamed_apart(replace(program, **changes))


def derive(variant: Variant) -> Derivation:
    """Raises `SpecError` if the backward needs a tensor that it may not read."""
    # Variants compare equal whatever their wording and place, but a derivation carries both.
    return _derive(variant, tuple((line.text, line.location) for line in variant.forward))


@lru_cache(maxsize=256)
def _derive(variant: Variant, _wording: object) -> Derivation:
    forward = stabilise(variant.forward, opaque=_kept(variant))
    graph = Graph(variant, forward)
    sweep, assembly = Sweep(graph), Assembly(graph, forward)
    backward = assembly.backward(sweep.adjoints)
    return Derivation(
        variant,
        forward,
        backward,
        vanished=tuple(dict.fromkeys(map(graph.as_written, sweep.vanished))),
        shifts=tuple(graph.as_written(shift.expr) for shift in sweep.shifts),
        identities=tuple(identity.changed(graph.as_written) for identity in assembly.identities),
    )


def backward_from(variant: Variant, documented: Documented) -> tuple[Statement, ...]:
    """A backward of the same form, in which a documented formula gives the gradients that it has."""
    lines = stabilise((*variant.forward, *documented.statements), opaque=_kept(variant))
    forward, given = lines[: len(variant.forward)], lines[len(variant.forward) :]
    graph = Graph(variant, forward)
    graph.scope |= {line.name: line.axes for line in given}
    return Assembly(graph, forward).backward(Sweep(graph).adjoints, given)


def _kept(variant: Variant) -> set[str]:
    """The names whose stored values count: what the backward reads, and what is cut to an integer."""
    return {*variant.reads, *(line.name for line in variant.forward if not line.is_float)}
