"""Small operations on expressions that leave the author's grouping as it is."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache

from sympy import Add, Expr, Mul, S, Symbol, exp

from opsmith.ir.expr import AxisNode, Group, Size, group, operands_of

# A kernel multiplies a power out up to this exponent, and leaves higher ones to pow().
LONGEST_PRODUCT = 16


def ungroup(expr: Expr) -> Expr:
    while isinstance(expr, Group):
        expr = expr.args[0]
    return expr


def product(*factors: Expr) -> Expr:
    result = Mul(*map(group, factors))
    if not result.is_Mul:
        return result
    # SymPy leaves exp(a - b) * exp(b - a) standing.
    kept = [f for f in result.args if not (isinstance(f, exp) and exp(-f.args[0]) in result.args)]
    return result if len(kept) == len(result.args) else Mul(*kept)


def quotient(dividend: Expr, divisor: Expr) -> Expr:
    """Factors that the two share go without a trace, whatever their form."""
    above, below = Mul.make_args(dividend), Mul.make_args(divisor)
    return Mul(*(f for f in above if f not in below), *(1 / group(f) for f in below if f not in above))


def with_operands(expr: Expr, operands: Iterable[Expr]) -> Expr:
    """The same node over other operands, with parentheses exactly where a sum needs them."""
    if isinstance(expr, Group):
        return group(*operands)
    if expr.is_Add or expr.is_Mul or expr.is_Pow:
        return expr.func(*map(group, operands))
    axes = map(Symbol, expr.axes) if isinstance(expr, AxisNode) else ()
    return expr.func(*map(ungroup, operands), *axes)


def map_operands(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    old = operands_of(expr)
    new = tuple(map(change, old))
    return expr if new == old else with_operands(expr, new)


def rebuilt(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """As `map_operands`, for a change that makes no sums: all parentheses stay where they are."""
    old = operands_of(expr)
    new = tuple(map(change, old))
    return expr if new == old else expr.func(*new, *expr.args[len(old) :])


def lowered(expr: Expr) -> Expr:
    expr = rebuilt(expr, lowered)
    return expr.lowered() if isinstance(expr, AxisNode) else expr


def nodes_of(expr: Expr) -> Iterator[Expr]:
    """Every value in an expression, parents first."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(operands_of(node))


def names_read(expr: Expr) -> list[str]:
    """The names that an expression reads, once for each occurrence and in a fixed order."""
    return [node.name for node in nodes_of(expr) if node.is_Symbol]


def reachable(roots: Iterable[str], reads: Mapping[str, Iterable[str]]) -> set[str]:
    """The keys of `reads` that the roots lead to, themselves included."""
    found: set[str] = set()
    pending = list(roots)
    while pending:
        name = pending.pop()
        if name in reads and name not in found:
            found.add(name)
            pending += reads[name]
    return found


@lru_cache(maxsize=1 << 14)
def node_count(expr: Expr) -> int:
    return 1 + sum(map(node_count, operands_of(expr)))


def as_power(expr: Expr) -> tuple[Expr, Expr]:
    """Base and exponent; `exp(u)` is a power of e."""
    if isinstance(expr, exp):
        return S.Exp1, expr.args[0]
    return (expr.base, expr.exp) if expr.is_Pow else (expr, S.One)


def summands(expr: Expr) -> list[Expr]:
    """The terms of a sum with its parentheses removed."""
    coefficient, rest = expr.as_coeff_Mul()
    rest = ungroup(rest)
    if not rest.is_Add:
        return [coefficient * rest]
    return [coefficient * term for argument in rest.args for term in summands(argument)]


def flat_sum(*parts: Expr) -> Expr:
    return Add(*(term for part in parts for term in summands(part)))


def is_negative(term: Expr) -> bool:
    """Whether it is written with a minus sign."""
    return bool(term.as_coeff_Mul()[0].is_extended_negative)


def terms_in_order(total: Expr) -> list[Expr]:
    """As a kernel adds them up."""
    return sorted(total.args, key=lambda term: (is_negative(term), not isinstance(term, Group)))


def is_reciprocal(expr: Expr) -> bool:
    return bool(expr.is_Pow and expr.exp.is_Rational and expr.exp < 0)


def size_of(axes: Iterable[str]) -> Expr:
    return Mul(*(Size(Symbol(axis)) for axis in sorted(axes)))
