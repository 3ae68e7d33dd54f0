"""Arranges derived statements for a kernel: row sums get names, and a row's factors stand together."""

from collections.abc import Iterable

from sympy import Expr, Mul, Symbol

from opsmith.derive.graph import Graph
from opsmith.ir.algebra import map_operands, size_of, ungroup, with_operands
from opsmith.ir.expr import Axes, Group, Size
from opsmith.ir.forms import SumOver, is_reversed_scan
from opsmith.spec.model import Statement


def arranged(statements: Iterable[Statement], graph: Graph) -> list[Statement]:
    arranger = _Arranger(graph)
    for statement in statements:
        expr = arranger.of(statement.expr, statement.axes, is_whole=True)
        arranger.statements.append(Statement(statement.name, ungroup(expr), statement.axes))
    return arranger.statements


class _Arranger:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.statements: list[Statement] = []
        self._names: dict[Expr, Expr] = {}

    def of(self, expr: Expr, axes: Axes, is_whole: bool = False) -> Expr:
        """A sum that is the whole of a statement, but for a factor, stays where it is."""
        if self.graph.is_staged(expr) or is_reversed_scan(expr):
            return self._reduction(expr) if is_whole else self._named(expr)
        if not expr.is_Mul:
            return map_operands(expr, lambda operand: self.of(operand, axes))
        sums = [factor for factor in expr.args if isinstance(factor, SumOver)]
        if is_whole and len(sums) == 1 and self.graph.axes(sums[0]) == axes:
            return self._reduction(sums[0]) * self.of(expr / sums[0], axes)
        means = []
        for total in sums:
            if all(1 / Size(Symbol(axis)) in Mul.make_args(expr) for axis in total.axes):
                means.append(self._named(total, is_mean=True))
                expr = expr / total * size_of(total.axes)
        return self._by_level([*means, *(self.of(factor, axes) for factor in Mul.make_args(expr))])

    def _reduction(self, reduction: Expr) -> Expr:
        if is_reversed_scan(reduction):  # The flip stays with the scan, which can then run backwards.
            return with_operands(reduction, [self._reduction(reduction.body), reduction.index])
        return with_operands(reduction, [self.of(part, frozenset()) for part in reduction.operands])

    def _named(self, reduction: Expr, is_mean: bool = False) -> Expr:
        """The reduction, or the mean that it gives, by way of a name for whichever was met first."""
        divisor = size_of(reduction.axes if is_mean else ())
        if reduction not in self._names:
            expr = self._reduction(reduction)
            name = self.graph.declare_reduction(
                expr.body if is_reversed_scan(expr) else expr, "mean" * is_mean
            )
            self.statements.append(Statement(name.name, expr / divisor, self.graph.scope[name.name]))
            self._names[reduction] = name * divisor
        return self._names[reduction] / divisor

    def _by_level(self, factors: list[Expr]) -> Expr:
        """Brackets the factors that vary along the same few axes, which are then multiplied just once."""
        sign, rest = Mul(*factors).as_coeff_Mul()
        levels: dict[Axes, list[Expr]] = {}
        for factor in Mul.make_args(abs(sign) * rest):
            levels.setdefault(self.graph.axes(factor), []).append(factor)
        everything = frozenset().union(*levels)
        fewest = min((axes for axes in levels if axes and axes != everything), key=len, default=None)
        if fewest is not None:
            levels[fewest] += levels.pop(frozenset(), [])
        parts = [
            Group(Mul(*level)) if axes and axes != everything and len(level) > 1 else Mul(*level)
            for axes, level in levels.items()
        ]
        return Mul(-1 if sign < 0 else 1, *parts)
