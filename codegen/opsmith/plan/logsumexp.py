"""Gives a backward the digits that a stored log-sum-exp has rounded away.

Stored as a float, L = m + log(Sum(exp(e - m))) is off by up to half a unit in its last place, and exp(e - L)
is off by that share. The same formula with L for m gives what was lost: log(Sum(exp(e - L))). Only a row
with a large L takes that sum, and only what rounding can explain is made good, so L is still used as given.
"""

from collections.abc import Sequence
from dataclasses import replace
from types import UnionType

from sympy import Add, Expr, Mul, S, Symbol, log

from opsmith.ir import expr as nodes
from opsmith.ir import forms
from opsmith.ir import functions as fn
from opsmith.ir.algebra import map_operands, ungroup
from opsmith.plan.numbers import Epsilon
from opsmith.signature import unused_name
from opsmith.spec.model import Statement, Variant

# Below this, float32 loses less than 4e-6 of exp(e - L).
_LARGE = 128


def with_lost_digits(forward: Variant, backward: Variant) -> Variant:
    for line in forward.forward:
        if line.name in forward.reads and line.is_float:
            backward = replace(backward, forward=tuple(_Repair(forward, backward.forward, line).repaired()))
    return backward


class _Repair:
    def __init__(self, variant: Variant, backward: Sequence[Statement], line: Statement) -> None:
        self._variant, self._backward, self._line = variant, backward, line
        self._definitions = {statement.name: statement for statement in variant.forward}
        self._scope = variant.scope | {statement.name: statement.axes for statement in backward}
        self._stored = Symbol(line.name)
        self._added: list[Statement] = []
        self._copies: dict[Expr, Expr] = {}

    def repaired(self) -> Sequence[Statement]:
        variant, stored, terms = self._variant, self._stored, self._terms(self._line.expr)
        shift = next((term for term in terms if self._holds(term, forms.MaxOver, log)), None)
        rest = [term for term in terms if term != shift]
        if shift is None or not any(self._holds(term, log | fn.Log1p, forms.Reduce) for term in rest):
            return self._backward
        maximum = next(part for part in Mul.make_args(shift) if self._holds(part, forms.MaxOver, log))
        self._copies[maximum] = stored * maximum / shift
        self._is_large = self._add("is_large", nodes.Less(S(_LARGE), fn.Magnitude(stored)))
        excess = self._add("excess", self._copied(Add(*rest)))
        is_rounding = nodes.LessEqual(fn.Magnitude(excess), Epsilon(stored))
        lost = self._add("lost", nodes.Select(nodes.Both(self._is_large, is_rounding), excess, S.Zero))
        read = frozenset().union(*(nodes.names_in(line.expr) for line in self._added))
        if any(tensor.name in read.difference(variant.reads) for tensor in variant.inputs):
            return self._backward
        return [*self._added, *(replace(line, expr=self._less(line.expr, lost)) for line in self._backward)]

    def _terms(self, expr: Expr) -> list[Expr]:
        """The terms of a sum, seen through parentheses, names of sums, and a factor such as a temperature."""
        opened = self._opened(expr)
        if opened.is_Add:
            return [term for part in opened.args for term in self._terms(part)]
        sums = [part for part in Mul.make_args(opened) if self._opened(part).is_Add]
        return [opened / sums[0] * term for term in self._terms(sums[0])] if len(sums) == 1 else [expr]

    def _opened(self, expr: Expr) -> Expr:
        expr = ungroup(expr)
        is_defined = expr.is_Symbol and expr.name in self._definitions
        return self._opened(self._definitions[expr.name].expr) if is_defined else expr

    def _holds(self, expr: Expr, wanted: type | UnionType, barrier: type) -> bool:
        """Whether a node of the wanted kind is reached through names, and not through a `barrier`."""
        pending, seen = [expr], set()
        while pending:
            if isinstance(part := self._opened(pending.pop()), wanted):
                return True
            if part not in seen and not isinstance(part, barrier):
                seen.add(part)
                pending += nodes.operands_of(part)
        return False

    def _copied(self, expr: Expr) -> Expr:
        """A part of the forward with the stored value for the shift, and its sums only in large rows."""
        if expr in self._copies:
            return self._copies[expr]
        if expr.is_Symbol and expr.name in self._definitions:
            original = self._definitions[expr.name]
            copy = self._add(expr.name, self._copied(original.expr), original.dtype)
        else:
            copy = map_operands(expr, self._copied)
        if isinstance(copy, forms.SumOver) and copy != expr:
            copy = copy.of(nodes.Select(self._is_large, copy.body, S.Zero), frozenset(copy.axes))
        return self._copies.setdefault(expr, copy)

    def _add(self, stem: str, expr: Expr, dtype: str | None = None) -> Symbol:
        name = unused_name(f"{self._line.name}_{stem}", self._scope)
        self._scope[name] = nodes.axes_of(expr, self._scope)
        self._added.append(Statement(name, expr, self._scope[name], dtype=dtype))
        return Symbol(name)

    def _less(self, expr: Expr, lost: Symbol) -> Expr:
        """Turns each e + k L into (e + k L) + k lost."""
        expr = map_operands(expr, lambda operand: self._less(operand, lost))
        factor = expr.coeff(self._stored) if expr.is_Add else 0
        return nodes.Group(expr) + factor * lost if factor != 0 else expr
