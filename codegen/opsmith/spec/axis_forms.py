"""The functions whose arguments name axes: reductions, sizes, reads, scans, ranks and random draws."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from sympy import Expr, S, Symbol

from opsmith.ir.algebra import size_of
from opsmith.ir.expr import Both, Equal, Less, LessEqual, Select, Uniform, axes_of
from opsmith.ir.forms import FORMS, ArgTop, At, CumSum, MaxOver, Partner, Recurrence, Reduce, Scatter, SumOver
from opsmith.ir.functions import Floor
from opsmith.spec.lines import Line
from opsmith.spec.namespace import Namespace
from opsmith.spec.scalars import Builtin, negate
from opsmith.spec.wording import quoted, suggestion


@dataclass(frozen=True)
class AxisForms:
    """Each public method takes the arguments of a call. `value` translates one that is not an axis."""

    line: Line
    names: Namespace
    value: Callable[[ast.expr], Expr]

    def reduce(self, body: ast.expr, *axes: ast.expr, form: type[Reduce]) -> Expr:
        return form.of(self.value(body), frozenset(self._loops(axes)))

    def mean(self, body: ast.expr, *axes: ast.expr) -> Expr:
        return self.reduce(body, *axes, form=SumOver) / self.size(*axes)

    def least(self, body: ast.expr, *axes: ast.expr) -> Expr:
        return -MaxOver.of(negate(self.value(body)), frozenset(self._loops(axes)))

    def size(self, *axes: ast.expr) -> Expr:
        return size_of(self._loops(axes))

    def at(self, body: ast.expr, axis: ast.expr, index: ast.expr, outside: ast.expr | None = None) -> Expr:
        loops, position = self._loops([axis]), self.value(index)
        size = self._literal_size(self.line.text_of(axis))
        may_miss = outside is not None and position.is_Integer
        if position.is_Number and not may_miss and not (position.is_Integer and 0 <= position < size):
            hint = "indices count from 0; the last is `Size(axis) - 1`"
            cause = f"{quoted(self.line.text_of(index))} is not an index of this axis"
            raise self.line.error(index, cause, hint)
        read = At(self.value(body), position, *map(Symbol, loops))
        if outside is None or (otherwise := self.value(outside)) == 0:
            return read
        is_there = Both(LessEqual(S.Zero, position), Less(position, size_of(loops)))
        if not self.names.is_integer(position):
            is_there = Both(is_there, Equal(Floor(position), position))
        return Select(is_there, read, otherwise)

    def scatter(self, body: ast.expr, axis: ast.expr, target: ast.expr, index: ast.expr) -> Expr:
        sources, targets = self._loops([axis]), self._loops([target])
        value, position = self.value(body), self.value(index)
        for node, expr in ((body, value), (index, position)):
            if shared := axes_of(expr, self.names.scope).intersection(targets).difference(sources):
                cause = f"this varies along {quoted(min(shared))}, which is the axis that is scattered to"
                raise self.line.error(node, cause, "write `Scatter(value, axis, target, index)`")
        return Scatter.of(value, position, sources, targets)

    def cumsum(self, body: ast.expr, axis: ast.expr) -> Expr:
        return CumSum(self.value(body), *self._ordered(axis))

    def recurrence(self, factor: ast.expr, body: ast.expr, axis: ast.expr) -> Expr:
        return Recurrence(self.value(body), self.value(factor), *self._ordered(axis))

    def argtop(self, body: ast.expr, axis: ast.expr, rank: ast.expr) -> Expr:
        place = self.value(rank)
        if not self.names.is_integer(place) or place.is_negative:
            cause = f"{quoted(self.line.text_of(rank))} is not a rank"
            raise self.line.error(rank, cause, "a rank is an integer expression, and the largest has rank 0")
        return ArgTop(self.value(body), place, *self._ordered(axis))

    def argmax(self, body: ast.expr, *axes: ast.expr) -> Expr:
        return ArgTop(self.value(body), S.Zero, *map(Symbol, self._loops(axes)))

    def argmin(self, body: ast.expr, *axes: ast.expr) -> Expr:
        return ArgTop(negate(self.value(body)), S.Zero, *map(Symbol, self._loops(axes)))

    def partner(self, body: ast.expr, axis: ast.expr) -> Expr:
        loop, *others = self._loops([axis])
        if others or loop not in self.names.variant.pair_loops:
            hint = "split an axis, as in `split: [pair, side = 2]`"
            raise self.line.error(axis, "`Partner` reads along a part whose size is the literal 2", hint)
        return Partner(self.value(body), Symbol(loop))

    def uniform(self, seed: ast.expr, offset: ast.expr, *axes: ast.expr) -> Expr:
        return Uniform(self._integer(seed), self._integer(offset), *map(Symbol, self._loops(axes)))

    def _literal_size(self, loop: str) -> Expr:
        for split in (axis.split for axis in self.names.variant.axes):
            if split and split.sized == loop and split.size.param is None:
                return S(split.size.offset)
        return S.Infinity

    def _integer(self, node: ast.expr) -> Expr:
        expr = self.value(node)
        is_one_value = self.names.is_integer(expr) and not axes_of(expr, self.names.scope)
        if not is_one_value or self.names.is_condition(expr) or (expr.is_Integer and not 0 <= expr < 2**63):
            cause = (
                "a seed or an offset is an integer param, an integer tensor with no axes or a whole number"
            )
            raise self.line.error(node, cause)
        return expr

    def _ordered(self, axis: ast.expr) -> list[Symbol]:
        """Kernels count along several axes in the order of their declarations."""
        loops = self._loops([axis])
        if loops != (declared := sorted(loops, key=self.names.variant.loops.index)):
            cause = "a scan or a rank takes several axes in the order in which they are declared"
            raise self.line.error(axis, cause, f"write `({', '.join(declared)})`, or reorder `axes`")
        return [*map(Symbol, loops)]

    def _loops(self, arguments: Iterable[ast.expr]) -> list[str]:
        """The loops that the arguments name, alone or in a tuple."""
        known = self.names.loops
        loops: list[str] = []
        for node in (item for argument in arguments for item in getattr(argument, "elts", ()) or [argument]):
            name = self.line.text_of(node)
            if name not in known:
                raise self.line.error(node, f"{quoted(name)} is not an axis", suggestion(name, known))
            if not set(known[name]).isdisjoint(loops):
                raise self.line.error(node, f"the axis {quoted(name)} is listed twice")
            loops += known[name]
        return loops


AXIS_FORMS = {
    **{
        form.spelling: Builtin(partial(AxisForms.reduce, form=form), 2, None, "value, axis, ...")
        for form in FORMS
        if issubclass(form, Reduce)
    },
    "Mean": Builtin(AxisForms.mean, 2, None, "value, axis, ..."),
    "MinOver": Builtin(AxisForms.least, 2, None, "value, axis, ..."),
    "Size": Builtin(AxisForms.size, 1, None, "axis, ..."),
    "At": Builtin(AxisForms.at, 3, 4, "value, axis, index, outside"),
    "Scatter": Builtin(AxisForms.scatter, 4, 4, "value, axis, target, index"),
    "CumSum": Builtin(AxisForms.cumsum, 2, 2, "value, axis"),
    "Recurrence": Builtin(AxisForms.recurrence, 3, 3, "factor, value, axis"),
    "ArgTop": Builtin(AxisForms.argtop, 3, 3, "value, axis, rank"),
    "ArgMax": Builtin(AxisForms.argmax, 2, None, "value, axis, ..."),
    "ArgMin": Builtin(AxisForms.argmin, 2, None, "value, axis, ..."),
    "Partner": Builtin(AxisForms.partner, 2, 2, "value, axis"),
    "Uniform": Builtin(AxisForms.uniform, 2, None, "seed, offset, axis, ..."),
}
