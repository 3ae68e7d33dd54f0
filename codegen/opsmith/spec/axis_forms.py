"""The functions whose arguments name axes: reductions, sizes, picks, partner reads and random draws."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import sympy
from sympy import Expr, S, Symbol

from opsmith.ir.expr import Equal, Select, Size, Uniform, axes_of
from opsmith.ir.forms import FORMS, At, MaxOver, Partner, Reduce, SumOver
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
        return sympy.Mul(*(Size(Symbol(loop)) for loop in self._loops(axes)))

    def at(self, body: ast.expr, axis: ast.expr, index: ast.expr) -> Expr:
        loops, position = frozenset(self._loops([axis])), self.value(index)
        if loops & axes_of(position, self.names.scope):
            cause = "this index varies along the axis that it picks from"
            raise self.line.error(index, cause, "a spec cannot shift or permute an axis")
        size = self._literal_size(self.line.text_of(axis))
        if position.is_Number and not (position.is_Integer and 0 <= position < size):
            raise self.line.error(index, f"{quoted(self.line.text_of(index))} is not an index of this axis")
        if len(loops) > 1:  # No one loop holds the index of a split axis.
            return SumOver.of(Select(Equal(self.value(axis), position), self.value(body), S.Zero), loops)
        return At(self.value(body), position, *map(Symbol, loops))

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
        params = [Symbol(param.name) for param in self.names.variant.params if param.type.startswith("int")]
        if not (expr in params or (expr.is_Integer and 0 <= expr < 2**63)):
            raise self.line.error(node, "a seed or an offset is an integer param or a whole number")
        return expr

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
    "At": Builtin(AxisForms.at, 3, 3, "value, axis, index"),
    "Partner": Builtin(AxisForms.partner, 2, 2, "value, axis"),
    "Uniform": Builtin(AxisForms.uniform, 2, None, "seed, offset, axis, ..."),
}
