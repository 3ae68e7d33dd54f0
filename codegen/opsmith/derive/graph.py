"""The forward as the derivation sees it: every reduction has a statement of its own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count

from sympy import Expr, Symbol

from opsmith.ir.algebra import map_operands, names_read, nodes_of, ungroup
from opsmith.ir.expr import Axes, AxisNode, Condition, Select, Size, axes_of, operands_of
from opsmith.ir.forms import At, Form, hoisted, reduces
from opsmith.ir.functions import Saturate, StopGradient
from opsmith.spec.model import Statement, Variant, gradient_name

NAMES_IN_A_HELPER_NAME = 3


class Graph:
    """The statements of a forward, and the axes of every name, those that the derivation makes up included.

    `active` holds the names that depend on an input in `wrt`, and `gradients` those that depend on an
    upstream gradient. `definitions` lacks the names that are cut to an integer, and so equal no expression.
    """

    def __init__(self, variant: Variant, forward: Sequence[Statement]) -> None:
        self.variant = variant
        self.scope = variant.scope | {line.name: line.axes for line in forward}
        self._named = frozenset(self.scope)
        self.statements: dict[str, Statement] = {}
        self.definitions: dict[str, Expr] = {}
        self.reductions: dict[Expr, Expr] = {}
        self.users: defaultdict[str, list[str]] = defaultdict(list)
        self.active = set(variant.wrt)
        self.gradients = {gradient_name(name) for name in variant.upstream}
        self._axes: dict[Expr, Axes] = {}
        self._statistic_axes: dict[str, Axes] = {}
        self._reserved = {axis.name for axis in variant.axes} | {mode for mode, _ in variant.choices}
        self._reserved |= {line.name for formula in variant.documented for line in formula.statements}
        self._suffixes: defaultdict[str, count[int]] = defaultdict(lambda: count(2))
        for statement in forward:
            self._add_line(statement)
        self.position = {name: index for index, name in enumerate(self.statements)}

    def axes(self, expr: Expr) -> Axes:
        if expr not in self._axes:
            is_plain = not (expr.is_Symbol or isinstance(expr, AxisNode))
            self._axes[expr] = (
                frozenset().union(*map(self.axes, expr.args)) if is_plain else axes_of(expr, self.scope)
            )
        return self._axes[expr]

    def definition(self, expr: Expr) -> Expr | None:
        return self.definitions.get(expr.name) if expr.is_Symbol else None

    def as_written(self, expr: Expr) -> Expr:
        """The expression with the reductions that the author gave no name back in their places."""
        if expr.is_Symbol and expr.name in self.statements and expr.name not in self._named:
            expr = self.statements[expr.name].expr
        return map_operands(expr, self.as_written)

    def is_condition(self, expr: Expr) -> bool:
        return isinstance(self.definition(expr) if expr.is_Symbol else expr, Condition)

    def is_active(self, expr: Expr) -> bool:
        return not isinstance(expr, Condition) and not self.active.isdisjoint(_names_differentiated(expr))

    def is_pick(self, read: At) -> bool:
        """Whether its index adds no axis, so that no element has two readers."""
        return self.axes(read.index) <= self.axes(read.body).difference(read.axes)

    def is_staged(self, expr: Expr) -> bool:
        """Whether it is a form that a kernel has to wait for. Any other read only moves a load."""
        return reduces(expr) and (not isinstance(expr, At) or self.is_pick(expr))

    def is_copy(self, expr: Expr) -> bool:
        """Whether it only hands on elements of inputs, and so has no slope that could be infinite."""
        expr = ungroup(expr)
        while (definition := self.definition(expr)) is not None:
            expr = ungroup(definition)
        if isinstance(expr, At | Select):
            return all(map(self.is_copy, expr.args[1:] if isinstance(expr, Select) else [expr.body]))
        return expr.is_Symbol or not self.is_active(expr)

    def carries_gradient(self, expr: Expr) -> bool:
        return not self.gradients.isdisjoint(names_read(expr))

    def statistic_axes(self, expr: Expr) -> Axes:
        """The axes that are reduced or counted on the way to a value, which may be NaN if one is empty."""
        own = (node.axes for node in nodes_of(expr) if reduces(node) or isinstance(node, Size))
        return frozenset().union(*own, *(self._statistic_axes.get(name, ()) for name in names_read(expr)))

    def declare(self, wanted: str, axes: Axes) -> Symbol:
        """A new name, as close to the wanted one as the names in use allow."""
        name = wanted
        while name in self.scope or name in self._reserved:
            name = f"{wanted}_{next(self._suffixes[wanted])}"
        self.scope[name] = axes
        return Symbol(name)

    def declare_reduction(self, reduction: Form, kind: str = "") -> Symbol:
        """A new name such as `sum_dy_weight`, made of what the body reads, gradients first."""
        axes = frozenset(reduction.axes)
        names = [name for name in dict.fromkeys(names_read(reduction.body)) if self.scope[name] & axes]
        names.sort(key=lambda name: name not in self.gradients)
        words = [name.strip("_") for name in names[:NAMES_IN_A_HELPER_NAME]]
        return self.declare("_".join([kind or reduction.stem, *words])[:40].rstrip("_"), self.axes(reduction))

    def _add_line(self, line: Statement) -> None:
        def name(reduction: Form, is_whole: bool) -> Expr:
            # A line names its reduction only if it neither broadcasts it nor cuts it to an integer.
            if is_whole and line.axes == self.axes(reduction) and line.is_float:
                self._add(replace(line, expr=reduction))
                return Symbol(line.name)
            symbol = self.declare_reduction(reduction)
            self._add(Statement(symbol.name, reduction, self.axes(reduction), location=line.location))
            return symbol

        # A shift takes no gradient, so it must not stand in for the same maximum elsewhere.
        expr = hoisted(line.expr, {} if line.is_shift else self.reductions, name, self.is_staged)
        if line.name not in self.statements:
            self._add(replace(line, expr=expr))

    def _add(self, statement: Statement) -> None:
        self.statements[statement.name] = statement
        if statement.is_float or self.is_condition(statement.expr):
            self.definitions[statement.name] = statement.expr
        self._statistic_axes[statement.name] = self.statistic_axes(statement.expr)
        for name in dict.fromkeys(names_read(statement.expr)):
            self.users[name].append(statement.name)
        if self.is_active(statement.expr) and statement.is_float and not statement.is_shift:
            self.active.add(statement.name)


@lru_cache(maxsize=1 << 14)
def _names_differentiated(expr: Expr) -> frozenset[str]:
    if expr.is_Symbol:
        return frozenset([expr.name])
    if isinstance(expr, StopGradient | Saturate):
        return frozenset()
    operands = expr.differentiable if isinstance(expr, Form) else operands_of(expr)
    return frozenset().union(*map(_names_differentiated, operands))
