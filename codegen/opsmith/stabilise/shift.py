"""The max shift: takes the largest exponential out of a sum of them, so that what is left cannot overflow.

`Sum(exp(x), c)` is `exp(m) * Sum(exp(x - m), c)` for any finite m. A logarithm or a quotient then cancels the
`exp(m)`. Since no result depends on m, it takes no gradient.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

from sympy import Add, Expr, Mul, S, Symbol, exp

from opsmith.ir.algebra import is_negative, is_reciprocal, product, ungroup
from opsmith.ir.expr import Axes, Both, Condition, Equal, Less, Negation, Select, group, names_in
from opsmith.ir.forms import At, MaxOver, SumOver
from opsmith.ir.functions import Log1p, Magnitude, Maximum, Sigmoid, Softplus
from opsmith.spec.model import Statement
from opsmith.stabilise.context import Context, Factor, exponent_of, product_of

MAX_SHIFT = "max shift"


class _Search(NamedTuple):
    """Under a logarithm a sum may not even underflow, which is harmless in a quotient."""

    is_for_logarithm: bool = False
    depth: int = 3

    def deeper(self) -> "_Search":
        return self._replace(depth=self.depth - 1)


@dataclass(frozen=True)
class _Scaled:
    """`mantissa * exp(exponent)` where all of `masks` hold, and 0 elsewhere."""

    mantissa: Expr
    exponent: Expr = S.Zero
    masks: tuple[Expr, ...] = ()
    is_shifted: bool = False  # Whether a sum in it has been shifted.
    is_bounded: bool = True  # Whether it could not overflow as it was written.

    def less(self, shift: Expr) -> Expr:
        return _masked(self.masks, product(self.mantissa, exp(ungroup(group(self.exponent) - shift))))


def _masked(masks: Sequence[Expr], value: Expr, otherwise: Expr = S.Zero) -> Expr:
    return Select(reduce(Both, masks), ungroup(value), otherwise) if masks else value


class Shifter:
    """`lines` has those that the shifts need. They are named after `owner`."""

    def __init__(self, context: Context) -> None:
        self.owner = ""
        self.lines: dict[str, Statement] = {}
        self._context = context
        self._shifts: dict[Expr, Symbol] = {}
        self._masks: dict[tuple[Expr, Axes], list[tuple[Expr, ...]]] = {}
        self._tops: dict[frozenset[Expr], Symbol] = {}
        self._weights: set[Expr] = set()
        self._mantissas: set[Expr] = set()

    def in_logarithm(self, expr: Expr) -> Expr | None:
        """The logarithm of one exponential times the rest, if that takes a shift or has a mask."""
        found = self._product(self._context.factors(expr.args[0]), _Search(is_for_logarithm=True))
        if not (found.is_shifted or found.masks) or (isinstance(expr, Log1p) and found.is_bounded):
            return None
        at_zero = S.Zero if isinstance(expr, Log1p) else -S.Infinity
        return _masked(found.masks, expr.func(product(found.mantissa, exp(found.exponent))), at_zero)

    def in_product(self, expr: Expr) -> Expr | None:
        """The product with one exponential, if it divides by a sum of them."""
        factors = self._context.factors(expr, is_unsplit=False)
        exponentials = self._loose_exponentials(factors)
        below = [factor for factor in factors if is_negative(factor.exponent)]
        logistic = [factor for factor in below if self._is_logistic(factor.base)]
        if logistic and self._product([own for own in factors if own not in below], _Search()).exponent == 0:
            below = [factor for factor in below if factor not in logistic]
        divisors = self._product(below, _Search())
        if not (divisors.is_shifted or self._reads_a_shift(exponent_of(exponentials))):
            return None
        found = self._product(factors, _Search())
        weights = [mask for mask in self._tests_of(found.mantissa) if mask in self._weights]
        if not found.is_shifted and len(exponentials) < 2:
            return None
        # The divisor stays outside the masks, so that its NaN still reaches every element.
        divisor = Mul(*filter(is_reciprocal, Mul.make_args(found.mantissa)))
        above = replace(found, mantissa=found.mantissa / divisor, masks=(*found.masks, *weights))
        return product(above.less(S.Zero), divisor)

    def with_one_exponential(self, expr: Expr) -> Expr | None:
        """Of two exponentials in a product, one may overflow where the other makes up for it."""
        factors = self._context.factors(expr, is_unsplit=False)
        exponentials = self._loose_exponentials(factors)
        if len({factor.origin for factor in exponentials}) < 2:
            return None
        rest = product_of((factor for factor in factors if factor not in exponentials), factors)
        return product(rest, exp(exponent_of(exponentials)))

    def _is_logistic(self, divisor: Expr) -> bool:
        """Where a constant plus one exponential overflows, 0 is the right quotient."""
        terms = self._context.terms(divisor)
        is_scalar = exp in (kinds := self._context.kinds(divisor)) and SumOver not in kinds
        return is_scalar and len(terms) == 2 and not all(map(self._context.axes, terms))

    def _loose_exponentials(self, factors: Sequence[Factor]) -> list[Factor]:
        """All the exponentials, unless none can overflow."""
        found = [factor for factor in factors if factor.base is S.Exp1 and not factor.is_number]
        return [] if all(self._context.is_bounded(factor.exponent) for factor in found) else found

    def in_sum(self, expr: Expr) -> Expr | None:
        """`x - (m + log(s))` as `(x - m) - log(s)`, in which the large parts cancel first."""
        for term, other in (expr.args, expr.args[::-1]) if len(expr.args) == 2 else ():
            scale, rest = term.as_coeff_Mul()
            inner = self._context.opened(rest)
            shifts = [own for own in Add.make_args(inner) if own.is_Symbol and own.name in self.lines]
            if inner.is_Add and len(shifts) == 1 and is_negative(term) != is_negative(other):
                return group(other + scale * shifts[0]) + scale * group(inner - shifts[0])
        return None

    def _product(self, factors: Sequence[Factor], search: _Search) -> _Scaled:
        kept: list[Factor] = []
        parts: list[_Scaled] = []
        # Divisors come first, so that a sum above the line can share their shift.
        for factor in sorted(factors, key=lambda own: not is_negative(own.exponent)):
            if (logarithm := factor.logarithm) is not None:
                parts.append(_Scaled(S.One, logarithm, is_bounded=self._context.is_bounded(logarithm)))
            elif search.depth and (inner := self._base(factor, search.deeper())):
                mantissa = group(inner.mantissa) ** group(factor.exponent)
                exponent = product(factor.exponent, inner.exponent)
                parts.append(replace(inner, mantissa=mantissa, exponent=exponent))
            else:
                kept.append(factor)
        return _Scaled(
            product(product_of(sorted(kept, key=factors.index), factors), *(own.mantissa for own in parts)),
            ungroup(Add(*(group(ungroup(own.exponent)) for own in parts))),
            tuple(mask for own in parts for mask in own.masks),
            any(own.is_shifted for own in parts),
            all(own.is_bounded for own in parts),
        )

    def _base(self, factor: Factor, search: _Search) -> _Scaled | None:
        context = self._context
        base = context.opened(factor.base, is_unsplit=False)
        if context.kinds(base).isdisjoint([exp, Sigmoid]) or base in self._mantissas:
            return None
        if isinstance(base, Sigmoid) and search.is_for_logarithm:
            return _Scaled(S.One, -Softplus(ungroup(-group(base.args[0]))))
        if base.is_Add:
            return self._of_terms(base, search)
        if isinstance(base, SumOver):
            return self._of_sum(base, search)
        if isinstance(base, At) and factor.exponent == 1:
            return self._of_element(base, search)
        if isinstance(base, Select) and S.Zero in base.args[1:] and factor.exponent == 1:
            test, chosen, otherwise = base.args
            inner = self._product(context.factors(chosen + otherwise), search)
            mask = test if otherwise == 0 else Negation(test)
            return replace(inner, masks=(mask, *inner.masks)) if inner.exponent != 0 else None
        return None

    def _of_terms(self, total: Expr, search: _Search) -> _Scaled | None:
        context = self._context
        terms = [self._product(context.factors(term), search) for term in context.terms(total)]
        plain = [term.mantissa for term in terms if term.exponent == 0]
        is_settled = any(context.is_shifted(term.exponent) for term in terms) or (
            bool(plain) and all(term.is_bounded for term in terms)
        )
        # A sum such as `exp(x) - mean` is no sum of exponentials.
        if is_settled or len(plain) == len(terms) or any(context.axes(t) and is_negative(t) for t in plain):
            return None
        # A sum above the line shares the shift of a divisor that has the same exponents and no weights.
        exponents = frozenset(term.exponent for term in terms)
        if search.is_for_logarithm or exponents not in self._tops:
            terms = [self._guarded(term) if term.exponent != 0 else term for term in terms]
            tops = dict.fromkeys(_masked(term.masks, term.exponent, -S.Infinity) for term in terms)
            shift = self._tops.setdefault(frozenset(tops), self._shift(reduce(Maximum, tops)))
        else:
            shift = self._tops[exponents]
        mantissa = reduce(lambda left, right: group(left) + right, (term.less(shift) for term in terms))
        self._mantissas.add(mantissa)
        return _Scaled(mantissa, shift, is_shifted=True, is_bounded=all(term.is_bounded for term in terms))

    def _of_sum(self, total: SumOver, search: _Search) -> _Scaled | None:
        context, axes = self._context, frozenset(total.axes)
        outside, body = self._apart(total.body, axes, search)
        guarded = self._guarded(body, is_noted=False)
        # The largest element may have no weight, as in the softmax at a label.
        is_one_hot = any(isinstance(context.opened(mask), Equal) for mask in guarded.masks)
        may_underflow = (
            search.is_for_logarithm and guarded.masks and (is_one_hot or self._reads_a_shift(body.exponent))
        )
        if context.axes(body.exponent).isdisjoint(axes) or (
            context.is_shifted(body.exponent) and not may_underflow
        ):
            return None
        # A shift that masks no more than this sum does will serve it too.
        known = self._masks.setdefault((body.exponent, axes), [])
        shared = [] if search.is_for_logarithm else known
        masks = next((own for own in shared if set(own) <= set(guarded.masks)), None)
        if masks is None:
            known.append(masks := self._guarded(body).masks)
        shift = self._shift(MaxOver.of(_masked(masks, body.exponent, -S.Infinity), axes))
        body = replace(body, masks=tuple(dict.fromkeys((*body.masks, *masks))))
        mantissa = SumOver.of(ungroup(body.less(shift)), axes)
        self._mantissas.update([mantissa] if masks == guarded.masks else [])
        return _Scaled(product(outside, mantissa), shift, is_shifted=True, is_bounded=body.is_bounded)

    def _of_element(self, read: At, search: _Search) -> _Scaled | None:
        """One element of a product with an exponential, such as a softmax at a label."""
        axes = frozenset(read.axes)
        outside, body = self._apart(read.body, axes, search)
        if body.exponent == 0:
            return None
        terms = Add.make_args(body.exponent)
        varying = [term for term in terms if not self._context.axes(term).isdisjoint(axes)]
        exponent = At(ungroup(Add(*varying)), *read.args[1:]) + Add(*(t for t in terms if t not in varying))
        is_there = Negation(Equal(At(_masked(body.masks, S.One), *read.args[1:]), 0))
        mantissa = outside if body.mantissa == 1 else product(outside, At(body.mantissa, *read.args[1:]))
        return _Scaled(mantissa, exponent, (is_there,), is_shifted=True, is_bounded=body.is_bounded)

    def _apart(self, body: Expr, axes: Axes, search: _Search) -> tuple[Expr, _Scaled]:
        """The factors that do not vary along the axes, and the rest."""
        found = self._product(self._context.factors(body), search)
        factors = Mul.make_args(found.mantissa)
        outside = [factor for factor in factors if self._context.axes(factor).isdisjoint(axes)]
        inside = Mul(*(own for own in factors if own not in outside))
        # A reduction that lost an axis could need a workspace, and so change the op's C signature.
        if self._context.axes(inside) | self._context.axes(found.exponent) != self._context.axes(body):
            return S.One, found
        return Mul(*outside), replace(found, mantissa=inside)

    def _guarded(self, term: _Scaled, is_noted: bool = True) -> _Scaled:
        """A term of weight 0 must not set the shift, or those that count could all underflow."""
        tests = list(self._tests_of(term.mantissa))
        self._weights.update(tests if is_noted else ())
        return replace(term, masks=tuple(dict.fromkeys((*term.masks, *tests))))

    def _tests_of(self, weight: Expr) -> Iterable[Expr]:
        for base, exponent, _ in self._context.factors(weight):
            is_sum = self._context.opened(base) in self._mantissas
            if (
                base.free_symbols
                and not is_sum
                and not is_negative(exponent)
                and 0 in self._context.signs(base)
            ):
                yield base if isinstance(self._context.opened(base), Condition) else Negation(Equal(base, 0))

    def _reads_a_shift(self, exponent: Expr) -> bool:
        return not self.lines.keys().isdisjoint(names_in(exponent))

    def _shift(self, maximum: Expr) -> Symbol:
        """Subtracting an infinite maximum would give NaN, where the sum is 0 or infinite."""
        if maximum not in self._shifts:
            top = self._line("max", maximum)
            self._shifts[maximum] = self._line("shift", Select(Less(Magnitude(top), S.Infinity), top, 0))
        return self._shifts[maximum]

    def _line(self, suffix: str, expr: Expr) -> Symbol:
        name = self._context.declare(f"{self.owner}_{suffix}", self._context.axes(expr))
        line = Statement(name.name, expr, self._context.axes(expr), rewrites=(MAX_SHIFT,), is_shift=True)
        self.lines[name.name] = line
        self._context.define(line)
        return name
