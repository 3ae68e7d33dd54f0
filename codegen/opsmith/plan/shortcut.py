"""Finds sweeps that can be spared."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import sympy
from sympy import Expr

from opsmith.ir.expr import Group, Select
from opsmith.ir.forms import MAXIMUM, SUM
from opsmith.plan.model import Line, Number, Shortcut, Stage


def find_shortcut(stages: Sequence[Stage]) -> Shortcut | None:
    """A sweep that the one before it can stand in for: a variance's, or a softmax's sum."""
    for number, (first, second) in enumerate(pairwise(stages)):
        if (
            len(second.terms) > 1
            or second.terms[0].monoid is not SUM
            or second.terms[0].number is not Number.REAL
        ):
            continue
        lines = {line.name: line.expr for line in (*first.element_lines, *second.element_lines)}
        body = _opened(second.terms[0].body, lines)
        is_square = body.is_Pow and body.exp == 2
        if not is_square and not isinstance(body, sympy.exp):
            continue
        distance = _opened(body.args[0], lines)
        if not distance.is_Add or len(distance.args) != 2:
            continue
        known = {*(term.name for term in first.terms), *(line.name for line in first.row_lines)}
        for value, negated in (distance.args, distance.args[::-1]):
            if not (-negated).is_Symbol or (-negated).name not in known:
                continue
            for position, term in enumerate(first.terms):
                is_of_value = term.number is Number.REAL and _opened(term.body, lines) == _opened(
                    value, lines
                )
                if is_of_value and term.monoid is (SUM if is_square else MAXIMUM):
                    return Shortcut(
                        "squares" if is_square else "exponentials", number, position, (-negated).name
                    )
    return None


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


def _opened(expr: Expr, lines: Mapping[str, Expr]) -> Expr:
    """What stands behind names and parentheses."""
    while isinstance(expr, Group) or (expr.is_Symbol and expr.name in lines):
        expr = expr.args[0] if expr.args else lines[expr.name]
    return expr
