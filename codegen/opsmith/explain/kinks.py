"""The gradient where a line of the forward changes branch, and on either side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sympy import Expr, S

from opsmith.derive import Derivation
from opsmith.derive.graph import Graph
from opsmith.derive.signs import signs_of
from opsmith.ir.algebra import flat_sum, map_operands, nodes_of, ungroup
from opsmith.ir.expr import Less, LessEqual
from opsmith.ir.folding import HOLDS_AT, folded
from opsmith.ir.functions import KINKED
from opsmith.spec.model import Statement

# By the sign of `left - right`.
SIDES = {-1: "just below", 0: "at the kink", 1: "just above"}


@dataclass(frozen=True)
class Kink:
    """Where `left = right`: the line's value, and for each of `SIDES` what it adds to other adjoints."""

    left: Expr
    right: Expr
    value: Statement
    updates: tuple[tuple[Statement, ...], ...]


def kinks_of(derivation: Derivation) -> Iterator[Kink]:
    graph = Graph(derivation.variant, derivation.forward)
    for step in reversed(derivation.steps):
        for left, right in dict.fromkeys(_boundaries(step.line.expr, graph)):
            places = {side: _Side(left, right, side, graph) for side in SIDES}
            updates = tuple(
                tuple(update for update in map(place.line, step.updates) if update.expr != 0)
                for place in places.values()
            )
            yield Kink(left, right, places[0].line(step.line), updates)


def _boundaries(expr: Expr, graph: Graph) -> Iterator[tuple[Expr, Expr]]:
    """The pairs whose order picks a branch, with the one that takes a gradient first."""
    for part in nodes_of(expr):
        if part.is_Symbol and graph.is_condition(part):
            part = graph.definitions.get(part.name, part)
        if part.func in (Less, LessEqual, *KINKED):
            left, right = sorted((*part.args, S.Zero)[:2], key=lambda side: not graph.is_active(side))
            if graph.is_active(left):
                yield ungroup(left), ungroup(right)


@dataclass(frozen=True)
class _Side:
    left: Expr
    right: Expr
    side: int
    graph: Graph

    def line(self, statement: Statement) -> Statement:
        return replace(statement, expr=ungroup(self._value(statement.expr)))

    def _value(self, expr: Expr) -> Expr:
        if expr.is_Symbol and self.graph.is_condition(expr):
            expr = self.graph.definition(expr)
        if type(expr) in HOLDS_AT:
            signs = self._signs(expr.args[1], expr.args[0])
            if signs <= HOLDS_AT[type(expr)] or not signs & HOLDS_AT[type(expr)]:
                return S(int(signs <= HOLDS_AT[type(expr)]))
        if self.side == 0 and expr == self.left:
            return self.right
        return folded(map_operands(expr, self._value))

    def _signs(self, minuend: Expr, subtrahend: Expr) -> frozenset[int]:
        gap, margin = flat_sum(minuend, -subtrahend), flat_sum(self.left, -self.right)
        if gap in (margin, -margin):
            return frozenset([self.side if gap == margin else -self.side])
        signs = signs_of(gap.xreplace({self.left: self.right}), self.graph)
        # Another boundary in the same place need not be met just beside it.
        return signs if self.side == 0 or 0 not in signs else frozenset(SIDES)
