"""Which signs an expression can have, given the params' assumptions and the branch that is taken."""

from collections.abc import Mapping

from sympy import Expr, S

from opsmith.derive.graph import Graph
from opsmith.derive.terms import Guard, guard
from opsmith.ir import expr as node
from opsmith.ir.algebra import flat_sum, ungroup
from opsmith.ir.folding import HOLDS_AT, sign_of
from opsmith.ir.forms import Form
from opsmith.ir.signs import ANY, ASSUMED, Signs, of_node

NAMES_LOOKED_THROUGH = 24


def signs_of(expr: Expr, graph: Graph, given: tuple[Guard, ...] = (), above: Expr = S.Zero) -> Signs:
    """The possible signs of `expr - above` where the guards are met."""
    analysis = _Analysis(graph)
    facts: Mapping[Expr, Signs] = {}
    for known in given:
        facts = analysis.assuming(known, facts)
    return analysis.signs(expr, facts, above)


def is_nonzero(expr: Expr, graph: Graph) -> bool:
    return 0 not in signs_of(expr, graph)


def comparison_of(condition: Expr, graph: Graph) -> Expr | None:
    """The comparison that a condition is, or names."""
    while (definition := graph.definition(condition)) is not None:
        condition = definition
    return condition if type(condition) in HOLDS_AT else None


def sign_test(value: Expr, pivot: Expr, accepted: Signs, rejected: Signs) -> Expr | None:
    """A comparison that holds where `value - pivot` has an accepted sign, and never at a rejected one."""
    for direction, operands in ((1, (pivot, value)), (-1, (value, pivot))):
        for comparison, holds_at in HOLDS_AT.items():
            signs = {direction * sign for sign in holds_at}
            if accepted <= signs and not rejected & signs:
                return comparison(*map(ungroup, operands))
    return None


class _Analysis:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.assumed = {param.name: ASSUMED[param.assume] for param in graph.variant.params}
        self.names_left = NAMES_LOOKED_THROUGH

    def assuming(self, known: Guard, facts: Mapping[Expr, Signs]) -> Mapping[Expr, Signs]:
        comparison = comparison_of(known[0], self.graph)
        if comparison is None:
            return facts
        left, right = comparison.args
        gap, holds_at = flat_sum(right, -left), HOLDS_AT[type(comparison)]
        signs = (holds_at if known[1] else ANY - holds_at) & facts.get(gap, ANY)
        return {**facts, gap: signs, -gap: frozenset(-sign for sign in signs)}

    def signs(self, expr: Expr, facts: Mapping[Expr, Signs], above: Expr = S.Zero) -> Signs:
        if isinstance(expr, node.Select):
            condition, chosen, otherwise = expr.args
            where_true, where_false = (
                self.assuming(guard(condition, holds), facts) for holds in (True, False)
            )
            return self.signs(chosen, where_true, above) | self.signs(otherwise, where_false, above)
        expr = flat_sum(expr, -above)
        return facts.get(expr, ANY) & self._from_form(expr, facts)

    def _from_form(self, expr: Expr, facts: Mapping[Expr, Signs]) -> Signs:
        if expr.is_number and expr.is_comparable:
            return frozenset([sign_of(expr)])
        if expr.is_Symbol:
            return self._of_name(expr, facts)
        # What is known of the present index does not hold at the others.
        return of_node(expr, lambda operand: self.signs(operand, {} if isinstance(expr, Form) else facts))

    def _of_name(self, name: Expr, facts: Mapping[Expr, Signs]) -> Signs:
        definition = self.graph.definition(name)
        if definition is None or self.names_left == 0:
            return self.assumed.get(name.name, ANY)
        self.names_left -= 1
        return self.signs(definition, facts)
