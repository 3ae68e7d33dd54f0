"""Results that are written over inputs, and what that leaves for the backward."""

from sympy import Add, Expr

from opsmith.errors import SpecError
from opsmith.ir.expr import Group, names_in, operands_of
from opsmith.ir.forms import SumOver
from opsmith.spec.model import Variant
from opsmith.spec.wording import quoted


def check_updates(variant: Variant) -> None:
    clipped = {axis.name for axis in variant.axes if axis.clip}
    for result in variant.results:
        if result.updates is None:
            continue
        state, last = variant.tensors[result.updates], variant.overwritten[result.updates]
        cause = ""
        if last != result.name:
            cause = f"{quoted(last)} does so too"
        elif state.broadcast:
            cause = "that may be broadcast"
        elif state.joins != result.joins:
            cause = "both must then join the same axis"
        elif state.axes != result.axes:
            cause = f"it must then have the same axes, [{', '.join(state.axes)}]"
        elif state.dtype != result.dtype:
            cause = f"it must then have the same type, {state.dtype or 'that of the call'}"
        elif not clipped.isdisjoint(state.axes):
            cause = "a result is 0 outside the window of a clipped axis"
        if cause:
            raise SpecError(
                f"{quoted(result.name)} cannot update {quoted(state.name)}: {cause}", result.location
            )


def gradients_need_old_state(variant: Variant) -> bool:
    """Whether a slope of the outputs may depend on a value that the forward overwrites and does not save."""
    lost, varying = set(variant.overwritten), set(variant.wrt)
    with_lost_slope: set[str] = set()

    def has_lost_slope(expr: Expr) -> bool:
        if expr.is_Symbol:
            return expr.name in with_lost_slope
        if isinstance(expr, Add | Group | SumOver):
            return any(map(has_lost_slope, operands_of(expr)))
        names = names_in(expr)
        return bool(names & varying and names & (lost | with_lost_slope))

    for statement in variant.forward:
        names = names_in(statement.expr)
        if has_lost_slope(statement.expr):
            with_lost_slope.add(statement.name)
        if names & varying:
            varying.add(statement.name)
        if names & lost and statement.name not in variant.reads:
            lost.add(statement.name)
    return not with_lost_slope.isdisjoint(variant.upstream)
