"""The slope across a guard: a branch that is taken only where two values are equal.

`Piecewise((0, x == 0), (x * log(t), True))` is smooth at x = 0, so its slope there is log(t), and not the 0
of the branch that is taken. Where both sides of a boundary meet the value on it with one slope, what the
branch lacks of that slope is added. A jump, a kink and a pole get nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sympy import Expr, Pow, S, factor_list, sign

from opsmith.derive.graph import Graph
from opsmith.derive.one_sided import HIGHEST_ORDER, STEP, TESTS, lacking_slope, on_side, plain
from opsmith.derive.signs import signs_of
from opsmith.ir.algebra import flat_sum, map_operands, node_count, nodes_of, ungroup, with_operands
from opsmith.ir.expr import AxisNode, Both, Condition, Equal, Group, Less, group, operands_of
from opsmith.ir.folding import margin_of
from opsmith.ir.forms import MaxOver, SumOver
from opsmith.ir.functions import FUNCTIONS, JUMPING, KINKED, Cast, Magnitude, Saturate, StopGradient
from opsmith.spec.model import Statement

MOST_NODES = 120
NAMES_LOOKED_THROUGH = 4


@dataclass(frozen=True)
class Boundary:
    """Where `variable` equals `place`. `test` says so in the forward's own words, and so rounds alike.

    With `total`, a sum such as a squared norm, that holds for all of its terms at once.
    """

    variable: Expr
    place: Expr
    test: Expr = field(compare=False)
    total: Expr | None = None

    @property
    def margin(self) -> Expr:
        return self.variable - group(self.place)


# For each node, the boundaries on which its selected branch lacks a part of the slope, each with that part.
Corrections = Mapping[Expr, Sequence[tuple[Boundary, Expr]]]


def corrections_of(lines: Iterable[Statement], graph: Graph) -> Corrections:
    values = (line.expr for line in lines if not line.is_shift)
    nodes = list(dict.fromkeys(node for value in values for node in reversed(list(nodes_of(value)))))
    tests: defaultdict[Boundary, list[Expr]] = defaultdict(list)
    for node in nodes:
        if type(node) in TESTS:
            for boundary in _boundaries(margin_of(node), Equal(*(*node.args, 0)[:2]), graph):
                tests[boundary].append(node)
    found = defaultdict(list)
    for boundary, own in tests.items():
        if _may_guard(own, graph):
            for node, slope in _lacking_slopes(nodes, boundary, own, graph):
                found[node].append((boundary, slope))
    return dict(found)


def _may_guard(tests: Sequence[Expr], graph: Graph) -> bool:
    """A lone `x > 0` puts its boundary with one side, and the mean that `Max` takes at a tie is right."""
    first, *others = tests
    if all(isinstance(test, KINKED) for test in tests):
        return False
    margin = ungroup(margin_of(first))
    return bool(others) or isinstance(first, Equal) or not signs_of(margin, graph) >= {-1, 1}


def _boundaries(margin: Expr, test: Expr, graph: Graph, depth: int = NAMES_LOOKED_THROUGH) -> list[Boundary]:
    """The ways in which a margin comes to be 0, in terms of the earliest values that they can be put in."""
    margin = ungroup(margin)
    if not graph.is_active(margin):
        return []
    coefficient, rest = margin.as_coeff_Mul()
    if coefficient != 1:
        return _boundaries(rest, test, graph, depth)
    # What never changes its sign has no slope at 0, and the chain rule through it may have no value there.
    is_signed = signs_of(margin, graph) >= {-1, 1}
    total = graph.definition(margin) or margin
    if isinstance(total, SumOver | MaxOver) and not is_signed:
        return [replace(b, test=test, total=total) for b in _boundaries(total.body, test, graph, depth)]
    if margin.is_Mul or (margin.is_Pow and margin.exp.is_number) or (not is_signed and not margin.is_Symbol):
        parts = () if isinstance(margin, AxisNode) else margin.args[:1] if margin.is_Pow else margin.args
        found = (b for part in parts for b in _boundaries(part, Equal(ungroup(part), 0), graph, depth))
        return list(dict.fromkeys(found))
    opened = _opened(margin, graph)
    if depth and opened != margin and (earlier := _boundaries(flat_sum(opened), test, graph, depth - 1)):
        return earlier
    is_polynomial = len(margin.free_symbols) == 1 and all(map(_is_low_power, nodes_of(margin)))
    if is_polynomial and (factors := [f for f, _ in factor_list(plain(margin))[1]])[1:]:
        return [b for part in factors for b in _boundaries(part, Equal(part, 0), graph, depth)]
    terms = [term.as_coeff_Mul() for term in (margin.args if margin.is_Add else [margin])]
    for factor, variable in sorted(terms if is_signed else [], key=lambda t: (node_count(t[1]), str(t[1]))):
        if variable.is_Mul:
            factor, variable = sign(factor), abs(factor) * variable
        place = flat_sum(variable, -group(margin) / factor)
        if roots := _roots(variable, place):
            # exp(u) == 1 is u == 0, and the other branch may read u too.
            inner, earlier = variable.args[0], []
            for root in roots:
                own = test if len(roots) == 1 else Both(test, Less(0, sign(root) * group(inner)))
                earlier += _boundaries(flat_sum(inner, -root), own, graph, depth)
            if earlier:
                return earlier
        lines = graph.statements.values()
        is_computed = variable.is_Symbol or any(variable in nodes_of(line.expr) for line in lines)
        if is_computed and graph.is_active(variable) and not place.has(variable):
            return [Boundary(variable, place, test)]
    return []


def _is_low_power(node: Expr) -> bool:
    if node.is_Pow:
        return node.base.is_Symbol and node.exp in range(2, HIGHEST_ORDER)
    return bool(node.is_Add or node.is_Mul or node.is_Symbol or node.is_Rational or isinstance(node, Group))


def _roots(expr: Expr, value: Expr) -> list[Expr]:
    """The simple numbers for its first argument that give a function or a power this value."""
    if isinstance(expr, Magnitude) and value.is_positive:
        return [value, -value]
    if expr.is_Pow and expr.exp.is_Rational and value.is_positive:
        root = value ** (1 / expr.exp)
        return [] if not root.is_Rational else [root, -root] if expr.exp.is_even else [root]
    if expr.func in FUNCTIONS and (function := FUNCTIONS[expr.func]).is_increasing:
        return [root for root in (S.Zero, S.One, S.Exp1) if function.in_sympy(root) == value]
    return []


def _opened(expr: Expr, graph: Graph) -> Expr:
    """With the names that it reads replaced by their definitions."""
    if isinstance(expr, AxisNode) or not graph.is_active(expr):
        return expr
    definition = graph.definition(expr)
    if definition is not None:
        return expr if isinstance(definition, AxisNode) else group(definition)
    return map_operands(expr, lambda operand: _opened(operand, graph))


def _lacking_slopes(
    nodes: Iterable[Expr], boundary: Boundary, tests: Sequence[Expr], graph: Graph
) -> Iterator[tuple[Expr, Expr]]:
    """Views each node just below the boundary, on it and just above it, as a function of `STEP` across it.

    A node without views counts as a variable of its own, which the chain rule allows of any. Only the
    boundary's own `tests` change sides, so that no other boundary adds the same slope again.
    """
    views = {boundary.variable: (group(boundary.place + STEP),) * 3}
    for node in nodes:
        if node == boundary.total and node.body in views:
            views[node] = views[node.body]
        if isinstance(node, Cast) and node.args[0] in views:
            views[node] = views[node.args[0]]
        if node in views or isinstance(node, AxisNode | StopGradient | Saturate):
            continue
        if (definition := graph.definition(node)) in views and (
            graph.is_active(node) or graph.is_condition(node)
        ):
            views[node] = views[definition]
        if views.keys().isdisjoint(operands_of(node)):
            continue
        operands = zip(*(views.get(operand, (operand,) * 3) for operand in operands_of(node)), strict=True)
        below, on, above = (
            on_side(
                with_operands(node, viewed),
                side if node in tests or isinstance(node, (Pow, *JUMPING)) else 0,
                graph,
            )
            for viewed, side in zip(operands, (-1, 0, 1), strict=True)
        )
        if max(map(node_count, (below, on, above))) > MOST_NODES:
            continue
        if not isinstance(node, Condition) and (slope := lacking_slope(below, on, above, graph)) != 0:
            on = group(on) + group(slope) * STEP
            yield node, slope
        views[node] = below, on, above
