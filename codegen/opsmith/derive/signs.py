"""Which signs an expression can have, given the params' assumptions and the branch that is taken."""

from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import product

from sympy import Dummy, Expr, S

from opsmith.derive.graph import Graph
from opsmith.derive.terms import Guard, guard
from opsmith.ir import expr as node
from opsmith.ir.algebra import flat_sum, ungroup
from opsmith.ir.folding import HOLDS_AT, sign_of
from opsmith.ir.forms import Read, Reduce
from opsmith.ir.functions import FUNCTIONS

Signs = frozenset[int]
ANY: Signs = frozenset([-1, 0, 1])
POSITIVE: Signs = frozenset([1])
NONNEGATIVE: Signs = frozenset([0, 1])

NAMES_LOOKED_THROUGH = 24
_ASSUMED = {"positive": POSITIVE, "nonnegative": NONNEGATIVE, None: ANY}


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
        self.assumed = {param.name: _ASSUMED[param.assume] for param in graph.variant.params}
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
        if isinstance(expr, node.Size):
            return POSITIVE
        if isinstance(expr, node.Condition | node.Uniform):
            return NONNEGATIVE
        if isinstance(expr, Reduce):
            body = self.signs(expr.body, {})
            return body | _of_operation(expr.monoid.combine(Dummy(), Dummy()), [body, body])
        if expr.is_Pow:
            return _power_signs(self.signs(expr.base, facts), expr.exp)
        if expr.is_Add or expr.is_Mul or expr.func in FUNCTIONS:
            return _of_operation(expr, (self.signs(argument, facts) for argument in expr.args))
        return self.signs(expr.body, {}) | {0} if isinstance(expr, Read) else ANY

    def _of_name(self, name: Expr, facts: Mapping[Expr, Signs]) -> Signs:
        definition = self.graph.definition(name)
        if definition is None or self.names_left == 0:
            return self.assumed.get(name.name, ANY)
        self.names_left -= 1
        return self.signs(definition, facts)


def _power_signs(base: Signs, exponent: Expr) -> Signs:
    if not exponent.is_Number:
        return base if base == POSITIVE else ANY
    signs = base if exponent.is_odd else frozenset(map(abs, base))
    return signs - {0} if exponent < 0 else signs


def _of_operation(operation: Expr, operands: Iterable[Signs]) -> Signs:
    """The signs of a sum, a product or a function. Operands are looked at only if they matter."""
    if operation.is_Mul:
        return reduce(lambda left, right: frozenset(a * b for a, b in product(left, right)), operands)
    if operation.is_Add:
        terms = list(operands)
        signs = frozenset[int]().union(*terms)
        return ANY if signs >= {-1, 1} else signs if all(0 in term for term in terms) else signs - {0}
    function = FUNCTIONS[operation.func]
    if function.is_kinked:
        return frozenset(int(function.in_floats(*signs)) for signs in product(*operands))
    if function.is_increasing and function.in_sympy(S.Zero) == 0:
        return next(iter(operands))
    return POSITIVE if function.is_positive else ANY
