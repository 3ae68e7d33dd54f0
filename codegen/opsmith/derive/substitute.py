"""Replaces parts of an expression, and lets what then cancels cancel."""

from collections.abc import Callable, Mapping

from sympy import Add, Expr, Mul, exp, log

from opsmith.derive.axis_rules import split_invariant, sum_over
from opsmith.derive.factor import common_factor
from opsmith.derive.graph import Graph
from opsmith.derive.identities import Identity, base_of
from opsmith.derive.terms import Guard, Term, guard, guarded, opposite
from opsmith.ir.algebra import flat_sum, product, quotient, summands, with_operands
from opsmith.ir.expr import AxisNode, Select, group, operands_of
from opsmith.ir.forms import SumOver

Facts = frozenset[Guard]
Replacement = Callable[[Expr, Facts], Expr | None]


def inlined(expr: Expr, definitions: Mapping[str, Expr], graph: Graph) -> Expr:
    def replacement(node: Expr, facts: Facts) -> Expr | None:
        if not node.is_Symbol or node.name not in definitions:
            return None
        return group(_substituted(definitions[node.name], lambda *_: None, _tidied, graph, facts))

    return _substituted(expr, replacement, _tidied, graph)


def applied(identity: Identity, expr: Expr, graph: Graph) -> Expr:
    base = identity.base

    def replacement(node: Expr, facts: Facts) -> Expr | None:
        is_match = base_of(node) == base and facts.issuperset(identity.guards)
        return identity.applied_to(node) if is_match else None

    return _substituted(expr, replacement, _with_sum_opened, graph)


def _substituted(
    expr: Expr,
    replacement: Replacement,
    tidy: Callable[[Expr, Graph], Expr],
    graph: Graph,
    facts: Facts = frozenset(),
) -> Expr:
    """`replacement` sees each node with the guards that are met there, and gives None to leave it."""
    if (new := replacement(expr, facts)) is not None:
        return new
    old = operands_of(expr)
    places = [facts] * len(old)
    if isinstance(expr, Select):
        taken = guard(old[0], True)
        if taken in facts or opposite(taken) in facts:
            return _substituted(old[1 if taken in facts else 2], replacement, tidy, graph, facts)
        places[1:] = facts | {taken}, facts | {opposite(taken)}
    elif isinstance(expr, AxisNode):
        places = [frozenset(fact for fact in facts if graph.axes(fact[0]).isdisjoint(expr.axes))] * len(old)
    operands = tuple(
        _substituted(operand, replacement, tidy, graph, known)
        for operand, known in zip(old, places, strict=True)
    )
    return expr if operands == old else tidy(with_operands(expr, operands), graph)


def _tidied(expr: Expr, graph: Graph) -> Expr:
    if expr.is_Add:
        if _cancels(expr):
            return flat_sum(expr)
        common = common_factor(expr.args).as_coeff_Mul()[1]
        return expr if common == 1 else product(common, Add(*(quotient(term, common) for term in expr.args)))
    if isinstance(expr, exp) and any(term.has(log) for term in summands(expr.args[0])):
        return exp(flat_sum(expr.args[0]))
    if expr.is_Mul:
        powers = [factor.args[0] for factor in expr.args if isinstance(factor, exp)]
        if len(powers) > 1 and _cancels(*powers):
            return Mul(exp(flat_sum(*powers)), *(f for f in expr.args if not isinstance(f, exp)))
    if isinstance(expr, SumOver) and not isinstance(expr.body, Select):
        return _with_sum_opened(expr, graph)
    return expr


def _with_sum_opened(expr: Expr, graph: Graph) -> Expr:
    """Takes invariant factors even out of a guarded sum: an identity brings them in to cancel."""
    if not isinstance(expr, SumOver):
        return _tidied(expr, graph)
    body, axes = Term.of(expr.body), frozenset(expr.axes)
    outside, inside = split_invariant(body.value, axes, graph)
    return outside * sum_over(guarded(body.guards, inside), axes, graph)


def _cancels(*parts: Expr) -> bool:
    """Whether opening all parentheses removes a term. Only then may the author's grouping go."""
    terms = [term for part in parts for term in summands(part)]
    kinds = {term.as_coeff_Mul()[1] for term in terms if not term.is_Number}
    return len(kinds) > sum(not term.is_Number for term in Add.make_args(Add(*terms)))
