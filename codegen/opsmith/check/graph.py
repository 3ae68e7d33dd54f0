"""A variant's forward as a list of nodes, with what the tape needs to know of each before it has numbers."""

from dataclasses import dataclass
from functools import lru_cache

import sympy
from sympy import Expr

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.spec.model import Variant

_KEEP_WHOLE = (sympy.Add, sympy.Mul, nodes.Group, forms.SumOver, forms.Partner, nodes.Size, sympy.Symbol)


@dataclass(frozen=True, eq=False)
class Node:
    """A name that the forward assigns has its expression as its one operand.

    `active`: a gradient flows through it. `whole`: it is an integer, so its arithmetic is exact.
    `known`: the backward can compute it from what it reads.
    """

    expr: Expr
    operands: tuple["Node", ...]
    active: bool
    whole: bool
    known: bool

    @property
    def name(self) -> str:
        """Empty unless the node is a symbol."""
        return str(self.expr.name) if self.expr.is_Symbol else ""


@dataclass(frozen=True)
class Graph:
    """`nodes` has every node after its operands."""

    nodes: tuple[Node, ...]
    named: dict[str, Node]


@lru_cache(maxsize=64)
def graph_of(variant: Variant) -> Graph:
    definitions = {
        statement.name: statement.expr.replace(forms.At, _masked_sum) for statement in variant.forward
    }
    integers = {
        *variant.loops,
        *(param.name for param in variant.params if not param.is_float),
        *(tensor.name for tensor in variant.inputs if not tensor.is_float),
    }
    unread = {tensor.name for tensor in variant.inputs}.difference(variant.reads)
    made: dict[Expr, Node] = {}

    def leaf(symbol: Expr) -> Node:
        name = symbol.name
        return Node(symbol, (), name in variant.wrt, name in integers, name not in unread)

    def inner(expr: Expr) -> Node:
        parts = [definitions[expr.name]] if expr.is_Symbol else nodes.operands_of(expr)
        operands = tuple(map(visit, parts))
        values = operands[1:] if isinstance(expr, nodes.Select) else operands
        is_condition = isinstance(expr, nodes.Condition)
        keeps_whole = isinstance(expr, (*_KEEP_WHOLE, nodes.Select)) and all(v.whole for v in values)
        return Node(
            expr,
            operands,
            active=not is_condition and any(value.active for value in values),
            whole=is_condition or keeps_whole or bool(expr.is_Integer),
            known=all(operand.known for operand in operands)
            or (expr.is_Symbol and expr.name in variant.reads),
        )

    def visit(expr: Expr) -> Node:
        if expr not in made:
            made[expr] = leaf(expr) if expr.is_Symbol and expr.name not in definitions else inner(expr)
        return made[expr]

    names = [*(tensor.name for tensor in variant.inputs), *definitions]
    named = {name: visit(sympy.Symbol(name)) for name in names}
    return Graph(tuple(made.values()), named)


def _masked_sum(body: Expr, index: Expr, axis: Expr) -> Expr:
    return forms.SumOver(nodes.Select(nodes.Equal(axis, index), body, 0), axis)


def names_under(node: Node) -> set[str]:
    """Every name that a node's value comes from, through intermediates too."""
    seen, pending = {node}, [node]
    while pending:
        fresh = set(pending.pop().operands) - seen
        seen |= fresh
        pending += fresh
    return {reached.name for reached in seen if reached.name}
