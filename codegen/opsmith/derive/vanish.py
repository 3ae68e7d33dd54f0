"""Shows that a sum is zero by the forward's own identities, such as `Sum(x - mean) = 0`.

The test is sound and incomplete: it inlines a few names, multiplies out, and gives up past a fixed effort.
"""

from collections.abc import Mapping

from sympy import Add, Expr, Function, Mul, S, exp

from opsmith.derive.axis_rules import split_invariant
from opsmith.derive.graph import Graph
from opsmith.ir.algebra import names_read, node_count, size_of
from opsmith.ir.expr import Equal, Group, Select, flat_index, operands_of
from opsmith.ir.forms import At, SumOver

MOST_PRODUCTS = 400
MOST_NODES = 1500
HIGHEST_POWER = 4
# How many statements an identity may span: few are tried first, since they are cheaper and cancel sooner.
IDENTITY_SPANS = (3, 6, 12)


class _Indicator(Function):
    """1 where a condition holds, else 0."""

    def _eval_power(self, exponent: Expr) -> Expr | None:
        return self if exponent.is_positive else None


class _TooLargeError(Exception):
    pass


def vanishes(expr: Expr, definitions: Mapping[str, Expr], graph: Graph) -> bool:
    """Whether the expression is 0 everywhere once the given names are replaced by their definitions."""
    expansion = _Expansion(definitions, graph)
    try:
        return bool(expansion.numerator(expansion.of(expr)) == 0)
    except _TooLargeError:
        return False


def is_zero(expr: Expr, graph: Graph) -> bool:
    """Whether it vanishes with a few of the forward's definitions behind it, the latest first."""
    definitions: dict[str, Expr] = {}
    frontier = graph.definitions.keys() & names_read(expr)
    for span in IDENTITY_SPANS:
        while frontier and len(definitions) < span:
            latest = max(frontier, key=graph.position.__getitem__)
            definitions[latest] = graph.definitions[latest]
            frontier = frontier - {latest} | graph.definitions.keys() & names_read(definitions[latest])
        if (found := vanishes(expr, definitions, graph)) or not frontier:
            break
    return found


class _Expansion:
    """Writes expressions as sums of products, in which `Sum` is linear and `exp` splits."""

    def __init__(self, definitions: Mapping[str, Expr], graph: Graph) -> None:
        self.definitions = definitions
        self.graph = graph
        self.products_left = MOST_PRODUCTS
        self.known: dict[Expr, Expr] = {}

    def of(self, expr: Expr) -> Expr:
        if expr not in self.known:
            self.known[expr] = self._expanded(expr)
            if node_count(self.known[expr]) > MOST_NODES:
                raise _TooLargeError
        return self.known[expr]

    def numerator(self, expanded: Expr) -> Expr:
        """The expansion times the sums that it divides by."""
        terms = Add.make_args(expanded)
        highest: dict[Expr, Expr] = {}
        for factor in (factor for term in terms for factor in Mul.make_args(term)):
            if factor.is_Pow and factor.base.is_Add and factor.exp.is_Integer and factor.exp < 0:
                highest[factor.base] = max(highest.get(factor.base, S.Zero), -factor.exp)
        if not highest:
            return expanded
        denominator = Mul(*(base**exponent for base, exponent in highest.items()))
        return Add(*(self.of(term * denominator) for term in terms))

    def _expanded(self, expr: Expr) -> Expr:
        if expr.is_Symbol:
            return self.of(self.definitions[expr.name]) if expr.name in self.definitions else expr
        if isinstance(expr, At) and self.graph.is_pick(expr):
            chosen = Select(Equal(flat_index(expr.axes), expr.index), expr.body, 0)
            return self.of(SumOver.of(chosen, frozenset(expr.axes)))
        if isinstance(expr, Group):
            return self.of(expr.args[0])
        if not operands_of(expr) or expr.has(S.Infinity, S.NegativeInfinity):
            return expr
        operands = [self.of(operand) for operand in operands_of(expr)]
        if expr.is_Mul:
            return self._multiplied(operands)
        if expr.is_Pow and operands[1].is_Integer and 0 < operands[1] <= HIGHEST_POWER:
            return self._multiplied([operands[0]] * int(operands[1]))
        if isinstance(expr, exp):
            return Mul(*map(exp, Add.make_args(operands[0])))
        if isinstance(expr, Select):
            condition, chosen, otherwise = operands
            return otherwise + self._multiplied([_Indicator(condition), chosen - otherwise])
        if isinstance(expr, SumOver):
            return Add(*(self._summed(term, expr.axes) for term in Add.make_args(operands[0])))
        return expr.func(*operands, *expr.args[len(operands) :])

    def _multiplied(self, factors: list[Expr]) -> Expr:
        terms = [Mul(*(factor for factor in factors if not factor.is_Add))]
        for factor in (factor for factor in factors if factor.is_Add):
            self.products_left -= len(terms) * len(factor.args)
            if self.products_left < 0:
                raise _TooLargeError
            terms = [term * part for term in terms for part in factor.args]
        return Add(*terms)

    def _summed(self, term: Expr, axes: tuple[str, ...]) -> Expr:
        outside, inside = split_invariant(term, frozenset(axes), self.graph)
        varying = self.graph.axes(inside).intersection(axes)
        return outside * size_of(set(axes) - varying) * SumOver.of(inside, varying)
