"""The table of rewrites. Of those that match a node, the first applies.

tests/stabilise/test_rules.py proves that each rule's two sides are equal wherever the first has a value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property

from sympy import Expr, Function, Pow, S, cos, erf, exp, log, sin, sqrt, symbols

from opsmith.ir.algebra import nodes_of
from opsmith.ir.expr import Both, Equal, Group, Less, Select, Size
from opsmith.ir.forms import SumOver
from opsmith.ir.functions import (
    Acosh,
    Asinh,
    Atanh,
    Cosh,
    Erfc,
    Erfcx,
    Expm1,
    Hypot,
    Log1p,
    Log2,
    LogAddExp,
    Magnitude,
    Maximum,
    Sigmoid,
    Sinh,
    Softplus,
    tanh,
)
from opsmith.stabilise import conditions as it
from opsmith.stabilise.matching import AXES


class Purpose(Flag):
    """The form with the best value need not have the best derivative, so a forward is rewritten twice."""

    VALUES = auto()  # The forward, as its kernels compute it.
    SLOPES = auto()  # The forward, as it is differentiated.
    GRADIENTS = auto()  # The backward that comes of that.


FORWARDS = Purpose.VALUES | Purpose.SLOPES
KERNELS = Purpose.VALUES | Purpose.GRADIENTS


@dataclass(frozen=True)
class Rule:
    """`name` is what `explain` and the generated comments call it.

    With `regroups` its terms may stand in different parentheses of a sum. Unless it `is_final`, its branches
    may be split again.
    """

    name: str
    before: Expr
    after: Expr
    when: Callable[..., bool] = it.always
    purposes: Purpose = FORWARDS | KERNELS
    when_differentiated: Callable[..., bool] = it.always
    regroups: bool = False
    is_final: bool = True

    @cached_property
    def kinds(self) -> frozenset[type]:
        """The nodes that an expression must have to match."""
        found = {type(node) for node in nodes_of(self.before) if isinstance(node, Function) or _is_root(node)}
        return frozenset(found - {Group, Size})

    @cached_property
    def branches(self) -> bool:
        """Whether it chooses between forms by the size of a value."""
        return isinstance(self.after, Select)


def _is_root(node: Expr) -> bool:
    return isinstance(node, Pow) and node.exp is S.Half and not node.is_number


def _above(value: Expr, bound: Expr | int, chosen: Expr, otherwise: Expr) -> Expr:
    return Select(Less(bound, value), chosen, otherwise)


def _sum(body: Expr) -> Expr:
    return SumOver(body, AXES)


u, v, w, n = symbols("u v w n")
_root, _hypot = sqrt(Group(v**2 + u)), sqrt(Group(u**2 + v**2))
_log_erfc = log(Erfcx(u)) - u**2
_log1mexp = _above(u, -S.Half, log(-Expm1(u)), Log1p(-exp(u)))

# Differences of nearly equal values.
_SUMS = (
    Rule("expm1", exp(u) - 1, Expm1(u)),
    Rule("expm1", exp(u) - 1, Expm1(u), it.stands_beside_its_exponent, regroups=True),
    Rule("expm1", Expm1(u) + 1, exp(u)),
    Rule("sinh", exp(u) - exp(-u), 2 * Sinh(u), it.has_no_minus),
    Rule("cosh", exp(u) + exp(-u), 2 * Cosh(u), it.has_no_minus),
    Rule("sigmoid", Sigmoid(u) - 1, -Sigmoid(-u)),
    Rule("sigmoid", tanh(u) + 1, 2 * Sigmoid(2 * u)),
    Rule("sigmoid", tanh(u) - 1, -2 * Sigmoid(-2 * u)),
    Rule("tanh", Sigmoid(u) - S.Half, tanh(u / 2) / 2),
    Rule("tanh", Sigmoid(u) - Sigmoid(-u), tanh(u / 2)),
    Rule("cosh", tanh(u) ** 2 - 1, -1 / Cosh(u) ** 2),
    Rule("erfc", erf(u) + 1, Erfc(-u)),
    Rule("erfc", erf(u) - 1, -Erfc(u)),
    Rule("erfc", Erfc(u) - 2, -Erfc(-u)),
    Rule("erf", Erfc(u) - 1, -erf(u)),
    Rule("half angle", cos(u) - 1, -2 * sin(u / 2) ** 2),
    Rule("half angle", Cosh(u) - 1, 2 * Sinh(u / 2) ** 2),
    Rule("sin", cos(u) ** 2 - 1, -sin(u) ** 2),
    Rule("softplus", Softplus(u) - u, Softplus(-u)),
    Rule("softplus", Softplus(u) - Softplus(-u), u),
    Rule("log1p", Softplus(u) - log(2), _above(u, 1, Softplus(u) - log(2), Log1p(Expm1(u) / 2)),
         purposes=KERNELS),
    Rule("softplus", LogAddExp(u, v) - u, Softplus(v - u)),
    Rule("softplus", Log1p(exp(-Magnitude(u))) + Maximum(u, 0), Softplus(u), purposes=Purpose.SLOPES,
         regroups=True),
    Rule("softplus", v * Softplus(u) - w * u,
         _above(u, 0, Group(v - w) * u + v * Softplus(-u), v * Softplus(u) - w * u), it.w_varies, FORWARDS),
    Rule("nearer tail", Sigmoid(u) - Sigmoid(v),
         _above(u + v, 0, Sigmoid(-v) - Sigmoid(-u), Sigmoid(u) - Sigmoid(v)), purposes=KERNELS),
    Rule("nearer tail", Erfc(u) - Erfc(v), _above(u + v, 0, Erfc(u) - Erfc(v), Erfc(-v) - Erfc(-u)),
         purposes=KERNELS),
    Rule("nearer tail", erf(u) - erf(v),
         _above(u + v, 1, Erfc(v) - Erfc(u), _above(-1, u + v, Erfc(-u) - Erfc(-v), erf(u) - erf(v))),
         purposes=KERNELS),
    Rule("conjugate", _hypot - v, _above(v, Magnitude(u), u * Group(u / Group(_hypot + v)), _hypot - v),
         it.are_squares, when_differentiated=it.v_varies),
    Rule("conjugate", _root - v, _above(v * Magnitude(v), Magnitude(u), u / Group(_root + v), _root - v),
         when_differentiated=it.v_varies),
    Rule("expm1", v**n - 1, _above(v, 0, Expm1(n * log(v)), v**n - 1), it.is_fractional),
    Rule("common divisor", u / Group(u + v) - 1, -v / Group(u + v)),
    Rule("centred moment", _sum(u * v) - _sum(u) * _sum(v) / Size(AXES),
         _sum(Group(u - _sum(u) / Size(AXES)) * Group(v - _sum(v) / Size(AXES))), purposes=FORWARDS),
    Rule("infinite maximum", u + w * log(v), Select(Equal(Magnitude(u), S.Infinity), u, u + w * log(v)),
         it.is_a_log_sum_exp, Purpose.VALUES),
)  # fmt: skip

# Products that would be infinity times 0, and powers that would overflow before they are divided.
_PRODUCTS = (
    Rule("sigmoid", Group(1 + exp(u)) ** n, Sigmoid(-u) ** -n, it.is_reciprocal),
    Rule("softplus", Group(1 + exp(u)) ** n, exp(n * Softplus(u)), it.is_fractional),
    Rule("softplus", Sigmoid(u) ** n, exp(-n * Softplus(-u)), it.is_fractional, FORWARDS),
    Rule("sigmoid", exp(u) / Group(exp(u) + exp(v)), Sigmoid(u - v), it.neither_is_shifted),
    Rule("one exponential", exp(u) / Group(w * exp(u) + v), 1 / Group(w + v * exp(-u)), it.v_is_constant),
    Rule("sigmoid", Select(w, Sigmoid(u), Sigmoid(v)), Sigmoid(Select(w, u, v)), purposes=FORWARDS),
    Rule("sigmoid", exp(u) * Sigmoid(-u), Sigmoid(u)),
    Rule("one exponential", exp(u) * Sigmoid(v), exp(u - Softplus(-v)), it.v_falls_exponentially, KERNELS),
    Rule("sigmoid", exp(u) / Cosh(u), 2 * Sigmoid(2 * u)),
    Rule("sigmoid", exp(-u) / Cosh(u), 2 * Sigmoid(-2 * u)),
    Rule("tanh", Expm1(u) * Sigmoid(-u), tanh(u / 2)),
    Rule("tanh", Sinh(u) / Cosh(u), tanh(u)),
    Rule("tanh", Cosh(u) / Sinh(u), 1 / tanh(u)),
    Rule("expm1", exp(u) / Expm1(u), -1 / Expm1(-u)),
    Rule("expm1", exp(u) * Expm1(v), _above(v, 0, -exp(u + v) * Expm1(-v), exp(u) * Expm1(v)),
         it.may_overflow, KERNELS),
    Rule("erfcx", exp(u) * Erfc(v), _above(v, 0, exp(u - v**2) * Erfcx(v), exp(u) * Erfc(v)),
         it.may_overflow),
    Rule("erfcx", exp(u) / Erfc(v), _above(v, 0, exp(u + v**2) / Erfcx(v), exp(u) / Erfc(v))),
    Rule("log1p", Group(1 + u) ** n, exp(n * Log1p(u)), it.is_of_a_small_sum, FORWARDS),
    Rule("hypot", Group(u**2 + v**2) ** n, Hypot(u, v) ** (2 * n), it.are_squares,
         when_differentiated=it.both_may_vanish),
    *(Rule("xlogy", u**n * own, Select(Equal(u, 0), 0, u**n * own), it.multiplies_its_logarithm, FORWARDS)
      for own in (log(v), Group(w + log(v)), Group(w - log(v)))),
    Rule("xlogy", u**n * Log1p(v), Select(Equal(u, 0), 0, u**n * Log1p(v)),
         it.multiplies_its_log1p, FORWARDS),
    Rule("xlogy", w * log(v), Select(Both(Equal(w, 0), Equal(v, 0)), 0, w * log(v)), it.is_zero_times_a_pole,
         FORWARDS),
    Rule("xlogy", w * Log1p(v), Select(Both(Equal(w, 0), Equal(v, -1)), 0, w * Log1p(v)),
         it.is_zero_times_a_pole_of_log1p, FORWARDS),
    Rule("either sign", u / Group(Magnitude(u) + v), _above(u, 0, u / Group(u + v), u / Group(v - u)),
         purposes=Purpose.SLOPES),
    Rule("quotient first", u**n * v**-n, Group(u / v) ** n, it.is_a_power_of_a_ratio, FORWARDS),
    Rule("quotient first", w * v**-n, Group(w / v) * v ** Group(1 - n), it.divides_each_element,
         Purpose.GRADIENTS),
)  # fmt: skip

# Logarithms of what overflows, underflows or is close to 1.
_LOGARITHMS = (
    Rule("asinh", log(u + sqrt(Group(u**2 + 1))), Asinh(u)),
    Rule("acosh", log(u + sqrt(Group(u**2 - 1))), Acosh(u)),
    Rule("atanh", log(Group(1 + u) / Group(1 - u)), 2 * Atanh(u)),
    Rule("log1p", Acosh(1 + u), Log1p(u + sqrt(u) * sqrt(Group(u + 2)))),
    Rule("log2", Log2(u), log(u) / log(2), it.has_a_natural_logarithm),
    Rule("log1p", log(1 + u), Log1p(u)),
    Rule("softplus", Log1p(exp(u)), Softplus(u), it.may_overflow),
    Rule("softplus", log(exp(u) / 2 + S.Half), Softplus(u) - log(2)),
    Rule("softplus", log(Sigmoid(u)), -Softplus(-u)),
    Rule("softplus", Log1p(-Sigmoid(u)), -Softplus(u)),
    Rule("softplus", log(Sigmoid(u) - Sigmoid(v)), log(-Expm1(v - u)) - Group(Softplus(-u) + Softplus(v))),
    # No real u meets this test. A float does where the two branches differ by less than a rounding error.
    Rule("log softplus", log(Softplus(u)), Select(Equal(1 + exp(u), 1), u, log(Softplus(u)))),
    Rule("logaddexp", log(exp(u) + exp(v)), LogAddExp(u, v), it.neither_is_shifted),
    Rule("log1mexp", log(exp(u) - exp(v)), u + log(-Expm1(v - u))),
    Rule("log1mexp", log(-Expm1(u)), _log1mexp, purposes=KERNELS),
    Rule("log1mexp", Log1p(-exp(u)), _log1mexp, purposes=KERNELS),
    Rule("log1mexp", log(Expm1(u)), _above(u, 1, u + Log1p(-exp(-u)), log(Expm1(u))), purposes=KERNELS),
    Rule("log1p", Log1p(w * exp(u)), _above(u, 0, u + log(w + exp(-u)), Log1p(w * exp(u))), it.may_overflow),
    Rule("log cosh", log(Cosh(u)),
         _above(Magnitude(u), 1, Group(Magnitude(u) - log(2)) + Log1p(exp(-2 * Magnitude(u))),
                Log1p(2 * Sinh(u / 2) ** 2)), purposes=KERNELS),
    Rule("log cosh", Log1p(-tanh(u) ** 2), -2 * log(Cosh(u))),
    Rule("log sinh", log(Sinh(u)), _above(u, 1, Group(u - log(2)) + Log1p(-exp(-2 * u)), log(Sinh(u))),
         purposes=KERNELS),
    Rule("log tanh", log(tanh(u)), _above(u, 1, Log1p(-2 * Sigmoid(-2 * u)), log(tanh(u))), purposes=KERNELS),
    Rule("log erf", log(erf(u)), _above(u, S.Half, Log1p(-Erfc(u)), log(erf(u))), purposes=KERNELS),
    Rule("log erfc", log(Erfc(u)), _above(u, S.Half, _log_erfc, Log1p(-erf(u))), purposes=KERNELS),
    Rule("log erfc", log(Erfc(u) / 2), _above(u, 0, Group(_log_erfc) - log(2), Log1p(-Erfc(-u) / 2)),
         purposes=KERNELS),
    Rule("log of exp", log(w * exp(u)), u + log(w)),
    Rule("log of a product", log(w * v**n), log(w) + n * log(v), it.has_a_stable_logarithm),
    Rule("log of a power", log(w * v**n), log(w) + n * log(Magnitude(v)), it.is_an_even_power),
    Rule("log of a power", log(w * v**n), _above(v, 0, log(w) + n * log(v), log(w * v**n)), it.n_varies,
         is_final=False),
)  # fmt: skip

RULES = (*_SUMS, *_PRODUCTS, *_LOGARITHMS)
