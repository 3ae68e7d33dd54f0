"""Takes integers into floating point early, where their value is only ever used rounded.

An exact sum costs a pass its fast schedules, which the count of a masked mean must not; and a high power
would overflow 64 bits long before it overflows a float.
"""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum

from sympy import Expr

from opsmith.ir import expr as nodes
from opsmith.ir.forms import SUM, Monoid
from opsmith.ir.functions import FloorDivide, Remainder, Saturate
from opsmith.plan.model import Number
from opsmith.plan.numbers import FLOAT_INTEGERS, AsReal, is_whole
from opsmith.plan.tables import Load, SegmentSum, TableRead, Within


class _Use(IntEnum):
    DIVISOR = 0
    ROUNDED = 1
    SUMMAND = 2  # its leading digits may cancel against another integer's
    INTEGER = 3  # it is stored as an integer, or compared with one or divided by one


class Relaxer:
    """Is shown each node after all that read it. `flags` names the values that are 0 or 1."""

    def __init__(self, numbers: Mapping[str, Number], flags: set[str]) -> None:
        self._numbers, self._flags = numbers, flags
        self._uses: defaultdict[str, set[_Use]] = defaultdict(set)

    def line(self, name: str, expr: Expr) -> Expr:
        return self._relaxed(expr, self._use_of(name))

    def exact(self, expr: Expr) -> Expr:
        return self._relaxed(expr, _Use.INTEGER)

    def array(self, name: str, expr: Expr) -> Expr:
        """A value that travels through the workspace, where a float has no room for 64 bits."""
        use = self._use_of(name)
        expr = self._relaxed(expr, use)
        may_round = use <= _Use.ROUNDED and not isinstance(expr, Saturate)
        return AsReal(expr) if may_round and is_whole(expr, numbers=self._numbers) else expr

    def term(self, name: str, body: Expr, monoid: Monoid) -> Expr:
        use = self._use_of(name)
        cannot_cancel = monoid is not SUM or is_flag(body, self._flags)
        may_round = use <= (_Use.ROUNDED if cannot_cancel else _Use.DIVISOR)
        body = self._relaxed(body, use)
        return AsReal(body) if may_round and is_whole(body, numbers=self._numbers) else body

    def _use_of(self, name: str) -> _Use:
        return max(self._uses[name], default=_Use.ROUNDED)

    def _relaxed(self, expr: Expr, use: _Use) -> Expr:
        if expr.is_Symbol:
            self._uses[expr.name].add(use)
        inner = self._use_of_operands(expr, use)
        # A table's elements are used as its read is; the other operands are indices.
        uses = [
            use if i == 0 and isinstance(expr, Load | SegmentSum) else inner for i in range(len(expr.args))
        ]
        operands = [self._relaxed(operand, own) for operand, own in zip(expr.args, uses, strict=True)]
        if expr.is_Pow and use < _Use.SUMMAND and is_whole(expr, numbers=self._numbers) and expr.exp > 2:
            operands[0] = AsReal(operands[0])
        return expr if tuple(operands) == expr.args else expr.func(*operands)

    def _use_of_operands(self, expr: Expr, use: _Use) -> _Use:
        is_division = isinstance(expr, FloorDivide | Remainder) and is_whole(expr, numbers=self._numbers)
        if is_division or isinstance(expr, Saturate | nodes.Draw | TableRead | Within):
            return _Use.INTEGER
        if expr.is_Pow and expr.exp.is_negative:
            return _Use.DIVISOR
        large = [part for part in expr.args if not (part.is_Number and abs(part) < FLOAT_INTEGERS)]
        may_cancel = len(large) > 1 and is_whole(*expr.args, numbers=self._numbers)
        if isinstance(expr, nodes.Less | nodes.LessEqual | nodes.Equal):
            return _Use.INTEGER if may_cancel else _Use.ROUNDED
        if expr.is_Add and may_cancel and use is not _Use.DIVISOR:
            return max(use, _Use.SUMMAND)
        return use if is_whole(expr, numbers=self._numbers) else min(use, _Use.ROUNDED)


def is_flag(expr: Expr, flags: set[str]) -> bool:
    if isinstance(expr, nodes.Select) or expr.is_Mul:
        return all(is_flag(part, flags) for part in expr.args[0 if expr.is_Mul else 1 :])
    return isinstance(expr, nodes.Condition) or expr in (0, 1) or (expr.is_Symbol and expr.name in flags)
