"""The derivation as a textbook would show it: one step for each line of the forward, before any tidying."""

from collections.abc import Sequence
from dataclasses import dataclass

from sympy import Symbol

from opsmith.derive.axis_rules import summed
from opsmith.derive.factor import combined
from opsmith.derive.graph import Graph
from opsmith.derive.guards import corrections_of
from opsmith.derive.pullback import pull_back
from opsmith.derive.terms import Term
from opsmith.spec.model import Statement, Variant, gradient_name


@dataclass(frozen=True)
class AdjointStep:
    """Each of `updates` adds its expression to the adjoint that it names."""

    line: Statement
    updates: tuple[Statement, ...]


def steps_of(variant: Variant, forward: Sequence[Statement]) -> tuple[AdjointStep, ...]:
    graph = Graph(variant, forward)
    adjoints = {name: Symbol(gradient_name(name)) for name in (*variant.upstream, *variant.wrt)}
    corrections = corrections_of(forward, graph)
    steps = []
    for line in reversed(forward):
        if line.name not in adjoints or line.name not in graph.active:
            continue
        graph.gradients.add(adjoints[line.name].name)
        gains: dict[str, list[Term]] = {}
        for gain in pull_back(line, [Term(adjoints[line.name])], graph, corrections):
            gains.setdefault(gain.name, []).extend(summed(gain.terms, gain.over, graph))
        for name in gains:
            if name not in adjoints:
                adjoints[name] = graph.declare(gradient_name(name), graph.scope[name])
        updates = (
            Statement(adjoints[n].name, combined(terms, graph), graph.scope[n]) for n, terms in gains.items()
        )
        steps.append(AdjointStep(line, tuple(updates)))
    return tuple(steps)
