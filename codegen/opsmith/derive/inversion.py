"""The adjoint of a read whose index is a formula: another read, at the index that solves it.

`y[o, k] = x[o * stride + k]` gives `dx[t] = Sum(dy[(t - k) // stride, k], k)` where the stride divides
`t - k`. The long axis is solved for, and the windows are left to a sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sympy import Add, Expr, Mul, S, Symbol

from opsmith.derive.axis_rules import pair_guard, read_at, summed
from opsmith.derive.graph import Graph
from opsmith.derive.indices import (
    axes_of_data,
    cases_of,
    expanded,
    in_params,
    is_integer,
    longest,
    may_be_zero,
    remainders_of,
)
from opsmith.derive.terms import Guard, Term, restricted, shared_guards
from opsmith.ir.algebra import is_negative, size_of
from opsmith.ir.expr import Axes, Equal, Less, flat_index, group
from opsmith.ir.forms import At
from opsmith.ir.functions import FloorDivide, Remainder

MOST_CASES = 16


class _UnsolvedError(Exception):
    pass


@dataclass(frozen=True)
class _Equation:
    """`index = target` where `guards` are met, for the readers whose gradients are `terms`.

    The index is in the readers' indices, and the target and the guards in those of the element that is read.
    Both may have windows, which are the same for the two.
    """

    terms: list[Term]
    index: Expr
    target: Expr
    guards: tuple[Guard, ...] = ()
    windows: Axes = frozenset()


def inverted(read: At, terms: list[Term], graph: Graph) -> tuple[list[Term], Axes] | None:
    """The body's adjoint, and the windows along which that has yet to be summed. None if it is no read."""
    if not is_integer(read.index, graph):
        return None
    try:
        cases = _Solver(read, graph).solved(_Equation(terms, read.index, flat_index(read.axes)))
    except _UnsolvedError:
        return None
    if len(cases) == 1:
        return cases[0]
    return [term for own, windows in cases for term in summed(own, windows, graph)], frozenset()


class _Solver:
    def __init__(self, read: At, graph: Graph) -> None:
        self.graph = graph
        self.read = read
        self.own = frozenset(read.axes)
        # The axes that tell apart the readers of one element.
        self.free = graph.axes(read) - (graph.axes(read.body) - self.own)
        self.cases_left = MOST_CASES

    def solved(self, equation: _Equation) -> list[tuple[list[Term], Axes]]:
        graph = self.graph
        if not equation.terms:
            return []
        index = expanded(equation.index, graph)
        equation = replace(equation, index=index)
        moving = graph.axes(index) & self.free
        if not moving:
            terms = summed(equation.terms, self.free - equation.windows, graph)
            return [self._case(equation, terms, pair_guard(Equal(equation.target, index), True, graph))]
        axis = longest(moving | equation.windows, self.own, graph)
        parts = [self._apart(term) for term in Add.make_args(index) if axis in graph.axes(term)]
        unknowns = list(dict.fromkeys(unknown for _, unknown in parts))
        if axis in equation.windows or axis in axes_of_data(index, graph):
            raise _UnsolvedError
        coefficient = Add(*(own for own, _ in parts))
        if unknowns == [Symbol(axis)]:
            return self._for_axes(equation, axis, coefficient)
        if len(unknowns) == 1 and self._can_undo(unknowns[0], axis):
            return self._for_division(equation, unknowns[0], coefficient, axis)
        return self._by_cases(equation, [factor for own in unknowns for factor in Mul.make_args(own)])

    def _apart(self, term: Expr) -> tuple[Expr, Expr]:
        """A term as its coefficient, and the factors that differ among the readers."""
        unknown = [factor for factor in Mul.make_args(term) if self.graph.axes(factor) & self.free]
        return Mul(*(factor for factor in Mul.make_args(term) if factor not in unknown)), Mul(*unknown)

    def _coefficient(self, index: Expr, axis: str) -> Expr | None:
        """That of an axis in which the index is linear."""
        parts = [self._apart(term) for term in Add.make_args(index) if axis in self.graph.axes(term)]
        is_linear = parts and all(unknown == Symbol(axis) for _, unknown in parts)
        return Add(*(own for own, _ in parts)) if is_linear else None

    def _for_axes(self, equation: _Equation, axis: str, coefficient: Expr) -> list[tuple[list[Term], Axes]]:
        graph = self.graph
        axes, coefficient = self._merged(equation, (axis,), coefficient)
        rest = Add(*(term for term in Add.make_args(equation.index) if graph.axes(term).isdisjoint(axes)))
        equation, stuck = self._isolated(equation, flat_index(axes), coefficient, rest)
        # With a window that follows a tensor, each element would look at every reader.
        is_tangled = self.own.isdisjoint(axes) and equation.windows & axes_of_data(self.read.index, graph)
        if is_tangled or equation.windows & self.own:
            raise _UnsolvedError
        terms = summed(equation.terms, self.free - equation.windows - set(axes), graph)
        return [self._case(equation, read_at(terms, equation.target, axes, self.read.body, graph)), *stuck]

    def _merged(self, equation: _Equation, axes: tuple[str, ...], step: Expr) -> tuple[tuple[str, ...], Expr]:
        """The axes that count as one with these, as in `row * Size(col) + col`, and the last one's step."""
        graph = self.graph
        for other in sorted(self.free - equation.windows - set(axes)):
            if (own := self._coefficient(equation.index, other)) is None:
                continue
            if in_params(group(own) * size_of([other]) - step, graph) == 0:
                return self._merged(equation, (*axes, other), own)
            if in_params(group(step) * size_of(axes) - own, graph) == 0:
                return self._merged(equation, (other, *axes), step)
        return axes, step

    def _isolated(
        self, equation: _Equation, unknown: Expr, coefficient: Expr, rest: Expr
    ) -> tuple[_Equation, list[tuple[list[Term], Axes]]]:
        """Solves `coefficient * unknown + rest = target`, and apart from that the case of a coefficient 0."""
        graph, stuck = self.graph, []
        terms, guards = equation.terms, equation.guards
        if may_be_zero(coefficient, shared_guards(terms), graph):
            is_zero = Equal(coefficient, 0)
            stuck = self.solved(replace(equation, terms=restricted(terms, (is_zero, True)), index=rest))
            terms = restricted(terms, (is_zero, False))
        sign = -1 if is_negative(coefficient) else 1
        target, divisor = (
            expanded(sign * group(group(equation.target) - group(rest)), graph),
            sign * coefficient,
        )
        if divisor != 1:
            guards += ((Equal(Remainder(target, divisor), 0), True),)
            target = FloorDivide(target, divisor)
        windows = equation.windows | graph.axes(rest) & self.free
        return _Equation(terms, unknown, target, guards, windows), stuck

    def _can_undo(self, unknown: Expr, axis: str) -> bool:
        """Whether it is a quotient, or goes once round the axis as a roll does."""
        graph = self.graph
        if not isinstance(unknown, FloorDivide | Remainder) or graph.axes(unknown.args[1]) & self.free:
            return False
        return isinstance(unknown, FloorDivide) or (
            self._coefficient(expanded(unknown.args[0], graph), axis) in (1, -1)
            and in_params(group(unknown.args[1]) - size_of([axis]), graph) == 0
        )

    def _for_division(
        self, equation: _Equation, unknown: Expr, coefficient: Expr, axis: str
    ) -> list[tuple[list[Term], Axes]]:
        graph = self.graph
        rest = Add(*(term for term in Add.make_args(equation.index) if axis not in graph.axes(term)))
        equation, cases = self._isolated(equation, unknown, coefficient, rest)
        dividend, divisor = unknown.args
        if isinstance(unknown, Remainder):
            return [*self._unrolled(equation, expanded(dividend, graph), divisor, axis), *cases]
        given = shared_guards(equation.terms)
        remainders = self._known_remainder(unknown, given) or remainders_of(divisor)
        if not remainders or may_be_zero(divisor, given, graph):
            raise _UnsolvedError
        for remainder in remainders:
            target = group(equation.target) * group(divisor) + remainder
            cases += self.solved(replace(equation, index=dividend, target=target))
        return cases

    def _known_remainder(self, quotient: Expr, given: Sequence[Guard]) -> list[Expr]:
        sides = [expanded(side, self.graph) for side in quotient.args]
        for test, holds in given:
            test = expanded(test, self.graph)
            for left, right in (test.args, test.args[::-1]) if holds and isinstance(test, Equal) else ():
                is_its_own = (
                    isinstance(left, Remainder) and [expanded(a, self.graph) for a in left.args] == sides
                )
                if is_its_own and right == 0:
                    return [S.Zero]
        return []

    def _unrolled(
        self, equation: _Equation, dividend: Expr, size: Expr, axis: str
    ) -> list[tuple[list[Term], Axes]]:
        graph, target = self.graph, equation.target
        sign = self._coefficient(dividend, axis)
        rest = dividend - sign * Symbol(axis)
        guards = equation.guards
        if target != flat_index(self.read.axes) or in_params(group(size) - size_of(self.own), graph) != 0:
            guards += ((Less(target, 0), False), (Less(target, size), True))
        place = Remainder(expanded(sign * group(group(target) - group(rest)), graph), size)
        windows = equation.windows | graph.axes(rest) & self.free
        return self.solved(_Equation(equation.terms, Symbol(axis), place, guards, windows))

    def _by_cases(self, equation: _Equation, factors: Sequence[Expr]) -> list[tuple[list[Term], Axes]]:
        """A clamp, a reflection or a choice is affine on either side."""
        factor = next(filter(cases_of, factors), None)
        if factor is None:
            raise _UnsolvedError
        found = []
        for (test, holds), value in cases_of(factor):
            terms = restricted(equation.terms, pair_guard(test, holds, self.graph))
            index = Add(
                *(
                    Mul(*(group(value) if own == factor else own for own in Mul.make_args(term)))
                    for term in Add.make_args(equation.index)
                )
            )
            found += self.solved(replace(equation, terms=terms, index=index))
        return found

    def _case(self, equation: _Equation, terms: list[Term], *guards: Guard) -> tuple[list[Term], Axes]:
        self.cases_left -= 1
        if self.cases_left < 0 or equation.windows & self.own:
            raise _UnsolvedError
        for own in (*equation.guards, *guards):
            terms = restricted(terms, own)
        return terms, equation.windows
