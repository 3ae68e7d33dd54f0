"""When a rule whose pattern matches is worth applying. Each takes the values of the pattern's variables."""

from sympy import Add, Expr, S, exp

from opsmith.ir.algebra import is_negative
from opsmith.ir.expr import Select, Size, group
from opsmith.ir.forms import SumOver
from opsmith.ir.functions import Cosh, Erfc, Sigmoid
from opsmith.stabilise.context import Context

_HIGHEST_DIVIDED_POWER = 4


def always(context: Context, **_: Expr) -> bool:
    return True


def may_overflow(context: Context, u: Expr, **_: Expr) -> bool:
    return not context.is_bounded(u)


def neither_is_shifted(context: Context, u: Expr, v: Expr, **_: Expr) -> bool:
    return not (context.is_shifted(u) or context.is_shifted(v))


def has_no_minus(context: Context, u: Expr, **_: Expr) -> bool:
    """Picks one of u and -u, so that functions of both come out with one argument."""
    return not context.key(u).could_extract_minus_sign()


def is_reciprocal(context: Context, n: Expr, **_: Expr) -> bool:
    return bool(n.is_Integer and n < 0)


def is_fractional(context: Context, n: Expr, **_: Expr) -> bool:
    """Whether the power takes a logarithm and an exponential anyway."""
    return not (n.is_Rational and n.q <= 2)


def is_of_a_small_sum(context: Context, u: Expr, n: Expr, **_: Expr) -> bool:
    return not n.is_number and context.is_nonnegative(u)


def stands_beside_its_exponent(context: Context, u: Expr, rest: Expr, **_: Expr) -> bool:
    """As in `exp(u) - u - 1`, where the 1 would round u away."""
    return any(context.same(term, side) for term in Add.make_args(rest) for side in (u, -group(u)))


def n_varies(context: Context, n: Expr, **_: Expr) -> bool:
    return not n.is_number


def v_varies(context: Context, v: Expr, **_: Expr) -> bool:
    return bool(context.axes(v))


def v_is_constant(context: Context, u: Expr, v: Expr, **_: Expr) -> bool:
    return not context.axes(v) and may_overflow(context, u)


def v_falls_exponentially(context: Context, u: Expr, v: Expr, **_: Expr) -> bool:
    is_exponential = any(factor.logarithm is not None for factor in context.factors(v))
    return is_exponential and 1 not in context.signs(v) and may_overflow(context, u)


def w_varies(context: Context, w: Expr, **_: Expr) -> bool:
    return bool(context.axes(w))


def are_squares(context: Context, u: Expr, v: Expr, n: Expr = S.Half, **_: Expr) -> bool:
    """A root is taken only of a constant, where it costs nothing."""
    roots = [factor for side in (u, v) for factor in context.factors(side) if not factor.exponent.is_Integer]
    is_cheap = all(not context.axes(root.value) and context.is_nonnegative(root.base) for root in roots)
    return n in (S.Half, -S.Half) and is_cheap


def both_may_vanish(context: Context, u: Expr, v: Expr, **_: Expr) -> bool:
    return 0 in context.signs(u) and 0 in context.signs(v)


def multiplies_its_logarithm(context: Context, u: Expr, v: Expr, n: Expr, **_: Expr) -> bool:
    is_its_own = any(context.same(factor.base, u) for factor in context.factors(v))
    return is_its_own and context.is_positive(n) and 0 in context.signs(u)


def multiplies_its_log1p(context: Context, u: Expr, v: Expr, n: Expr, **_: Expr) -> bool:
    return multiplies_its_logarithm(context, u, 1 + v, n)


def is_zero_times_a_pole(context: Context, v: Expr, w: Expr, **_: Expr) -> bool:
    return 0 in context.signs(v) and 0 in context.signs(w) and v.free_symbols.isdisjoint(w.free_symbols)


def is_zero_times_a_pole_of_log1p(context: Context, v: Expr, w: Expr, **_: Expr) -> bool:
    return is_zero_times_a_pole(context, 1 + v, w)


def has_a_natural_logarithm(context: Context, u: Expr, **_: Expr) -> bool:
    """Whether a rule is likely to know it."""
    base = context.opened(u)
    is_one_plus = base.is_Add and S.One in context.terms(base)
    return is_one_plus or isinstance(base, Sigmoid | Cosh | Erfc) or exp in context.kinds(base)


def has_a_stable_logarithm(context: Context, v: Expr, w: Expr, n: Expr, **_: Expr) -> bool:
    base = context.opened(v)
    # A mean of exponentials is better shifted whole.
    is_total = isinstance(base, SumOver) and not is_negative(n)
    is_positive = context.is_nonnegative(v) if n.is_negative else context.is_positive(v)
    is_known = has_a_natural_logarithm(context, v) and is_positive and not is_total
    is_root = n.is_Rational and not n.is_Integer and not context.axes(w) and (base.is_Mul or base.is_Pow)
    return (w != 1 or n != 1) and bool(is_known or is_root)


def is_an_even_power(context: Context, v: Expr, w: Expr, n: Expr, **_: Expr) -> bool:
    return bool(n.is_Integer and n.is_even) and not context.axes(w) and not isinstance(v, Size)


def is_a_log_sum_exp(context: Context, u: Expr, v: Expr, **_: Expr) -> bool:
    """One that the author has shifted by the bare maximum."""
    maximum = -u if is_negative(u) else u
    terms = [context.opened(term) for term in context.terms(v)]
    bodies = [term.body if isinstance(term, SumOver) else term for term in terms]
    exponents = [own.exponent for body in bodies for own in context.factors(body) if own.base is S.Exp1]
    bases = [context.definition(factor.base) for factor in context.factors(maximum)]
    is_bare = not any(base.is_Add or isinstance(base, Select) for base in bases)
    return is_bare and context.is_maximum(maximum) and any(map(context.is_shifted, exponents))


def is_a_power_of_a_ratio(context: Context, v: Expr, n: Expr, **_: Expr) -> bool:
    return bool(n.is_Integer and n >= 2) and not isinstance(v, Size)


def divides_each_element(context: Context, v: Expr, w: Expr, n: Expr, **_: Expr) -> bool:
    """A row's divisor is left to be raised once for the row."""
    is_as_wide = context.axes(w) <= context.axes(v) and bool(w.free_symbols)
    return bool(n.is_Integer and 2 <= n <= _HIGHEST_DIVIDED_POWER) and is_as_wide and not isinstance(v, Size)
