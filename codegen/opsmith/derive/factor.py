"""Turns guarded terms into one compact expression."""

from collections import Counter
from collections.abc import Sequence

from sympy import Add, Expr, Mul, S

from opsmith.derive.graph import Graph
from opsmith.derive.terms import Term, branch, collected, guarded, is_everywhere, shared_guards
from opsmith.ir.algebra import product, quotient, ungroup
from opsmith.ir.expr import Axes, Select, group


def combined(terms: Sequence[Term], graph: Graph) -> Expr:
    """The sum of the terms, with shared factors taken out and opposite guards merged."""
    terms = collected(terms)
    if not terms:
        return S.Zero
    if shared := shared_guards(terms):
        return guarded(shared, combined([term.without(shared) for term in terms], graph))
    if len(terms) == 1:
        return ungroup(terms[0].value)
    common = common_factor([term.value for term in terms])
    # One name in each branch of a Select costs nothing, and reads better there.
    worthwhile = common != 1 and not (common.is_Atom and all(term.guards for term in terms))
    if worthwhile and is_everywhere(terms):
        return product(
            common, combined([Term(quotient(term.value, common), term.guards) for term in terms], graph)
        )
    parts = _factored([term.value for term in terms if not term.guards], graph)
    pending = [term for term in terms if term.guards]
    while pending:
        condition = pending[0].guards[0][0]
        sides = [combined(branch(pending, (condition, holds)), graph) for holds in (True, False)]
        parts.append(Select(condition, *sides))
        pending = [term for term in pending if all(own != condition for own, _ in term.guards)]
    return _sum_by_axes(parts, graph)


def _powers(value: Expr) -> dict[Expr, Expr]:
    """A product's factors, bar its number, as bases with rational exponents."""
    factors = Mul.make_args(value.as_coeff_Mul()[1])
    pairs = (
        factor.args if factor.is_Pow and factor.exp.is_Rational else (factor, S.One) for factor in factors
    )
    return {base: exponent for base, exponent in pairs if base != 1}


def common_factor(values: Sequence[Expr]) -> Expr:
    powers = [_powers(value) for value in values]
    numbers = {abs(value.as_coeff_Mul()[0]) for value in values}
    common = numbers.pop() if len(numbers) == 1 else S.One
    for base, first in powers[0].items():
        exponents = [own.get(base, S.Zero) for own in powers]
        if all(exponent * first > 0 and (exponent - first).is_Integer for exponent in exponents):
            common *= base ** min(exponents, key=abs)
    return common


def _factored(values: list[Expr], graph: Graph) -> list[Expr]:
    """Takes out, from some of the values, factors that save an operation at every element."""
    while True:
        holders = [
            [(base, exponent > 0) for base, exponent in _powers(value).items() if graph.axes(base) == axes]
            if (axes := graph.axes(value))
            else []
            for value in values
        ]
        for factor, uses in Counter(factor for held in holders for factor in held).most_common():
            sharing = [value for value, held in zip(values, holders, strict=True) if factor in held]
            if uses > 1 and (common := common_factor(sharing)) != 1:
                merged = product(
                    common, combined([Term(quotient(value, common)) for value in sharing], graph)
                )
                values = [merged, *(v for v, held in zip(values, holders, strict=True) if factor not in held)]
                break
        else:
            return values


def _sum_by_axes(parts: Sequence[Expr], graph: Graph) -> Expr:
    """Parts that vary along the same axes are added first, so that a row's parts are added once a row."""
    levels: dict[Axes, list[Expr]] = {}
    for part in parts:
        levels.setdefault(graph.axes(part), []).append(group(part))
    everything = frozenset().union(*levels)
    sums = [Add(*level) if axes == everything else group(Add(*level)) for axes, level in levels.items()]
    return Add(*sums)
