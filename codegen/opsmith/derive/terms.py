"""An adjoint is a sum of guarded products.

Guards stay outside the product until the very end, so that the inf or NaN of a branch that was not taken
never meets the zero that stands for its gradient.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from sympy import Expr, S

from opsmith.ir.algebra import product
from opsmith.ir.expr import Both, Negation, Select, group

Guard = tuple[Expr, bool]


def guard(condition: Expr, holds: bool) -> Guard:
    while isinstance(condition, Negation):
        condition, holds = condition.args[0], not holds
    return condition, holds


def opposite(which: Guard) -> Guard:
    return which[0], not which[1]


def condition_of(guards: Sequence[Guard]) -> Expr:
    """The condition that all of one or more guards are met."""
    return reduce(Both, (condition if holds else Negation(condition) for condition, holds in guards))


def guarded(guards: Sequence[Guard], value: Expr) -> Expr:
    for condition, holds in reversed(guards):
        value = Select(condition, value, 0) if holds else Select(condition, 0, value)
    return value


@dataclass(frozen=True)
class Term:
    """`value` where every guard is met, and 0 elsewhere."""

    value: Expr
    guards: tuple[Guard, ...] = ()

    @classmethod
    def of(cls, expr: Expr) -> "Term":
        """The inverse of `expr`."""
        guards = []
        while isinstance(expr, Select) and S.Zero in expr.args[1:]:
            condition, chosen, otherwise = expr.args
            guards.append(guard(condition, otherwise == 0))
            expr = chosen if otherwise == 0 else otherwise
        return cls(group(expr), tuple(guards))

    @property
    def expr(self) -> Expr:
        return guarded(self.guards, self.value)

    def without(self, guards: Sequence[Guard]) -> "Term":
        return Term(self.value, tuple(own for own in self.guards if own not in guards))


def scaled(terms: Iterable[Term], factor: Expr) -> list[Term]:
    return [Term(product(term.value, factor), term.guards) for term in terms]


def restricted(terms: Iterable[Term], to: Guard) -> list[Term]:
    return [
        term if to in term.guards else Term(term.value, (*term.guards, to))
        for term in terms
        if opposite(to) not in term.guards
    ]


def collected(terms: Iterable[Term]) -> list[Term]:
    """Like terms added up, and without those that cancel."""
    coefficients: dict[Term, Expr] = {}
    for term in terms:
        coefficient, rest = term.value.as_coeff_Mul()
        like = Term(rest, term.guards)
        coefficients[like] = coefficients.get(like, S.Zero) + coefficient
    return [Term(total * like.value, like.guards) for like, total in coefficients.items() if total != 0]


def shared_guards(terms: Sequence[Term]) -> tuple[Guard, ...]:
    return tuple(own for own in terms[0].guards if all(own in term.guards for term in terms))


def branch(terms: Iterable[Term], taken: Guard) -> list[Term]:
    """The terms that have a guard, without it."""
    return [term.without([taken]) for term in terms if taken in term.guards]


def is_everywhere(terms: Sequence[Term]) -> bool:
    """Whether some term's guards are met at every point, as far as their form shows."""
    if not all(term.guards for term in terms):
        return True
    if not terms:
        return False
    first = terms[0].guards[0]
    return is_everywhere(branch(terms, first)) and is_everywhere(branch(terms, opposite(first)))
