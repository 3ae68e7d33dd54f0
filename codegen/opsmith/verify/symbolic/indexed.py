"""Gives an expression's value at other indices than the present ones.

Here a tensor's element is a function of its indices, of which nothing is known but the tensor's traits.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from sympy import Expr, Symbol

from opsmith.ir import expr as nodes
from opsmith.ir import forms, signs
from opsmith.ir.functions import FloorDivide, Remainder
from opsmith.verify.symbolic import functions, steps
from opsmith.verify.symbolic.case import Case, MaybeUndefined, Split, Undefined
from opsmith.verify.symbolic.compare import has_sign
from opsmith.verify.symbolic.paths import STEP, Chain, InRange, Path, Placed
from opsmith.verify.symbolic.poly import NOTHING, ONE, Kind, Poly
from opsmith.verify.symbolic.reductions import REDUCTIONS, sequence_over, sum_over
from opsmith.verify.symbolic.translate import Translator, finite

# A reduction along so few elements is written out.
LONGEST_WRITTEN_OUT = 4


@dataclass(frozen=True)
class IndexedTranslator(Translator):
    """`places` has the index along each loop that is not at its own. `placed` is that of `Paths`."""

    placed: Sequence[Expr] = ()
    places: frozenset[tuple[str, Poly]] = frozenset()

    def at(self, moved: Mapping[str, Poly]) -> "IndexedTranslator":
        return replace(self, places=frozenset((dict(self.places) | dict(moved)).items()))

    def path(self, case: Case, path: Path) -> Poly:
        def term(inner: Case) -> Poly | None:
            if not all(self._passes(inner, guard) for guard in path.guards):
                return NOTHING
            return Poly.product([finite(self._outer(inner, factor)) for factor in path.factors])

        if not path.summed:
            return term(case) or NOTHING
        summed = frozenset(index.name for index in path.summed)
        for name in sorted(summed):
            case.index(name)
        inside = case.without(summed)
        return case.rewrite(sum_over(inside, summed, partial(self._unless_negligible, term, inside)))

    def _passes(self, case: Case, guard: Expr) -> bool:
        try:
            return has_sign(case, self._outer(case, guard), signs.NONZERO)
        except Undefined:
            return False  # An index that has no value reads nothing.

    def _outer(self, case: Case, expr: Expr) -> Poly:
        """The value of a part of a path, whose symbols are indices."""
        if expr not in case.values:
            case.values[expr] = self._outer_value(case, expr)
        return case.values[expr]

    def _outer_value(self, case: Case, expr: Expr) -> Poly:
        if expr.is_Symbol:
            return case.index(expr.name)
        if expr.is_Rational or isinstance(expr, nodes.Size):
            return self.value(case, expr)
        if isinstance(expr, nodes.Select):
            return self._outer(case, expr.args[1 if self._outer(case, expr.args[0]) else 2])
        if isinstance(expr, Chain):
            return self._chain(case, *expr.args)
        operands = [finite(self._outer(case, operand)) for operand in expr.args]
        if isinstance(expr, Placed):
            inner = self.placed[int(expr.args[0])]
            indices = (steps.floor(case, index) for index in operands[1:])
            moved = dict(zip(sorted(self.program.axes(inner)), indices, strict=True))
            return self.at(moved).value(case, inner)
        if expr.is_Add or expr.is_Mul:
            return Poly.total(operands) if expr.is_Add else Poly.product(operands)
        if expr.is_Pow:
            return functions.power(case, operands[0], operands[1].constant)
        if isinstance(expr, FloorDivide | Remainder):
            return (steps.floor_divide if expr.func is FloorDivide else steps.remainder)(case, *operands)
        left, right = operands
        if isinstance(expr, InRange):
            return ONE if _is_in_range(case, left, right) else NOTHING
        wanted = {nodes.Equal: signs.ZERO, nodes.LessEqual: signs.NONPOSITIVE}[expr.func]
        return ONE if self._has_sign(case, left - right, wanted) else NOTHING

    def _chain(self, case: Case, factor: Expr, first: Expr, last: Expr) -> Poly:
        start, end = self._outer(case, first), self._outer(case, last)
        if start == end:
            return self._outer(case, factor.xreplace({STEP: first}))

        def link(inner: Case) -> Poly | None:
            step = inner.index(STEP.name)
            if _is_below(inner, step, inner.rewrite(start)) or _is_below(inner, inner.rewrite(end), step):
                return None
            return finite(self._outer(inner, factor))

        if not factor.has(STEP):
            return functions.real_power(case, self._outer(case, factor), end - start + ONE)
        axes = frozenset([STEP.name])
        return _element(case, "product", [sequence_over(case.without(axes), axes, link), start, end])

    def _key(self, expr: Expr) -> Hashable:
        axes = self.program.axes(expr)
        return expr, frozenset(place for place in self.places if place[0] in axes), self.is_forward

    def _has_sign(self, case: Case, value: Poly, wanted: signs.Signs) -> bool:
        if value.is_integer and wanted in (signs.NEGATIVE, signs.NONPOSITIVE):
            return _is_below(case, value, ONE if 0 in wanted else NOTHING)
        return super()._has_sign(case, value, wanted)

    def _index(self, case: Case, loop: str) -> Poly:
        place = dict(self.places).get(loop)
        return case.index(loop) if place is None else case.rewrite(place)

    def _flat_index(self, case: Case, loops: Iterable[str]) -> Poly:
        index = NOTHING
        for loop in loops:
            index = index * case.size(loop) + self._index(case, loop)
        return index

    def _variable(self, case: Case, label: Expr, **traits: object) -> Poly:
        axes = self.program.variant.scope[label.name] if label.is_Symbol else label.axes
        if not axes:
            return super()._variable(case, label, **traits)
        return _element(case, str(label), [self._index(case, loop) for loop in sorted(axes)], **traits)

    def _across_axes(self, case: Case, expr: nodes.AxisNode) -> Poly:
        if case.root and isinstance(expr, forms.Reduce | forms.Scan | forms.Scatter):
            # What holds without assumptions is found once for all cases.
            with suppress(Split, Undefined, MaybeUndefined):
                moved = {loop: case.rewrite(place) for loop, place in self.places}
                whole = self.at(moved).value(case.root, expr)
                return self._with_signs(case, expr, case.rewrite(whole))
        match expr:
            case forms.Read():
                index = finite(self.value(case, expr.index))
                if not _is_in_range(case, index, Poly.product(map(case.size, expr.axes))):
                    return NOTHING
                return self.at(_unflattened(case, steps.floor(case, index), expr.axes)).value(case, expr.body)
            case forms.Reduce():
                return self._reduced(case, expr, expr.axes, lambda inner, own: own.value(inner, expr.body))
            case forms.Scatter() | forms.CumSum():
                sources = expr.sources if isinstance(expr, forms.Scatter) else expr.axes
                return self._reduced(case, expr, sources, partial(self._contribution, expr))
            case forms.Recurrence():
                operands = [self._sequence(case, expr, operand) for operand in expr.operands]
                return _element(
                    case, f"Recurrence{expr.axes}", [*operands, self._flat_index(case, expr.axes)]
                )
            case forms.ArgTop():
                return self._ranked(case, expr)
        return super()._across_axes(case, expr)

    def _contribution(self, form: forms.Form, case: Case, source: "IndexedTranslator") -> Poly:
        if isinstance(form, forms.Scatter):
            gap = finite(source.value(case, form.index)) - self._flat_index(case, form.targets)
            counts = case.holds(gap, signs.ZERO)
        else:
            counts = not _is_below(
                case, self._flat_index(case, form.axes), source._flat_index(case, form.axes)
            )
        return source.value(case, form.body) if counts else NOTHING

    def _ranked(self, case: Case, expr: forms.ArgTop) -> Poly:
        rank, size = finite(self.value(case, expr.rank)), Poly.product(map(case.size, expr.axes))
        if not _is_in_range(case, rank, size):
            return -ONE
        keys = replace(self, is_forward=False)._sequence(case, expr, expr.body)
        found = _element(case, f"ArgTop{expr.axes}", [keys, rank], signs=signs.NONNEGATIVE, is_integer=True)
        case.bounds.record(size - found, signs.POSITIVE)
        return found

    def _bound(self, form: forms.Form, loops: Iterable[str]) -> dict[str, str]:
        """An index for each loop that none of the form's own places has in it."""
        places = {loop: place.axes for loop, place in self.places}
        taken = {index for loop in self.program.axes(form) for index in places.get(loop, [loop])}
        names = {}
        for loop in loops:
            names[loop] = loop
            while names[loop] in taken:
                names[loop] += "'"
        return names

    def _along(self, case: Case, names: Mapping[str, str]) -> "IndexedTranslator":
        return self.at({loop: Poly.atom(case.atoms.index(name)) for loop, name in names.items()})

    def _sequence(self, case: Case, form: forms.Form, operand: Expr) -> Poly:
        names = self._bound(form, form.axes)
        axes, value = frozenset(names.values()), partial(self._along(case, names).value, expr=operand)
        inside = case.without(axes)
        return case.rewrite(sequence_over(inside, axes, partial(self._unless_negligible, value, inside)))

    def _reduced(
        self,
        case: Case,
        form: forms.Form,
        loops: Sequence[str],
        term: Callable[[Case, "IndexedTranslator"], Poly],
    ) -> Poly:
        reduction = REDUCTIONS[form.func if isinstance(form, forms.Reduce) else forms.SumOver]
        sizes = {loop: case.atoms.sizes[loop] for loop in loops}
        short = {loop: int(size.constant) for loop, size in sizes.items() if _is_short(size)}
        names = self._bound(form, (loop for loop in loops if loop not in short))
        axes = frozenset(names.values())
        inside, parts = case.without(axes), []

        def value(source: "IndexedTranslator", inner: Case) -> Poly:
            found = term(inner, source)
            return found if isinstance(form, forms.MaxOver) else finite(found)

        for indices in product(*map(range, short.values())):
            source = self._along(case, names).at(dict(zip(short, map(Poly.number, indices), strict=True)))
            body = partial(self._unless_negligible, partial(value, source), inside)
            whole = reduction.over(inside, axes, body) if axes else value(source, case)
            parts.append(case.rewrite(self._canonical(inside, forms.Reduce, whole)))
        total, *others = parts
        for other in others:
            total = reduction.of_two(case, finite(total), finite(other))
        return self._with_signs(case, form, total)

    def _with_signs(self, case: Case, form: forms.Form, total: Poly) -> Poly:
        if len(total.terms) > 1:
            case.bounds.learn(total, self.program.evident_signs(form))
        return total


def _is_short(size: Poly) -> bool:
    return size.is_number and size.constant <= LONGEST_WRITTEN_OUT


def _element(case: Case, name: str, indices: Sequence[Poly], **traits: Any) -> Poly:
    marker = Poly.atom(case.atoms.variable(Symbol(f"<{name}>"), **traits))
    argument = Poly.total(index * marker**i for i, index in enumerate([*indices, ONE]))
    return case.rewrite(Poly.atom(case.atoms.make(Kind.ELEMENT, argument)))


def _is_below(case: Case, low: Poly, high: Poly) -> bool:
    """Of two integers. An odd number is never 0, so the question has two cases and not three."""
    return case.holds((high - low).scaled(2) - ONE, signs.POSITIVE)


def _is_in_range(case: Case, index: Poly, size: Poly) -> bool:
    if not index.is_integer:
        if not steps.is_whole(case, index):
            return False
        index = steps.floor(case, index)
    return not _is_below(case, index, NOTHING) and _is_below(case, index, size)


def _unflattened(case: Case, index: Poly, loops: Sequence[str]) -> dict[str, Poly]:
    places = {}
    for loop in reversed(loops[1:]):
        whole = steps.floor_divide(case, index, case.size(loop))
        places[loop], index = index - whole * case.size(loop), whole
    return places | {loops[0]: index}
