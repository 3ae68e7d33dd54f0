"""Takes a sum over several axes from one over some of them, which spares work on the full-size tensors.

Given s = Sum(x * dy, pixel), Sum(w * x * dy, channel, pixel) is Sum(w * s, channel) if w lacks `pixel`.
"""

from sympy import Expr, Mul, S, Symbol

from opsmith.ir.expr import Less, Select, axes_of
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
            nested.add(node.name, _from_total(inner, node), node.formula, node.over - inner.over, SUM)
        else:
            nested.nodes.setdefault(node.name, node)
    return nested


def with_known_sums(graph: Graph) -> Graph:
    """The same where no axis is left. Such a w stands inside because it may be NaN for an empty axis."""
    known = graph.copy()
    sums: list[Node] = []
    for node in graph.nodes.values():
        if node.monoid is not SUM or graph.numbers[node.name] is not Number.REAL:
            continue
        inner = next(
            (each for each in sums if each.over == node.over and _is_scaled(graph, each, node)), None
        )
        if inner:
            has_elements = Less(S.Zero, graph.size(sorted(node.over)))
            known.add(node.name, Select(has_elements, _from_total(inner, node), S.Zero), node.formula)
        else:
            sums.append(node)
    return known


def with_row_totals(graph: Graph) -> Graph:
    """Splits a last sum that takes whole rows, as for a weight of each row's channel, or a scalar one.

    The kernel that reduces the rows then leaves a total for each, and needs no partial sum for each column.
    """
    final = final_reductions(graph)
    swept = [node for node in graph.nodes.values() if node.over and node.name not in final]
    split = graph.copy()
    split.nodes = {}
    for node in graph.nodes.values():
        is_last_sum = node.name in final and node.monoid is SUM and graph.numbers[node.name] is Number.REAL
        rows = [s for s in swept if s.over < node.over and s.axes | s.over == node.axes | node.over]
        if not (is_last_sum and rows and rows[0].axes <= axes_of(node.expr, graph.scope)):
            split.nodes[node.name] = node
            continue
        split.add_by_rows(node, rows[0].over)
    return split


def _is_nested(graph: Graph, inner: Node, outer: Node) -> bool:
    return inner.over < outer.over and _is_scaled(graph, inner, outer)


def _is_scaled(graph: Graph, inner: Node, outer: Node) -> bool:
    """Whether the outer sum's term is the inner's, times factors that are constant along that."""
    own, factors = set(Mul.make_args(inner.expr)), set(Mul.make_args(outer.expr))
    return own <= factors and all(
        inner.over.isdisjoint(axes_of(factor, graph.scope)) for factor in factors - own
    )


def _from_total(inner: Node, outer: Node) -> Expr:
    rest = (factor for factor in Mul.make_args(outer.expr) if factor not in Mul.make_args(inner.expr))
    return Mul(*rest, Symbol(inner.name))
