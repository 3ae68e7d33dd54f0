"""The adjoint rule of each kind of node: how one statement hands its adjoint to the names that it reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sympy import Expr, Mul, S, Symbol, exp, log, tanh

from opsmith.derive.algebra import product, quotient, ungroup
from opsmith.derive.axis_rules import pair_guard, partnered, summed
from opsmith.derive.graph import Graph
from opsmith.derive.guards import Corrections
from opsmith.derive.signs import is_nonzero
from opsmith.derive.terms import Term, restricted, scaled
from opsmith.spec import expr as node
from opsmith.spec.expr import Axes, Equal, Less, Select, Sigmoid, group
from opsmith.spec.model import Statement


@dataclass(frozen=True)
class Contribution:
    """What a name's adjoint gains, once the terms are summed along the axes `over`."""

    name: str
    terms: list[Term]
    over: Axes


def tanh_factors(argument: Expr) -> tuple[Expr, Expr]:
    """(1 + tanh)/2 and (1 - tanh)/2, in a form that keeps its digits where tanh is close to 1 or -1."""
    return Sigmoid(product(S(2), argument)), Sigmoid(product(S(-2), argument))


def pull_back(
    statement: Statement,
    adjoint: list[Term],
    graph: Graph,
    corrections: Corrections,
    keep_small: Callable[[list[Term]], list[Term]] = list,
) -> Iterator[Contribution]:
    """`keep_small` may shorten the adjoint of each inner node, such as by naming it."""

    def visit(expr: Expr, terms: list[Term], axes: Axes) -> Iterator[Contribution]:
        if not terms or not graph.is_active(expr):
            return
        if expr.is_Symbol:
            yield Contribution(expr.name, terms, axes - graph.scope[expr.name])
            return
        terms = keep_small(terms)
        if isinstance(expr, node.Reduction):
            terms = summed(terms, axes - graph.axes(expr), graph)
            axes = graph.axes(expr).union(expr.axes)
        is_intermediate = expr is statement.expr and statement.name not in graph.variant.tensors
        value = Symbol(statement.name) if is_intermediate else expr
        for operand, share in _shares(expr, value, terms, graph):
            yield from visit(operand, share, axes)
        for boundary, slope in corrections.get(expr, ()):
            yield from visit(boundary.margin, _across(terms, boundary.test, Term.of(slope)), axes)

    return visit(statement.expr, adjoint, statement.axes)


def _across(terms: list[Term], boundary: Expr, slope: Term) -> list[Term]:
    """A guard often keeps a pole out, as that of log(t) at t = 0, so only what is finite passes."""
    for own in ((boundary, True), *slope.guards):
        terms = restricted(terms, own)
    return [
        Term(term.value, (*term.guards, (Less(node.Magnitude(ungroup(term.value)), S.Infinity), True)))
        for term in scaled(terms, slope.value)
    ]


def _shares(expr: Expr, value: Expr, terms: list[Term], graph: Graph) -> list[tuple[Expr, list[Term]]]:
    """Each operand with its adjoint. `value` is the node, or the name that holds it."""
    operands = node.operands_of(expr)
    if expr.is_Add or isinstance(expr, node.Group | node.SumOver):
        return [(operand, terms) for operand in operands]
    if expr.is_Mul:
        if (mask := next((f for f in operands if isinstance(f, node.Condition)), None)) is not None:
            return [(quotient(expr, mask), restricted(terms, pair_guard(mask, True, graph)))]
        return [
            (factor, scaled(terms, Mul(*operands[:index], *operands[index + 1 :])))
            for index, factor in enumerate(operands)
            if graph.is_active(factor)
        ]
    if expr.is_Pow:
        return _power_shares(expr, terms, graph)
    if isinstance(expr, Select):
        condition, chosen, otherwise = operands
        return [
            (chosen, restricted(terms, pair_guard(condition, True, graph))),
            (otherwise, restricted(terms, pair_guard(condition, False, graph))),
        ]
    if isinstance(expr, node.Maximum | node.Minimum):
        tie = scaled(terms, Select(Equal(*operands), S.Half, 1))
        order = 1 if isinstance(expr, node.Maximum) else -1
        return [(a, restricted(tie, (Less(*(a, b)[::order]), False))) for a, b in (operands, operands[::-1])]
    if isinstance(expr, node.Uniform):
        return []
    return [(operands[0], _unary_share(expr, value, terms, graph))]


def _unary_share(expr: Expr, value: Expr, terms: list[Term], graph: Graph) -> list[Term]:
    operand = expr.args[0]
    if isinstance(expr, node.Partner):
        return partnered(terms, expr.axes[0], graph)
    if isinstance(expr, node.Magnitude):
        above, below = Less(0, operand), Less(operand, 0)
        negative = restricted(restricted(terms, (above, False)), (below, True))
        return restricted(terms, (above, True)) + scaled(negative, S.NegativeOne)
    if isinstance(expr, node.MaxOver):
        # Never the stored maximum: that may have been rounded, and would then match no element.
        is_top = Equal(operand, expr)
        ties = node.SumOver.of(Select(is_top, 1, 0), frozenset(expr.axes))
        return restricted(scaled(terms, 1 / ties), (is_top, True))
    return scaled(terms, _slope(expr, value))


def _slope(function: Expr, value: Expr) -> Expr:
    argument = function.args[0]
    if isinstance(function, exp):
        return value
    if isinstance(function, Sigmoid):
        return value * Sigmoid(-argument)
    if isinstance(function, tanh):
        return Mul(4, *tanh_factors(argument))
    if isinstance(function, log):
        return 1 / group(argument)
    if isinstance(function, node.Log1p | node.Expm1 | node.Softplus):
        return function.fdiff()
    placeholder = Symbol("u")
    return function.func(placeholder).fdiff().xreplace({placeholder: group(argument)})


def _power_shares(power: Expr, terms: list[Term], graph: Graph) -> list[tuple[Expr, list[Term]]]:
    """As in PyTorch, the slope of `x**0` is 0 at x = 0 too, and so is that of `0**a` in a."""
    base, exponent = power.args
    in_base = product(exponent, base ** group(exponent - 1))
    if not is_nonzero(exponent, graph):
        in_base = Select(Equal(ungroup(exponent), 0), 0, in_base)
    if not graph.is_active(exponent):
        return [(base, scaled(terms, in_base))]
    in_exponent = power * log(ungroup(base))
    if not is_nonzero(base, graph):
        is_flat = node.Both(Equal(ungroup(base), 0), node.LessEqual(0, ungroup(exponent)))
        in_exponent = Select(is_flat, 0, in_exponent)
    return [(base, scaled(terms, in_base)), (exponent, scaled(terms, in_exponent))]
