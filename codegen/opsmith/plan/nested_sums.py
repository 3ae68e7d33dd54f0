"""Takes a sum over several axes from one over some of them, which spares a read of the full-size tensors.

Given s = Sum(x * dy, pixel), Sum(w * x * dy, channel, pixel) is Sum(w * s, channel) if w lacks `pixel`.
"""

from sympy import Mul, Symbol

from opsmith.ir.expr import axes_of
from opsmith.ir.forms import SUM
from opsmith.plan.graph import Graph, Node
from opsmith.plan.model import Number
from opsmith.plan.partition import final_reductions


def with_nested_sums(graph: Graph) -> Graph:
    """Only for sums that a sweep waits for: any other is taken by the sweep that writes the results."""
    final = final_reductions(graph)
    sums = [
        node
        for node in graph.nodes.values()
        if node.monoid is SUM and node.name not in final and graph.numbers[node.name] is Number.REAL
    ]
    # The innermost first, as it is never rewritten itself.
    sums.sort(key=lambda node: len(node.over))
    nested = graph.copy()
    nested.nodes = {}
    for node in graph.nodes.values():
        inner = next((each for each in sums if node in sums and _is_nested(graph, each, node)), None)
        if inner:
            # It reads only what the outer sum does, so it can come first.
            nested.nodes.setdefault(inner.name, inner)
            rest = (factor for factor in Mul.make_args(node.expr) if factor not in Mul.make_args(inner.expr))
            nested.add(node.name, Mul(*rest, Symbol(inner.name)), node.formula, node.over - inner.over, SUM)
        else:
            nested.nodes.setdefault(node.name, node)
    return nested


def _is_nested(graph: Graph, inner: Node, outer: Node) -> bool:
    own, factors = set(Mul.make_args(inner.expr)), set(Mul.make_args(outer.expr))
    return (
        inner.over < outer.over
        and own <= factors
        and all(inner.over.isdisjoint(axes_of(factor, graph.scope)) for factor in factors - own)
    )
