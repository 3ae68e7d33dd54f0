"""Finds sweeps that can be spared."""

from collections.abc import Sequence
from itertools import pairwise

import sympy
from sympy import Expr

from opsmith.ir.algebra import reachable
from opsmith.ir.expr import Group, Select, names_in
from opsmith.ir.forms import MAXIMUM, SUM, Monoid
from opsmith.plan.model import Line, Number, Shortcut, Stage


def find_shortcut(stages: Sequence[Stage]) -> Shortcut | None:
    """A sweep that the one before it can stand in for: a variance's or a softmax's, or their gradients'."""
    found = (_Pair(first, second).shortcut(number) for number, (first, second) in enumerate(pairwise(stages)))
    return next(filter(None, found), None)


class _Pair:
    def __init__(self, first: Stage, second: Stage) -> None:
        self._first, self._second = first, second
        self._lines = {line.name: line.expr for line in (*first.element_lines, *second.element_lines)}
        self._known = {*(term.name for term in first.terms), *(line.name for line in first.row_lines)}
        self._waiting = set(self._known)
        for line in second.element_lines:
            if self._waits(line.expr):
                self._waiting.add(line.name)

    def shortcut(self, number: int) -> Shortcut | None:
        terms = self._second.terms
        if any(term.monoid is not SUM or term.number is not Number.REAL for term in terms):
            return None
        weights, functions = zip(*(self._split(term.body) for term in terms), strict=True)
        squares = [i for i, function in enumerate(functions) if function.is_Pow and function.exp == 2]
        if len(squares) == 1 and weights[squares[0]] == 1:
            squared = squares[0]
            distances = {function.base if i == squared else function for i, function in enumerate(functions)}
        elif all(isinstance(function, sympy.exp) for function in functions):
            squared, distances = None, {function.args[0] for function in functions}
        else:
            return None
        distance, *others = set(map(self._opened, distances))
        if others or not (found := self._term_and_centre(distance, MAXIMUM if squared is None else SUM)):
            return None
        reads = {name: names_in(expr) for name, expr in self._lines.items()}
        wanted = reachable((name for weight in weights for name in names_in(weight)), reads)
        lines = tuple(line for line in self._second.element_lines if line.name in wanted)
        return Shortcut(number, *found, weights, lines, squared)

    def _split(self, expr: Expr) -> tuple[Expr, Expr]:
        """A product's factors that do not wait for the first stage, and those that do."""
        if not self._waits(expr):
            return expr, sympy.S.One
        opened = self._opened(expr)
        if not opened.is_Mul:
            return sympy.S.One, opened
        weights, functions = zip(*map(self._split, opened.args), strict=True)
        return sympy.Mul(*weights), sympy.Mul(*functions)

    def _term_and_centre(self, distance: Expr, monoid: Monoid) -> tuple[int, Expr] | None:
        offset = sympy.Add(*filter(self._waits, sympy.Add.make_args(distance)))
        if not names_in(offset) <= self._known:
            return None
        value = self._opened(distance - offset)
        for position, term in enumerate(self._first.terms):
            if term.monoid is monoid and term.number is Number.REAL and self._opened(term.body) == value:
                return position, -offset
        return None

    def _waits(self, expr: Expr) -> bool:
        return not self._waiting.isdisjoint(names_in(expr))

    def _opened(self, expr: Expr) -> Expr:
        """What stands behind names and parentheses."""
        while isinstance(expr, Group) or (expr.is_Symbol and expr.name in self._lines):
            expr = expr.args[0] if expr.args else self._lines[expr.name]
        return expr


def first_sweep_condition(first: Stage, start_lines: Sequence[Line]) -> str | None:
    """The truth value of the row without which every term of the sweep is a sum of zeros."""
    conditions = {
        term.body.args[0] if isinstance(term.body, Select) and term.body.args[2] == 0 else None
        for term in first.terms
    }
    if any(term.monoid is not SUM for term in first.terms):
        return None
    truths = (line.name for line in start_lines if line.number is Number.TRUTH)
    return next((name for name in truths if conditions == {sympy.Symbol(name)}), None)
