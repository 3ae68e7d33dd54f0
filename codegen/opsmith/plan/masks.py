"""Turns a read into a masked sum where a kernel passes over the elements anyway."""

from dataclasses import replace

from sympy import Expr, S

from opsmith.ir.algebra import rebuilt
from opsmith.ir.expr import Equal, Select, axes_of, flat_index
from opsmith.ir.forms import At, Reduce, SumOver
from opsmith.spec.model import Variant


def with_masks(program: Variant, at_any_cost: bool = False) -> Variant:
    """A row that is swept has the label's logit on chip, and may be overwritten as it goes."""
    scope = program.scope
    swept = [frozenset(tensor.loops) for tensor in program.results] + [
        axes_of(reduction.body, scope).union(reduction.axes)
        for line in program.forward
        for reduction in line.expr.atoms(Reduce)
    ]

    def is_free(read: At) -> bool:
        body = axes_of(read.body, scope)
        is_pick = axes_of(read.index, scope).union(read.axes) <= body
        return set(read.axes) <= set(program.pair_loops) or (is_pick and any(body <= axes for axes in swept))

    def masked(expr: Expr) -> Expr:
        expr = rebuilt(expr, masked)
        can_mask = isinstance(expr, At) and axes_of(expr.index, scope).isdisjoint(expr.axes)
        if not can_mask or not (at_any_cost or is_free(expr)):
            return expr
        chosen = Select(Equal(flat_index(expr.axes), expr.index), expr.body, S.Zero)
        return SumOver.of(chosen, frozenset(expr.axes))

    return replace(program, forward=tuple(replace(line, expr=masked(line.expr)) for line in program.forward))
