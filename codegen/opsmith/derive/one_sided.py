"""Values and slopes of an expression in `STEP`, as that goes to 0 from one side."""

from collections.abc import Iterator
from itertools import islice

from sympy import Expr, S, Symbol

from opsmith.derive.graph import Graph
from opsmith.derive.signs import signs_of
from opsmith.derive.vanish import is_zero
from opsmith.ir import expr as node
from opsmith.ir import functions as fn
from opsmith.ir.algebra import flat_sum, map_operands, nodes_of, ungroup, with_operands
from opsmith.ir.expr import Equal, Less, Select, group, operands_of
from opsmith.ir.folding import HOLDS_AT, decided, folded, margin_of
from opsmith.ir.functions import JUMPING, KINKED

STEP = Symbol("<step>")
_UNKNOWN = Symbol("<unknown>")
TESTS = (*HOLDS_AT, *KINKED)
HIGHEST_ORDER = 6
MOST_CONDITIONS = 4


class _NoLimitError(Exception):
    pass


def on_side(expr: Expr, side: int, graph: Graph) -> Expr:
    """One node where `STEP` is tiny and has the sign `side`. No condition in the result reads `STEP`."""
    if expr.is_Pow and side and not expr.exp.is_Integer:
        scale, power = ungroup(expr.base).as_independent(STEP, as_Add=False)
        if power.is_Pow and power.base == STEP and power.exp.is_even:
            return scale**expr.exp * (side * STEP) ** (power.exp * expr.exp)
    if (
        isinstance(expr, JUMPING)
        and expr.has(STEP)
        and (beside := _beside_jump(expr, side, graph)) is not None
    ):
        return beside
    if type(expr) not in TESTS or not expr.has(STEP):
        return folded(expr)
    if pieces := isinstance(expr, KINKED) and fn.FUNCTIONS[expr.func].pieces:
        first, second = pieces(*expr.args)
        above, below = (
            on_side(Less(*pair), side, graph) for pair in ((0, margin_of(expr)), (margin_of(expr), 0))
        )
        return Select(above, first, Select(below, second, group(first + second) / 2))
    gap = -margin_of(expr)
    given = ((Less(0, side * STEP), True),)
    try:
        if side and (truth := decided(expr, signs_of(gap, graph, given))) is not None:
            return truth
        orders = enumerate(islice(_derivatives(plain(gap)), HIGHEST_ORDER if side else 1))
        leading = next((side**order * value for order, value in orders if not is_zero(value, graph)), S.Zero)
    except _NoLimitError:
        leading = _UNKNOWN
    return folded(expr.func(0, _regrouped(leading)))


def _beside_jump(expr: Expr, side: int, graph: Graph) -> Expr | None:
    """None unless the function is sure to have a jump where `STEP` is 0."""
    position = fn.jump_position(expr)
    try:
        jump = next(_derivatives(plain(position)))
    except _NoLimitError:
        return None
    if not jump.is_Integer:
        return None
    is_division = len(expr.args) == 2
    step, place = (fn.Floor, jump) if is_division else (expr.func, _replaced(expr.args[0], {STEP: S.Zero}))
    above, below = (on_side(Less(*pair), side, graph) for pair in ((jump, position), (position, jump)))
    value = Select(above, step(place + S.Half), Select(below, step(place - S.Half), step(place)))
    return group(expr.args[0]) - value * group(expr.args[1]) if isinstance(expr, fn.Remainder) else value


def lacking_slope(below: Expr, on: Expr, above: Expr, graph: Graph, depth: int = MOST_CONDITIONS) -> Expr:
    """By how much the slope of both sides exceeds that of `on`: 0 unless they meet it with one slope."""
    if on in (below, above):
        return S.Zero
    views = (below, on, above)
    condition = next((atom for view in views for atom in _conditions(view)), None)
    try:
        if condition is None and (power := next(filter(None, map(_variable_power, views)), None)):
            # Of all the powers of a step, only the first has a slope that is finite and not 0.
            is_first = Equal(power.exp, 1)
            below, on, above = (_replaced(view, {power.exp: S.One} | _solved(is_first)) for view in views)
            return Select(is_first, lacking_slope(below, on, above, graph, depth), 0)
        if condition is None:
            left, right = (_slope_of_difference(side, on, graph) for side in (below, above))
            return _regrouped(right) if is_zero(left - right, graph) and not is_zero(right, graph) else S.Zero
        if depth == 0 or condition.has(_UNKNOWN):
            return S.Zero
    except _NoLimitError:
        return S.Zero
    slopes = []
    for facts in ({condition: S.One} | _solved(condition), {condition: S.Zero}):
        try:
            below, on, above = (_replaced(view, facts) for view in views)
            slopes.append(lacking_slope(below, on, above, graph, depth - 1))
        except _NoLimitError:
            slopes.append(S.Zero)
    return Select(condition, *slopes)


def _variable_power(expr: Expr) -> Expr | None:
    """A power whose exponent is not a number, and whose base is 0 where `STEP` is."""
    powers = (part for part in nodes_of(expr) if part.is_Pow and part.base.has(STEP))
    variable = (power for power in powers if not power.exp.is_number and not power.exp.has(STEP))
    return next((power for power in variable if next(_derivatives(power.base)) == 0), None)


def _conditions(expr: Expr) -> Iterator[Expr]:
    """The comparisons and flags that pick a branch, outside of reductions."""
    if type(expr) in HOLDS_AT:
        yield expr
    elif not isinstance(expr, node.AxisNode):
        flags = expr.args if isinstance(expr, node.Condition) else expr.args[: isinstance(expr, Select)]
        yield from (flag for flag in flags if flag.is_Symbol)
        for operand in expr.args:
            yield from _conditions(operand)


def _solved(condition: Expr) -> dict[Expr, Expr]:
    """The values that an equality gives to names, as far as its form shows."""
    if not isinstance(condition, Equal):
        return {}
    margin = ungroup(margin_of(condition).as_coeff_Mul()[1])
    while isinstance(margin, fn.Magnitude) or (margin.is_Pow and margin.exp.is_positive):
        margin = ungroup(margin.args[0])
    for factor, name in (term.as_coeff_Mul() for term in (margin.args if margin.is_Add else [margin])):
        if name.is_Symbol and not (value := flat_sum(name, -group(margin) / factor)).has(name):
            return {name: value}
    return {}


def _slope_of_difference(side: Expr, on: Expr, graph: Graph) -> Expr:
    """The limit of (side - on) / STEP, by l'Hopital's rule."""
    numerator, denominator = plain(group(side) - group(on)).as_numer_denom()
    pairs = zip(_derivatives(numerator), _derivatives(denominator * STEP), strict=False)
    for top, bottom in islice(pairs, HIGHEST_ORDER + 1):
        if not is_zero(bottom, graph):
            return top / bottom
        if not is_zero(top, graph):
            break
    raise _NoLimitError


def _derivatives(expr: Expr) -> Iterator[Expr]:
    """The value at 0, and then each derivative there."""
    while True:
        yield plain(_replaced(expr, {STEP: S.Zero}))
        expr = _settled(expr)
        if any(isinstance(part, Select) and part.has(STEP) for part in nodes_of(expr)):
            raise _NoLimitError
        expr = expr.diff(STEP)


def _settled(expr: Expr) -> Expr:
    """Without the choices whose test is clear of its boundary at 0, and so comes out alike nearby."""
    if isinstance(expr, node.AxisNode) or not expr.has(Select):
        return expr
    if isinstance(expr, Select) and type(test := expr.args[0]) in HOLDS_AT:
        margin = plain(_replaced(margin_of(test), {STEP: S.Zero}))
        if margin.is_Number and margin != 0 and (truth := _replaced(test, {STEP: S.Zero})).is_Number:
            return _settled(plain(expr.args[2 if truth == 0 else 1]))
    return expr.func(*map(_settled, expr.args))


def _replaced(expr: Expr, values: dict[Expr, Expr]) -> Expr:
    if expr in values or isinstance(expr, node.AxisNode):
        return values.get(expr, expr)
    if isinstance(expr, Select) and (condition := _replaced(expr.args[0], values)).is_Number:
        return _replaced(expr.args[2 if condition == 0 else 1], values)
    result = folded(map_operands(expr, lambda operand: _replaced(operand, values)))
    if result.has(S.NaN, S.ComplexInfinity, S.ImaginaryUnit):
        raise _NoLimitError
    return result


def plain(expr: Expr) -> Expr:
    """Without parentheses, so that SymPy's algebra sees through it."""
    expr = ungroup(expr)
    if expr in (S.Infinity, S.NegativeInfinity):
        raise _NoLimitError
    if not expr.args or isinstance(expr, node.AxisNode):
        return expr
    return expr.func(*map(plain, expr.args))


def _regrouped(expr: Expr) -> Expr:
    return with_operands(expr, map(_regrouped, operands_of(expr))) if operands_of(expr) else expr
