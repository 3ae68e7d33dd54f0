"""The value and the slopes of each node that works element by element."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy

from opsmith.check.bounded import Bounded, as_truth, compared, neighbours, rounded, selected
from opsmith.check.formats import INTEGERS, Array, limits_of, nearest
from opsmith.ir import expr as nodes
from opsmith.ir import functions as fn
from opsmith.run.operand import numpy_type
from opsmith.verify.floats import special

Operands = Sequence[Bounded]


@dataclass(frozen=True)
class Rule:
    """`vjp(gradient, position, operands, result)` is the gradient of one operand; None if it takes none."""

    value: Callable[..., Bounded]
    vjp: Callable[[Bounded, int, Operands, Bounded], Bounded] | None


def _chain(gradient: Bounded, slope: Bounded) -> Bounded:
    """Only a branch that was not taken gives an exact zero, and its slope must not matter, even if NaN."""
    product = gradient * slope
    if (is_nan := np.isnan(product.value)).any():
        product = product.unchecked(is_nan & (np.abs(gradient.value) <= gradient.error))
    not_taken = (gradient.error == 0) & (gradient.value == 0)
    return selected(gradient.like(not_taken), gradient.like(0), product) if not_taken.any() else product


def _unary(value: Callable[[Bounded], Bounded], slope: Callable[[Bounded, Bounded], Bounded]) -> Rule:
    return Rule(value, lambda gradient, _, operands, result: _chain(gradient, slope(operands[0], result)))


def _product(*factors: Bounded) -> Bounded:
    return functools.reduce(operator.mul, factors)


def _vjp_product(gradient: Bounded, position: int, factors: Operands, _: Bounded) -> Bounded:
    return _chain(gradient, _product(*factors[:position], *factors[position + 1 :]))


def _power(base: Bounded, exponent: Bounded) -> Bounded:
    if exponent.value.size == 1 and (exponent.value % 1 == 0.5).all():
        # C's pow has a value at -inf, where a root has none.
        base = base.unchecked(base.value == -np.inf)
    result = base.through(lambda value: np.power(value, exponent.value))
    crosses_pole = (exponent.value < 0) & (np.abs(base.value) <= base.error)
    if exponent.value.size > 1 or exponent.error.any() or (2 * exponent.value % 1).any():
        # Not a matter of products and roots, so it may be computed as exp(exponent * log(base)).
        shift = np.abs(np.log(np.abs(base.value))) * 2 * exponent.argument_error()
        spread = np.abs(result.value) * np.expm1(shift)
        ordinary = np.isfinite(result.value) & (result.value != 0) & (exponent.value != 0)
        result = result.widened(np.where(ordinary, np.nan_to_num(spread, nan=np.inf), 0))
    return result.unchecked(crosses_pole)


def _vjp_power(gradient: Bounded, position: int, operands: Operands, result: Bounded) -> Bounded:
    base, exponent = operands
    if position == 1:
        return _chain(gradient, result * base.through(np.log))
    lowered = Bounded(exponent.value - 1, exponent.error, exponent.precision)
    return _chain(gradient, exponent * _power(base, lowered))


def _reciprocal(value: Bounded) -> Bounded:
    return _power(value, value.like(-1))


def _sigmoid(argument: Bounded) -> Bounded:
    return argument.through(lambda x: 1 / (1 + np.exp(-x)))


def _softplus(argument: Bounded) -> Bounded:
    return argument.through(lambda x: np.logaddexp(0, x))


def _erf_slope(argument: Bounded, _: Bounded) -> Bounded:
    scale = Bounded.constant(2 / math.sqrt(math.pi), argument.precision)
    return scale * (-(argument * argument)).through(np.exp)


def _erfinv_slope(_: Bounded, y: Bounded) -> Bounded:
    return Bounded.constant(math.sqrt(math.pi) / 2, y.precision) * (y * y).through(np.exp)


def _erfcx(x: Bounded, order: int = 0) -> Bounded:
    """A higher derivative comes from a recurrence, which loses a bit or two at each step."""
    result = x.through(lambda value: special.erfcx(value, order))
    return _loosened(result, (3**order - 1) * np.abs(result.value))


def _loosened(result: Bounded, size: Array) -> Bounded:
    """With the rounding of a function's terms that have this size."""
    share = result.precision.function_roundoffs * result.precision.roundoff
    return result.widened(share * np.nan_to_num(size, posinf=0))


def _gamma_kin(x: Bounded, function: Callable[[Array], Array], terms: int) -> Bounded:
    """Below 0 it has poles, and is a sum of its mirror image and a periodic function."""
    result = x.through(function)
    mirrored = np.abs(function(1 + np.abs(x.value))) + np.abs(function(np.full_like(x.value, 0.5)))
    size = terms * (np.abs(result.value) + np.where(x.value < 0, mirrored, 0))
    at_pole = np.abs(x.value - np.minimum(np.rint(x.value), 0)) <= x.argument_error()
    return _loosened(result, size).unchecked(at_pole)


def _polygamma(x: Bounded, order: int = 0) -> Bounded:
    return _gamma_kin(x, lambda value: special.polygamma(value, order), order + 1)


def _derivatives(function: Callable[[Bounded, int], Bounded]) -> Rule:
    """For a node whose first operand is the order."""

    def value(order: Bounded, x: Bounded, further: int = 0) -> Bounded:
        return function(x, int(order.value.item()) + further)

    return Rule(value, lambda gradient, _, operands, y: _chain(gradient, value(operands[0], operands[1], 1)))


def _increasing(function: Callable[[Array, Array], Array], a: Bounded, b: Bounded) -> Bounded:
    """A function that increases with both of its arguments."""
    value, a_error, b_error = function(a.value, b.value), a.argument_error(), b.argument_error()
    above, below = (function(a.value + way * a_error, b.value + way * b_error) for way in (1, -1))
    spread = np.maximum(np.abs(above - value), np.abs(below - value))
    return rounded(value, spread, a.precision.function_roundoffs, a, b)


def _logaddexp(a: Bounded, b: Bounded) -> Bounded:
    """It is a sum, of the larger and of up to log(2), and so may cancel."""
    result = _increasing(np.logaddexp, a, b)
    rest = np.log1p(np.exp(-np.abs(a.value - b.value)))
    return _loosened(result, rest)


def _vjp_logaddexp(gradient: Bounded, position: int, operands: Operands, _: Bounded) -> Bounded:
    own, other = operands[position], operands[1 - position]
    is_infinite_tie = own.like(np.isinf(own.value) & (own.value == other.value))
    return _chain(gradient, _sigmoid(selected(is_infinite_tie, own.like(0), own - other)))


def _hypot(a: Bounded, b: Bounded) -> Bounded:
    return _increasing(np.hypot, _magnitude(a), _magnitude(b))


def _vjp_hypot(gradient: Bounded, position: int, operands: Operands, result: Bounded) -> Bounded:
    slope = operands[position] * _reciprocal(result)
    return selected(_either(*operands), _chain(gradient, slope), gradient.like(0))


def _root_reciprocal(*factors: Bounded) -> Bounded:
    return _product(*(_reciprocal(factor.through(np.sqrt)) for factor in factors))


def _periodic(
    argument: Bounded, function: Callable[[Array], Array], slope: Callable[[Array], Array]
) -> Bounded:
    argument_error = argument.argument_error()
    spread = argument_error * (np.abs(slope(argument.value)) + argument_error)
    return rounded(function(argument.value), spread, argument.precision.function_roundoffs, argument)


def _sin(argument: Bounded) -> Bounded:
    return _periodic(argument, np.sin, np.cos)


def _cos(argument: Bounded) -> Bounded:
    return _periodic(argument, np.cos, np.sin)


def _tan(argument: Bounded) -> Bounded:
    crosses_pole = np.abs(np.cos(argument.value)) <= argument.argument_error()
    return argument.through(np.tan).unchecked(crosses_pole)


def _asin_slope(x: Bounded, _: Bounded) -> Bounded:
    return _root_reciprocal(x.like(1) - x, x.like(1) + x)


def _step(function: Callable[[Array], Array]) -> Rule:
    """Within rounding of a jump, either side is right."""

    def value(x: Bounded) -> Bounded:
        whole, above, below = map(function, (x.value, x.value + x.error, x.value - x.error))
        result = rounded(whole, np.maximum(above - whole, whole - below), None, x)
        return replace(result, options=neighbours(below, above))

    return Rule(value, _vjp_flat)


def roundings(x: Bounded, dtype: str) -> tuple[Array, Array, Array]:
    """The least, the true and the largest number of a float type that the value may be rounded to."""
    value, least = (np.abs(x.value), 0) if limits_of(numpy_type(dtype)).min > 0 else (x.value, -np.inf)
    below, above = np.maximum(value - x.error, least), value + x.error
    return nearest(below, dtype), nearest(value, dtype), nearest(above, dtype)


def cast(x: Bounded, dtype: str) -> Bounded:
    """To a float type. Within rounding of the middle between two of its numbers, either is right."""
    below, value, above = roundings(x, dtype)
    return rounded(value, np.maximum(above - value, value - below), None, x).unchecked(np.isinf(x.error))


def _saturate(x: Bounded, least: Bounded, largest: Bounded) -> Bounded:
    """The limits may have been rounded to floats, and are found again from their powers of two."""
    top = 2 ** round(math.log2(largest.value.item() + 1))
    return x.truncated(-top if least.value.item() else 0, top - 1)


def _vjp_flat(gradient: Bounded, *_: object) -> Bounded:
    return gradient.like(0)


def _divided(divide: Callable[[Array, Array], Array], a: Array, b: Array, *, are_integers: bool) -> Array:
    return np.where(b == 0, 0, divide(a, b)) if are_integers else divide(a, b)


def _jumps_crossed(a: Bounded, b: Bounded) -> Array:
    """By how much `a // b` may move with the errors of both."""
    if not (a.error.any() or b.error.any()):
        return np.zeros_like(a.value + b.value)
    whole = a.value // b.value
    corners = [(a.value + i * a.error) // (b.value + j * b.error) for i in (1, -1) for j in (1, -1)]
    moves = np.where((a.error > 0) | (b.error > 0), np.abs(np.array(corners) - whole).max(0), 0)
    return np.where((b.error > 0) & (np.abs(b.value) <= b.error), np.inf, moves)


def _floor_divide(a: Bounded, b: Bounded) -> Bounded:
    """Only a quotient so large that the type has no odd numbers there is rounded."""
    whole = _divided(np.floor_divide, a.value, b.value, are_integers=a.precision is INTEGERS)
    rounding = np.trunc(2 * a.precision.roundoff * np.abs(whole)) * 2
    return rounded(whole, _jumps_crossed(a, b) + rounding, None, a, b)


def _remainder(a: Bounded, b: Bounded) -> Bounded:
    rest = _divided(np.remainder, a.value, b.value, are_integers=a.precision is INTEGERS)
    crossed, whole = _jumps_crossed(a, b), np.nan_to_num(np.abs(a.value // b.value), posinf=0)
    spread = a.error + (whole + 1) * b.error + np.where(crossed > 0, np.abs(b.value), 0)
    return rounded(rest, np.where(np.isfinite(crossed), spread, np.inf), 1, a, b)


def _vjp_remainder(gradient: Bounded, position: int, operands: Operands, _: Bounded) -> Bounded:
    return _chain(gradient, -_floor_divide(*operands)) if position else gradient


def _atan2(y: Bounded, x: Bounded) -> Bounded:
    y_error, x_error, radius = y.argument_error(), x.argument_error(), np.hypot(y.value, x.value)
    angle = np.arctan2(y.value, x.value)
    sideways = np.abs(np.cos(angle)) * y_error + np.abs(np.sin(angle)) * x_error
    spread = np.where(sideways > 0, sideways / np.maximum(radius - np.hypot(y_error, x_error), 0), 0)
    # On the cut the sign of a zero decides, which is not promised of a computed one.
    crosses_cut = (x.value <= x.error) & (np.abs(y.value) <= y.error)
    return rounded(angle, spread, y.precision.function_roundoffs, y, x).unchecked(crosses_cut)


def _vjp_atan2(gradient: Bounded, position: int, operands: Operands, _: Bounded) -> Bounded:
    y, x = operands
    slope = (x, -y)[position] * _reciprocal(y * y + x * x)
    return selected(_either(y, x), _chain(gradient, slope), gradient.like(0))


def _magnitude(argument: Bounded) -> Bounded:
    return Bounded(np.abs(argument.value), argument.error, argument.precision)


def _vjp_magnitude(gradient: Bounded, _: int, operands: Operands, result: Bounded) -> Bounded:
    argument, zero = operands[0], gradient.like(0)
    if_not_positive = selected(compared(np.less, argument, zero), -gradient, zero)
    return selected(compared(np.greater, argument, zero), gradient, if_not_positive)


def _extreme(pick: Callable[[Array, Array], Array], wins: Callable[[Array, Array], Array]) -> Rule:
    def value(left: Bounded, right: Bounded) -> Bounded:
        picked = selected(compared(wins, left, right), left, right)
        error = np.minimum(picked.error, np.maximum(left.error, right.error))
        return rounded(pick(left.value, right.value), error, None, left, right)

    def vjp(gradient: Bounded, position: int, operands: Operands, _: Bounded) -> Bounded:
        own, other = operands[position], operands[1 - position]
        if_tied = selected(compared(np.equal, own, other), _chain(gradient, own.like(0.5)), own.like(0))
        return selected(compared(wins, own, other), gradient, if_tied)

    return Rule(value, vjp)


def _vjp_select(gradient: Bounded, position: int, operands: Operands, _: Bounded) -> Bounded:
    zero = gradient.like(0)
    return selected(operands[0], gradient if position == 1 else zero, gradient if position == 2 else zero)


def _both(*conditions: Bounded) -> Bounded:
    return functools.reduce(lambda a, b: as_truth(selected(a, as_truth(b), a.like(0))), conditions)


def _either(*conditions: Bounded) -> Bounded:
    return _negation(_both(*map(_negation, conditions)))


def _negation(condition: Bounded) -> Bounded:
    return compared(np.equal, condition, condition.like(0))


RULES: dict[type, Rule] = {
    nodes.Group: Rule(lambda operand: operand, lambda gradient, *_: gradient),
    sympy.Add: Rule(lambda *terms: functools.reduce(operator.add, terms), lambda gradient, *_: gradient),
    sympy.Mul: Rule(_product, _vjp_product),
    sympy.Pow: Rule(_power, _vjp_power),
    sympy.exp: _unary(lambda x: x.through(np.exp), lambda x, y: y),
    fn.Expm1: _unary(lambda x: x.through(np.expm1), lambda x, y: x.through(np.exp)),
    sympy.log: _unary(lambda x: x.through(np.log), lambda x, y: _reciprocal(x)),
    fn.Log1p: _unary(lambda x: x.through(np.log1p), lambda x, y: _reciprocal(x.like(1) + x)),
    fn.tanh: _unary(lambda x: x.through(np.tanh), lambda x, y: y.like(1) - y * y),
    sympy.erf: _unary(lambda x: x.through(special.erf), _erf_slope),
    fn.Erfc: _unary(lambda x: x.through(special.erfc), lambda x, y: -_erf_slope(x, y)),
    fn.Erfcx: _unary(_erfcx, lambda x, y: _erfcx(x, 1)),
    fn.ErfcxDerivative: _derivatives(_erfcx),
    fn.Erfinv: _unary(lambda x: x.through(special.erfinv), _erfinv_slope),
    fn.LogGamma: _unary(lambda x: _gamma_kin(x, special.lgamma, 1), lambda x, y: _polygamma(x)),
    fn.Digamma: _unary(_polygamma, lambda x, y: _polygamma(x, 1)),
    fn.Polygamma: _derivatives(_polygamma),
    fn.Exp2: _unary(lambda x: x.through(np.exp2), lambda x, y: y * x.like(2).through(np.log)),
    fn.Log2: _unary(lambda x: x.through(np.log2), lambda x, y: _reciprocal(x * x.like(2).through(np.log))),
    fn.LogAddExp: Rule(_logaddexp, _vjp_logaddexp),
    fn.Sinh: _unary(lambda x: x.through(np.sinh), lambda x, y: x.through(np.cosh)),
    fn.Cosh: _unary(lambda x: x.through(np.cosh), lambda x, y: x.through(np.sinh)),
    fn.Asinh: _unary(lambda x: x.through(np.arcsinh), lambda x, y: _reciprocal(_hypot(x, x.like(1)))),
    fn.Acosh: _unary(
        lambda x: x.through(np.arccosh), lambda x, y: _root_reciprocal(x - x.like(1), x + x.like(1))
    ),
    fn.Atanh: _unary(
        lambda x: x.through(np.arctanh), lambda x, y: _reciprocal((x.like(1) - x) * (x.like(1) + x))
    ),
    fn.Hypot: Rule(_hypot, _vjp_hypot),
    fn.Sigmoid: _unary(_sigmoid, lambda x, y: y * _sigmoid(-x)),
    fn.Softplus: _unary(_softplus, lambda x, y: _sigmoid(x)),
    sympy.sin: _unary(_sin, lambda x, y: _cos(x)),
    sympy.cos: _unary(_cos, lambda x, y: -_sin(x)),
    fn.Tan: _unary(_tan, lambda x, y: y.like(1) + y * y),
    fn.Asin: _unary(lambda x: x.through(np.arcsin), _asin_slope),
    fn.Acos: _unary(lambda x: x.through(np.arccos), lambda x, y: -_asin_slope(x, y)),
    fn.Atan: _unary(lambda x: x.through(np.arctan), lambda x, y: _reciprocal(x.like(1) + x * x)),
    fn.Floor: _step(np.floor),
    fn.Ceiling: _step(np.ceil),
    fn.Round: _step(np.rint),
    fn.Trunc: _step(np.trunc),
    fn.FloorDivide: Rule(_floor_divide, _vjp_flat),
    fn.Remainder: Rule(_remainder, _vjp_remainder),
    fn.Cast: Rule(cast, lambda gradient, *_: gradient),
    fn.Saturate: Rule(_saturate, None),
    fn.StopGradient: Rule(lambda x: x, _vjp_flat),
    fn.Atan2: Rule(_atan2, _vjp_atan2),
    fn.Magnitude: Rule(_magnitude, _vjp_magnitude),
    fn.Maximum: _extreme(np.maximum, np.greater),
    fn.Minimum: _extreme(np.minimum, np.less),
    nodes.Select: Rule(selected, _vjp_select),
    nodes.Less: Rule(functools.partial(compared, np.less), None),
    nodes.LessEqual: Rule(functools.partial(compared, np.less_equal), None),
    nodes.Equal: Rule(functools.partial(compared, np.equal), None),
    nodes.Both: Rule(_both, None),
    nodes.Either: Rule(_either, None),
    nodes.Negation: Rule(_negation, None),
}
