"""What is known of an index: its terms, its cases, and the sizes of the axes that it runs along."""

from collections.abc import Iterator
from itertools import product

from sympy import Add, Expr, Mul, S, Symbol

from opsmith.derive.graph import Graph
from opsmith.derive.signs import signs_of
from opsmith.derive.terms import Guard
from opsmith.ir.algebra import names_read, nodes_of, ungroup
from opsmith.ir.expr import Axes, Both, Condition, Equal, Less, LessEqual, Select, Size, group, operands_of
from opsmith.ir.folding import margin_of
from opsmith.ir.forms import ArgTop, At
from opsmith.ir.functions import FUNCTIONS, KINKED, Floor, FloorDivide, Remainder, Saturate
from opsmith.spec.model import Bound

MOST_TERMS = 32
MOST_REMAINDERS = 8
NAMES_LOOKED_THROUGH = 8


def expanded(index: Expr, graph: Graph, depth: int = NAMES_LOOKED_THROUGH) -> Expr:
    """As a sum of products, through parentheses and through names that are no tensors."""
    index = ungroup(index)
    if depth and (definition := _formula_of(index, graph)) is not None:
        return expanded(definition, graph, depth - 1)
    if not (index.is_Add or index.is_Mul):
        return index
    parts = [expanded(part, graph, depth) for part in index.args]
    if index.is_Add:
        return Add(*parts)
    terms = [S.One]
    for part in parts:
        terms = [left * right for left, right in product(terms, Add.make_args(part))]
        if len(terms) > MOST_TERMS:
            return index
    return Add(*terms)


def _formula_of(name: Expr, graph: Graph) -> Expr | None:
    definition = graph.definition(name)
    is_opaque = definition is None or name.name in graph.variant.tensors or graph.is_staged(definition)
    return None if is_opaque else definition


def is_integer(expr: Expr, graph: Graph) -> bool:
    variant, expr = graph.variant, ungroup(expr)
    if expr.is_Symbol:
        if expr.name in variant.tensors:
            return not variant.tensors[expr.name].is_float
        if (line := graph.statements.get(expr.name)) is not None:
            return not line.is_float or is_integer(line.expr, graph)
        return expr.name in variant.loops or any(
            p.name == expr.name and not p.is_float for p in variant.params
        )
    if isinstance(expr, Select | At):
        return all(is_integer(part, graph) for part in (expr.args[:1] if expr.func is At else expr.args[1:]))
    is_power = expr.is_Pow and expr.exp.is_Integer and expr.exp > 0
    if is_power or isinstance(expr, (Add, Mul, FloorDivide, Remainder, *KINKED)):
        return all(is_integer(part, graph) for part in expr.args)
    return bool(expr.is_Integer) or isinstance(expr, Size | Condition | ArgTop | Saturate)


def is_within(index: Expr, size: Expr, graph: Graph) -> Expr:
    """The condition that an axis of this size has the index."""
    test = Both(LessEqual(0, index), Less(index, size))
    return test if is_integer(index, graph) else Both(test, Equal(Floor(index), index))


def axes_of_data(index: Expr, graph: Graph) -> Axes:
    """The axes along which an index follows a tensor, and not a formula."""
    names = [name for name in names_read(index) if name not in graph.variant.loops]
    return frozenset().union(
        *(
            graph.scope[name] if formula is None else axes_of_data(formula, graph)
            for name, formula in ((name, _formula_of(Symbol(name), graph)) for name in names)
        )
    )


def cases_of(factor: Expr) -> list[tuple[Guard, Expr]]:
    """The simpler values that a factor of an index takes, each with where it does. There may be none."""
    if isinstance(factor, Condition):
        test, values = factor, (S.One, S.Zero)
    elif isinstance(factor, Select):
        test, values = factor.args[0], factor.args[1:]
    elif isinstance(factor, KINKED) and (pieces := FUNCTIONS[factor.func].pieces):
        test, values = Less(0, margin_of(factor)), pieces(*factor.args)
    elif isinstance(factor, Remainder):
        return [((Equal(factor, value), True), value) for value in remainders_of(factor.args[1])]
    else:
        return []
    return [((test, holds), value) for holds, value in zip((True, False), values, strict=True)]


def remainders_of(divisor: Expr) -> list[Expr]:
    """All that there are, if they are few."""
    is_small = divisor.is_Integer and 0 < divisor <= MOST_REMAINDERS
    return [S(value) for value in range(divisor)] if is_small else []


def in_params(size: Expr, graph: Graph) -> Expr:
    """An integer with each size that the spec gives written out, so that equal ones can be compared."""
    given = _given_sizes(graph)
    while (written := size.xreplace(given)) != size:
        size = written
    return expanded(size, graph)


def _given_sizes(graph: Graph) -> dict[Expr, Expr]:
    sizes = {}
    for axis in graph.variant.axes:
        if axis.split:
            sizes[Size(Symbol(axis.split.sized))] = group(_value_of(axis.split.size))
        elif axis.size is not None and not axis.clip:
            sizes[Size(Symbol(axis.name))] = group(axis.size)
    return sizes


def _value_of(bound: Bound) -> Expr:
    return (Symbol(bound.param) if bound.param else S.Zero) + S(bound.offset)


def may_be_zero(coefficient: Expr, given: tuple[Guard, ...], graph: Graph) -> bool:
    """A call is refused if an axis's size divides by 0."""
    sizes = (axis.size for axis in graph.variant.axes if axis.size is not None)
    divisors = {factor for size in sizes for own in _divisors(size) for factor in Mul.make_args(ungroup(own))}
    return 0 in signs_of(coefficient, graph, given) and any(
        ungroup(factor) not in divisors and 0 in signs_of(factor, graph, given)
        for factor in Mul.make_args(coefficient)
    )


def _divisors(size: Expr) -> Iterator[Expr]:
    """Those that are met whichever branches are taken."""
    if isinstance(size, FloorDivide | Remainder):
        yield size.args[1]
    if not isinstance(size, Select | Condition):
        for operand in operands_of(size):
            yield from _divisors(operand)


def longest(candidates: Axes, read: Axes, graph: Graph) -> str:
    """The axis that is likeliest to be as long as those that are `read`, while the others are windows."""
    variant = graph.variant
    sources = _size_sources(graph)
    of_read = frozenset().union(*(sources[axis] for axis in read))

    def likelihood(axis: str) -> tuple[int, ...]:
        holders = [tensor for tensor in (*variant.inputs, *variant.results) if axis in tensor.loops]
        return (
            axis in read,
            bool(sources[axis] & read),
            len(sources[axis] & of_read) > 0,
            bool(sources[axis]),
            max((len(tensor.loops) for tensor in holders), default=0),
            any(tensor in variant.outputs for tensor in holders),
            -variant.loops.index(axis),
        )

    return max(candidates, key=likelihood)


def _size_sources(graph: Graph) -> dict[str, Axes]:
    """For each axis, those with whose size it grows. There are none if params alone give its size."""
    sources: dict[str, Axes] = {}
    for axis in graph.variant.axes:
        own = frozenset(axis.loops)
        if axis.size is not None:
            added = [loop for node in nodes_of(_growing_part(axis.size, graph)) for loop in _sized(node)]
            earlier = frozenset().union(*(sources[loop] for loop in added))
            own = own | earlier if earlier else earlier
        for loop in axis.loops:
            sources[loop] = frozenset() if axis.split and loop == axis.split.sized else own
    return sources


def _growing_part(size: Expr, graph: Graph) -> Expr:
    """Without what is subtracted, as a window's width is."""
    terms = [term.as_coeff_Mul() for term in Add.make_args(expanded(size, graph))]
    kept = [rest for number, rest in terms if number > 0]
    return Add(*(_growing_part(own.args[0], graph) if isinstance(own, FloorDivide) else own for own in kept))


def _sized(node: Expr) -> tuple[str, ...]:
    return node.axes if isinstance(node, Size) else ()
