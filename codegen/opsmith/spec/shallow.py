"""Cuts a deep line of the forward into named parts.

A gradient repeats each level of an expression once for every level above it, but repeats only the name of a
statement. With no deep lines, the later stages stay linear in the size of the spec.
"""

from dataclasses import replace

from sympy import Expr, Symbol

from opsmith.ir.expr import Group, axes_of
from opsmith.ir.printing import to_text
from opsmith.spec.model import Statement
from opsmith.spec.namespace import Namespace

DEEPEST_WHOLE_LINE = 12
PART_DEPTH = 4


def in_parts(statement: Statement, names: Namespace) -> list[Statement]:
    """The statement, after any parts that it then reads."""
    if names.measurer.measure(statement.expr).depth <= DEEPEST_WHOLE_LINE:
        return [statement]
    parts: dict[Expr, Statement] = {}

    def named(expr: Expr) -> Expr:
        if expr not in parts:
            name = names.fresh(statement.name)
            text = f"{name} = {to_text(expr)}"
            parts[expr] = Statement(name, expr, axes_of(expr, names.scope), text, statement.location)
            names.scope[name] = parts[expr].axes
        return Symbol(parts[expr].name)

    def cut(expr: Expr) -> Expr:
        operands = [cut(operand) if operand.args else operand for operand in expr.args]
        if isinstance(expr, Group):
            return Group(*operands) if operands[0].args or operands[0].is_Number else operands[0]
        whole = expr.func(*operands)
        is_deep = names.measurer.measure(whole).depth >= PART_DEPTH
        return named(whole) if is_deep and expr is not statement.expr else whole

    rest = cut(statement.expr)
    return [*parts.values(), replace(statement, expr=rest, text=f"{statement.name} = {to_text(rest)}")]
