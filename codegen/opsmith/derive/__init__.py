"""Differentiates a program.

`reverse` gives each name its adjoint with the rules of `pullback` and `guards`, `rewrite` puts those in terms
of what the backward may read, and `backward` makes the statements.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from sympy import Expr, Symbol

from opsmith.derive.backward import BackwardBuilder
from opsmith.derive.graph import Graph
from opsmith.derive.identities import Identity
from opsmith.derive.reverse import ReverseMode
from opsmith.derive.steps import AdjointStep, steps_of
from opsmith.errors import SpecError
from opsmith.signature import unused_name
from opsmith.spec.model import Documented, Statement, Variant, gradient_name, wording_of
from opsmith.spec.passes import pass_tensors
from opsmith.stabilise import Purpose, in_stable_forms

__all__ = ["Derivation", "derive", "stabilised", "vjp"]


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
    def steps(self) -> tuple[AdjointStep, ...]:
        return steps_of(self.variant, self.forward)


def stabilised(variant: Variant) -> Variant:
    """The forward as its kernels compute it, in which a form may also span a saved tensor."""
    return replace(variant, forward=_stable_forward(variant, wording_of(variant.forward)))


@lru_cache(maxsize=256)
def _stable_forward(variant: Variant, _wording: object) -> tuple[Statement, ...]:
    return in_stable_forms(variant, variant.forward, Purpose.VALUES)


def vjp(program: Variant, formula: Documented | None = None) -> Variant:
    """The backward as a program, from the outputs' gradients and `reads` to the gradients of `wrt`.

    It can be differentiated in turn, with respect to each of its floating-point inputs.
    """
    program = _renamed_apart(program)
    inputs, outputs = (
        tuple(replace(program.tensors[name], name=name, updates=None) for name in names)
        for names in pass_tensors(program, "backward")
    )
    lines = derive(program, formula).backward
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


def derive(variant: Variant, formula: Documented | None = None) -> Derivation:
    """The gradients that a formula gives take the place of the derived ones.

    Raises `SpecError` if the backward needs a tensor that it may not read.
    """
    given = formula.statements if formula else ()
    return _derive(variant, given, wording_of(variant.forward + given))


@lru_cache(maxsize=256)
def _derive(variant: Variant, given: tuple[Statement, ...], _wording: object) -> Derivation:
    # The stored value counts for what the backward reads.
    lines = in_stable_forms(variant, variant.forward + given, Purpose.SLOPES, variant.reads)
    try:
        return _derived(variant, lines)
    except SpecError:
        # A stable form may need an input that the written one does without.
        return _derived(variant, variant.forward + given)


def _derived(variant: Variant, lines: tuple[Statement, ...]) -> Derivation:
    """`lines` are the forward's, and then a formula's."""
    end = 1 + [line.name for line in lines].index(variant.forward[-1].name) if variant.forward else 0
    forward, given = lines[:end], lines[end:]
    graph = Graph(variant, forward)
    graph.scope |= {line.name: line.axes for line in given}
    reverse, builder = ReverseMode(graph), BackwardBuilder(graph, forward)
    return Derivation(
        variant,
        forward,
        in_stable_forms(variant, builder.backward(reverse.adjoints, given), Purpose.GRADIENTS),
        vanished=tuple(dict.fromkeys(map(graph.as_written, reverse.vanished))),
        shifts=tuple(graph.as_written(shift.expr) for shift in reverse.shifts),
        identities=tuple(identity.changed(graph.as_written) for identity in builder.identities),
    )
