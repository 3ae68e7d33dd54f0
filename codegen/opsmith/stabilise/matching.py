"""Finds a rule's pattern in an expression, through names, scale factors and the order of operands.

A pattern is an expression whose symbols are variables, and whose sums have two terms. At the top of a pattern
a product may have further factors, and a sum further terms and a common factor. The variable `AXES` stands
for the axes of a reduction.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

from sympy import Add, Expr, Mul, S, Symbol, Tuple, exp

from opsmith.ir.algebra import is_negative, node_count, size_of, ungroup, with_operands
from opsmith.ir.expr import AxisNode, Group, Size, group, operands_of
from opsmith.ir.functions import LogAddExp, Magnitude, Maximum
from opsmith.spec import scalars
from opsmith.stabilise.context import Context, Factor, exponent_of, product_of

AXES = Symbol("i")
Bindings = Mapping[Expr, Expr]
Outline = frozenset[object]
# Every pair of terms is tried. Only a derived sum can be longer, since an author's has two terms at a time.
_MOST_TERMS = 8
_SYMMETRIC = (LogAddExp, Maximum)


class Match(NamedTuple):
    """The expression is `scale * pattern + rest`."""

    bindings: Bindings
    scale: Expr = S.One
    rest: Expr = S.Zero


def instance(pattern: Expr, bindings: Bindings) -> Expr:
    """Parentheses round a product stay, since they fix the order of its operations."""
    if not pattern.free_symbols or pattern.is_Symbol:
        return bindings.get(pattern, pattern)
    if isinstance(pattern, Size):
        return size_of(axis.name for axis in bindings[AXES])
    operands = [instance(operand, bindings) for operand in operands_of(pattern)]
    if isinstance(pattern, AxisNode):
        return pattern.func(*map(ungroup, operands), *bindings[AXES])
    if isinstance(pattern, Group) and operands[0].is_Mul:
        return Group(operands[0])
    if isinstance(pattern, Magnitude) and operands[0].is_Number:
        return abs(operands[0])
    if pattern.is_Pow:
        return scalars.power(*operands)
    if isinstance(pattern, exp):
        return scalars.exp(ungroup(operands[0]))
    return with_operands(pattern, operands)


@cache
def outline_of(pattern: Expr) -> Outline:
    """Its top node, and the kinds of its factors or its terms' factors. These rule most patterns out."""
    if not (pattern.is_Add or pattern.is_Mul or pattern.is_Pow):
        return frozenset([type(pattern)])
    found: set[object] = {Add if pattern.is_Add else Mul}
    for part in (
        part for term in Add.make_args(pattern) for part in Mul.make_args(term) if part.free_symbols
    ):
        base, exponent = part.args if part.is_Pow else (part, S.One)
        found |= _marks(None if base.is_Symbol else type(ungroup(base)), exponent)
    return frozenset(found)


def _marks(base: type | None, exponent: Expr) -> set[object]:
    if base is exp:
        return {exp}
    marks: set[object] = {"divisor"} if is_negative(exponent) else set()
    return (
        marks if base is None else marks | {(base, "factor"), (base, "factor" if exponent == 1 else "power")}
    )


class Matcher:
    def __init__(self, context: Context) -> None:
        self._context = context

    def outline(self, expr: Expr) -> Outline:
        """It includes that of every pattern that can match without regrouping."""
        if not (expr.is_Add or expr.is_Mul or expr.is_Pow):
            return frozenset([type(expr)])
        found: set[object] = {Add if expr.is_Add else Mul}
        for term in Add.make_args(expr):
            for factor in self._context.factors(term, is_unsplit=expr.is_Add):
                base = exp if factor.logarithm is not None else type(self._context.opened(factor.base))
                found |= _marks(base, factor.exponent) if not factor.is_number else set()
        return frozenset(found)

    def matches(self, pattern: Expr, expr: Expr, regroups: bool = False) -> Iterator[Match]:
        if pattern.is_Add:
            terms = [*map(group, self._context.terms(expr))] if regroups else expr.args
            yield from self._in_sum(pattern, terms) if expr.is_Add and len(terms) <= _MOST_TERMS else ()
        elif pattern.is_Mul or pattern.is_Pow:
            yield from self._in_product(pattern, expr) if expr.is_Mul or expr.is_Pow else ()
        elif type(expr) is type(pattern):
            yield from map(Match, self._operands(pattern, expr, {}))

    def _in_product(self, pattern: Expr, expr: Expr) -> Iterator[Match]:
        factors = self._context.factors(expr, is_unsplit=False)
        for bindings, left in self._taken(pattern, factors, {}):
            # What lies within one named factor was seen at that name's own line.
            if pattern.is_Pow or len({factor.origin for factor in factors if factor not in left}) > 1:
                yield Match(bindings, product_of(left, factors))

    def _in_sum(self, pattern: Expr, terms: Sequence[Expr]) -> Iterator[Match]:
        anchor, other = sorted(pattern.args, key=_turn)
        for first in terms:
            factors = self._context.factors(first)
            for anchored, left in self._taken(anchor, factors, {}):
                for second in (term for term in terms if term != first):
                    for bindings in self._scaled(other, second, left, anchored):
                        rest = Add(*(term for term in terms if term not in (first, second)))
                        yield Match(bindings, product_of(left, factors), rest)

    def _scaled(self, pattern: Expr, expr: Expr, scale: list[Factor], bound: Bindings) -> Iterator[Bindings]:
        factors = self._context.factors(expr)
        if sum(not own.is_number for own in scale) > len(factors):
            return
        if (left := self._without(factors, scale)) is not None:
            yield from self._whole(pattern, product_of(left, factors), bound)

    def _whole(self, pattern: Expr, expr: Expr, bound: Bindings) -> Iterator[Bindings]:
        """The ways in which the expression is the pattern and nothing more."""
        context, pattern = self._context, ungroup(pattern)
        if pattern.free_symbols <= bound.keys():
            if context.same(instance(pattern, bound), expr):
                yield bound
        elif pattern.is_Symbol:
            yield {**bound, pattern: ungroup(expr)}
        elif pattern.is_Add:
            yield from self._whole_sum(pattern, expr, bound)
        elif pattern.is_Mul or pattern.is_Pow or isinstance(pattern, exp):
            for bindings, left in self._taken(pattern, context.factors(expr), bound):
                if product_of(left) == 1:
                    yield bindings
        elif type(opened := context.opened(expr)) is type(pattern):
            yield from self._operands(pattern, opened, bound)

    def _operands(self, pattern: Expr, expr: Expr, bound: Bindings) -> Iterator[Bindings]:
        if isinstance(expr, AxisNode):
            axes = Tuple(*map(Symbol, expr.axes))
            if bound.get(AXES, axes) != axes:
                return
            bound = {**bound, AXES: axes}
        for own in permutations(operands_of(expr)) if isinstance(expr, _SYMMETRIC) else [operands_of(expr)]:
            found = [bound]
            for part, operand in zip(operands_of(pattern), own, strict=True):
                found = [more for bindings in found for more in self._whole(part, operand, bindings)]
            yield from found

    def _whole_sum(self, pattern: Expr, expr: Expr, bound: Bindings) -> Iterator[Bindings]:
        context = self._context
        if not (opened := context.opened(expr)).is_Add:
            return
        # Where terms may cancel, their order is the author's to choose.
        flat = context.terms(opened)
        terms = flat if all(map(context.is_nonnegative, flat)) else list(opened.args)
        anchor, other = sorted(pattern.args, key=_turn)
        for index, term in enumerate(terms):
            for bindings in self._whole(anchor, term, bound):
                others = Add(*map(group, [*terms[:index], *terms[index + 1 :]]))
                yield from self._whole(other, others, bindings)

    def _taken(
        self, pattern: Expr, factors: list[Factor], bound: Bindings
    ) -> Iterator[tuple[Bindings, list[Factor]]]:
        """The ways to take a product out of some factors, each with those that are left."""
        number, rest = pattern.as_coeff_Mul()
        if number != 1:
            factors = [*factors, Factor(1 / number, S.One, S.One)]
        parts = sorted((part for part in Mul.make_args(rest) if part != 1), key=_turn)
        yield from self._each_taken(parts, factors, bound)

    def _each_taken(
        self, parts: list[Expr], factors: list[Factor], bound: Bindings
    ) -> Iterator[tuple[Bindings, list[Factor]]]:
        if not parts:
            yield bound, factors
            return
        # A variable that is still free takes all that the others leave, and a size waits for its axes.
        waiting = [
            own for own in parts if (own.is_Symbol or own.has(Size)) and not own.free_symbols <= bound.keys()
        ]
        part = next((own for own in parts if own not in waiting), parts[0])
        for bindings, left in self._one_taken(part, factors, bound):
            yield from self._each_taken([own for own in parts if own != part], left, bindings)

    def _one_taken(
        self, part: Expr, factors: list[Factor], bound: Bindings
    ) -> Iterator[tuple[Bindings, list[Factor]]]:
        if isinstance(part, exp):
            exponentials = [factor for factor in factors if factor.logarithm is not None]
            singly = [[factor] for factor in exponentials] if len(exponentials) > 1 else []
            for chosen in filter(None, [exponentials, *singly]):
                for bindings in self._whole(part.args[0], exponent_of(chosen), bound):
                    yield bindings, [factor for factor in factors if factor not in chosen]
        elif part.free_symbols <= bound.keys():
            if (left := self._without(factors, self._context.factors(instance(part, bound)))) is not None:
                yield bound, left
        elif part.is_Symbol:
            yield {**bound, part: product_of(factors, self._as_written(factors))}, []
        elif part.is_Pow and part.base.is_Symbol and part.exp == 2:
            root = product_of(Factor(base, exponent / 2, S.One) for base, exponent, _ in factors)
            if product_of(factor for factor in factors if factor.is_number).is_positive:
                yield from (({**bound, part.base: own}, []) for own in (root, -group(root)))
        else:
            base, exponent = part.args if part.is_Pow else (part, S.One)
            yield from self._power_taken(base, exponent, factors, bound)

    def _power_taken(
        self, base: Expr, exponent: Expr, factors: list[Factor], bound: Bindings
    ) -> Iterator[tuple[Bindings, list[Factor]]]:
        for index, factor in enumerate(factors):
            if factor.is_number or factor.logarithm is not None:
                continue
            if not exponent.is_number:
                for with_exponent in self._whole(exponent, factor.exponent, bound):
                    for bindings in self._whole(base, factor.base, with_exponent):
                        yield bindings, _lowered(factors, index, factor.exponent)
            elif _holds(factor.exponent, exponent):
                for bindings in self._whole(base, factor.base, bound):
                    yield bindings, _lowered(factors, index, exponent)

    def _as_written(self, factors: list[Factor]) -> list[Factor]:
        origins = dict.fromkeys(factor.origin for factor in factors)
        return [own._replace(origin=origin) for origin in origins for own in self._context.factors(origin)]

    def _without(self, factors: list[Factor], divisors: list[Factor]) -> list[Factor] | None:
        """The quotient, if that takes no division but by numbers."""
        for divisor in divisors:
            if divisor.is_number:
                if divisor.value == 0 or divisor.value.is_infinite:
                    return None
                factors = [*factors, Factor(1 / divisor.value, S.One, S.One)]
            elif (left := next(self._divided(factors, divisor), None)) is None:
                return None
            else:
                factors = left
        return factors

    def _divided(self, factors: list[Factor], divisor: Factor) -> Iterator[list[Factor]]:
        same = self._context.same
        is_sum = divisor.exponent == 1 and self._context.opened(divisor.base).is_Add
        for index, factor in enumerate(factors):
            if same(factor.base, divisor.base):
                if same(factor.exponent, divisor.exponent):
                    yield _lowered(factors, index, factor.exponent)
                elif _holds(factor.exponent, divisor.exponent):
                    yield _lowered(factors, index, divisor.exponent)
            elif is_sum and factor.exponent == 1 and same(factor.base, -group(divisor.base)):
                yield [*_lowered(factors, index, S.One), Factor(S.NegativeOne, S.One, S.One)]


def _turn(part: Expr) -> tuple[bool, int]:
    """The part that says most comes first, and binds the variables of the others."""
    return part.as_coeff_Mul()[1].is_Symbol, -node_count(part)


def _holds(exponent: Expr, part: Expr) -> bool:
    """Whether one power is another times a whole power of the same sign, or times none."""
    if not (exponent.is_Rational and part.is_Rational):
        return False
    return bool(exponent * part > 0 and abs(exponent) >= abs(part) and (exponent - part).is_Integer)


def _lowered(factors: list[Factor], index: int, by: Expr) -> list[Factor]:
    factor = factors[index]
    left = [] if by == factor.exponent else [factor._replace(exponent=factor.exponent - by)]
    return [*factors[:index], *left, *factors[index + 1 :]]
