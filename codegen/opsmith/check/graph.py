"""A variant's forward as a list of nodes, with what the tape needs to know of each before it has numbers."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import sympy
from sympy import Expr

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.spec.model import Variant

# Of integers, these make an integer.
_CLOSED_ON_INTEGERS: Any = (
    *(sympy.Symbol, sympy.Add, sympy.Mul, nodes.Group, nodes.Select, nodes.Size, forms.Form),
    *(fn.Magnitude, fn.Maximum, fn.Minimum, fn.Saturate, *fn.JUMPING),
)


@dataclass(frozen=True, eq=False)
class Node:
    """A name that the forward assigns has its expression as its one operand.

    A gradient flows through an `active` node. The backward can compute a `known` one from what it reads.
    """

    expr: Expr
    operands: tuple["Node", ...]
    active: bool
    is_integer: bool
    known: bool

    @property
    def name(self) -> str:
        """Empty unless the node is a symbol."""
        return str(self.expr.name) if self.expr.is_Symbol else ""

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that its value comes from, through intermediates too."""
        return frozenset([self.name]).union(*(operand.names for operand in self.operands))

    @cached_property
    def reduced(self) -> frozenset[str]:
        """The axes of every reduction, read, scatter, scan and rank that its value comes from."""
        own = self.expr.axes if self.mixes_elements else ()
        return frozenset(own).union(*(operand.reduced for operand in self.operands))

    @property
    def mixes_elements(self) -> bool:
        return isinstance(self.expr, forms.Form) and not isinstance(self.expr, forms.Partner)

    @cached_property
    def kinds(self) -> frozenset[type]:
        """The classes of all the nodes that its value comes from."""
        return frozenset([type(self.expr)]).union(*(operand.kinds for operand in self.operands))

    @property
    def index(self) -> "Node | None":
        """The operand that says where a form reads or adds."""
        return self.operands[1] if isinstance(self.expr, forms.At | forms.Scatter | forms.ArgTop) else None

    @cached_property
    def is_from_integers(self) -> bool:
        """Whether only integers and constants go into it, as into sqrt(-1 - target)."""
        has_none = not self.operands and not self.name
        return (
            self.is_integer or has_none or {operand.is_from_integers for operand in self.operands} == {True}
        )

    @property
    def opened(self) -> "Node":
        """What stands behind names and parentheses."""
        is_alias = self.operands and (self.name or isinstance(self.expr, nodes.Group))
        return self.operands[0].opened if is_alias else self

    @property
    def is_log_sum_exp(self) -> bool:
        """Whether it is a maximum plus the logarithm of a sum, of values that the backward reads."""
        return self.opened.known and self._maximum_and_terms is not None

    @property
    def shift_of_exponentials(self) -> "Node | None":
        """The m of `m + log(Sum(exp(...)))`."""
        found = self._maximum_and_terms
        return found[0] if found and isinstance(found[1].expr, sympy.exp) else None

    @cached_property
    def _maximum_and_terms(self) -> "tuple[Node, Node] | None":
        total = self.opened
        terms = {type(term.opened.expr): term.opened for term in total.operands}
        if not (
            total.expr.is_Add and len(total.operands) == 2 and terms.keys() == {forms.MaxOver, sympy.log}
        ):
            return None
        inner = terms[sympy.log].operands[0].opened
        return (
            (terms[forms.MaxOver], inner.operands[0].opened)
            if isinstance(inner.expr, forms.SumOver)
            else None
        )

    @property
    def active_operands(self) -> list[tuple[int, "Node"]]:
        """Those to which it passes a gradient, with their positions."""
        return [(at, part) for at, part in _carried(self.expr, self.operands) if self.active and part.active]


def _carried(expr: Expr, operands: tuple[Node, ...]) -> list[tuple[int, Node]]:
    """The operands that its value is made of, and that do not merely choose, with their positions."""
    numbered = list(enumerate(operands))
    if isinstance(expr, nodes.Select):
        return numbered[1:]
    if isinstance(expr, forms.At | forms.Scatter):
        return numbered[:1]
    return [] if isinstance(expr, forms.ArgTop | fn.Saturate) else numbered


@lru_cache(maxsize=64)
def graph_of(variant: Variant) -> dict[Expr, Node]:
    """Every node comes after its operands."""
    definitions = {line.name: line.expr for line in variant.forward}
    integers = {
        *variant.loops,
        *(param.name for param in variant.params if not param.is_float),
        *(name for name, tensor in variant.tensors.items() if not tensor.is_float),
    }
    unread = {tensor.name for tensor in variant.inputs}.difference(variant.reads)
    graph: dict[Expr, Node] = {}

    def node_of(expr: Expr) -> Node:
        name = expr.name if expr.is_Symbol else ""
        if name and name not in definitions:
            return Node(expr, (), name in variant.wrt, name in integers, name not in unread)
        parts = [definitions[name]] if name else nodes.operands_of(expr)
        operands = tuple(visit(part) for part in parts if not isinstance(part, fn.TypeName))
        values = [value for _, value in _carried(expr, operands)]
        is_closed = isinstance(expr, _CLOSED_ON_INTEGERS) or (
            expr.is_Pow and expr.exp.is_Integer and expr.exp > 0
        )
        is_integer = (
            name in integers
            or isinstance(expr, nodes.Condition)
            or (expr.is_Integer and -(2**63) <= expr < 2**63)
            or (is_closed and all(value.is_integer for value in values))
        )
        active = not (is_integer or isinstance(expr, fn.StopGradient)) and any(
            value.active for value in values
        )
        known = name in variant.reads or all(operand.known for operand in operands)
        return Node(expr, operands, active, bool(is_integer), known)

    def visit(expr: Expr) -> Node:
        if expr not in graph:
            graph[expr] = node_of(expr)
        return graph[expr]

    for name in (*(tensor.name for tensor in variant.inputs), *definitions):
        visit(sympy.Symbol(name))
    return graph


def row_loops(variant: Variant) -> list[str]:
    """The loops that the first reductions leave, along which rows are apart."""
    first = (n.reduced for n in graph_of(variant).values() if not any(part.reduced for part in n.operands))
    reduced = frozenset[str]().union(*first)
    return [loop for loop in variant.loops if loop not in reduced]
