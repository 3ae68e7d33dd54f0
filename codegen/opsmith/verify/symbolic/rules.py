"""Each scalar function of polynomials, in terms of the few kinds of atom.

No rule here is used before the case has settled the signs that it rests on.
"""

from collections.abc import Callable
from math import factorial

import sympy

from opsmith.ir import functions as fn
from opsmith.ir.signs import NONNEGATIVE, NONZERO, POSITIVE, ZERO
from opsmith.verify.symbolic import steps
from opsmith.verify.symbolic.case import Case, Undefined, is_almost_never_zero
from opsmith.verify.symbolic.compare import has_sign
from opsmith.verify.symbolic.functions import cos_and_sin, exp, log, odd, opaque, packed, power
from opsmith.verify.symbolic.poly import HALF, NOTHING, ONE, Kind, Poly
from opsmith.verify.symbolic.zero import is_zero

TWO = Poly.number(2)
MAX_SHIFT = 4


def _sigmoid(case: Case, argument: Poly) -> Poly:
    return (grown := exp(case, argument)) * power(case, ONE + grown, -1)


def _hypot(case: Case, a: Poly, b: Poly) -> Poly:
    square = a * a + b * b
    case.bounds.record(square, POSITIVE if any(side.is_number and side for side in (a, b)) else NONNEGATIVE)
    return power(case, square, HALF)


def _asinh(case: Case, x: Poly) -> Poly:
    root = _hypot(case, x, ONE)
    for side in (x, -x):
        case.bounds.learn(root + side, POSITIVE)
    return log(case, root + x)


def _acosh(case: Case, x: Poly) -> Poly:
    _require(case, x - ONE, NONNEGATIVE)
    case.bounds.learn(x + ONE, POSITIVE)
    root = power(case, x - ONE, HALF) * power(case, x + ONE, HALF)
    case.bounds.learn(x + root, POSITIVE)
    return log(case, x + root)


def _atanh(case: Case, x: Poly) -> Poly:
    return (log(case, ONE + x) - log(case, ONE - x)).scaled(HALF)


def _erf(case: Case, x: Poly) -> Poly:
    return _undone(Kind.ERFINV, x) or odd(case, Kind.ERF, x)


def _erfinv(case: Case, x: Poly) -> Poly:
    for side in (x, -x):
        _require(case, ONE + side, POSITIVE)
    return _undone(Kind.ERF, x) or odd(case, Kind.ERFINV, x)


def _undone(kind: Kind, value: Poly) -> Poly | None:
    """u, if the value is f(u) for the odd function of this kind."""
    for atom in value.atoms:
        for sign in (1, -1):
            if atom.kind is kind and value == Poly.atom(atom).scaled(sign):
                return atom.argument.scaled(sign)
    return None


def _erfcx(case: Case, order: Poly, x: Poly) -> Poly:
    lower, value = power(case, case.atoms.pi(), -HALF).scaled(-2), exp(case, x * x) * (ONE - _erf(case, x))
    for n in range(1, int(order.constant) + 1):
        lower, value = value.scaled(2 * n), (x * value).scaled(2) + lower
    return value


def _tan(case: Case, x: Poly) -> Poly:
    cos, sin = cos_and_sin(case, x)
    return sin * power(case, cos, -1)


def _atan(case: Case, x: Poly) -> Poly:
    right_angle = case.atoms.pi().scaled(HALF)
    if x in (ONE, -ONE):
        return (x * right_angle).scaled(HALF)
    for atom in case.atoms.of_kind(Kind.ATAN):
        for sign in (1, -1):
            is_candidate = atom.argument.axes == x.axes and atom.inner.isdisjoint(case.solved)
            if is_candidate and is_zero(case, x * atom.argument - Poly.number(sign)):
                if has_sign(case, x, ZERO):
                    return NOTHING
                turn = right_angle if has_sign(case, x, POSITIVE) else -right_angle
                return turn - Poly.atom(atom).scaled(sign)
    return odd(case, Kind.ATAN, x)


def _atan2(case: Case, y: Poly, x: Poly) -> Poly:
    if has_sign(case, x, POSITIVE):
        return _atan(case, y * power(case, x, -1))
    half_turn = case.atoms.pi().scaled(1 if has_sign(case, y, NONNEGATIVE) else -1)
    if has_sign(case, x, NONZERO):
        return _atan(case, y * power(case, x, -1)) + half_turn
    return NOTHING if has_sign(case, y, ZERO) else half_turn.scaled(HALF)


def _asin(case: Case, x: Poly) -> Poly:
    for side in (x, -x):
        _require(case, ONE + side, NONNEGATIVE)
    return _atan2(case, x, power(case, ONE - x, HALF) * power(case, ONE + x, HALF))


def _gamma_kin(case: Case, order: int, x: Poly) -> Poly:
    """The derivative of that order of digamma, whose own integral is that of order -1."""
    if case.signs(x) != POSITIVE and not is_almost_never_zero(x):
        is_pole = not has_sign(case, x, POSITIVE) and steps.is_whole(case, x)
        if is_pole:
            raise Undefined
    if order == -1 and x in (ONE, TWO):
        return NOTHING
    function = {-1: fn.LogGamma, 0: fn.Digamma}.get(order, fn.Polygamma)
    given = [Poly.number(order)] if order > 0 else []
    # f(x) = f(x + 1) - rise(x) holds wherever f(x) has a value, so the highest argument serves for all.
    known = {atom.argument for atom in case.atoms.of_kind(Kind.OPAQUE)}
    shifts = (
        n for n in range(MAX_SHIFT, 0, -1) if packed(case, function, *given, x + Poly.number(n)) in known
    )
    shift = next(shifts, 0)
    rises = [_rise(case, order, x + Poly.number(n)) for n in range(shift)]
    return opaque(case, function, *given, x + Poly.number(shift)) - Poly.total(rises)


def _rise(case: Case, order: int, x: Poly) -> Poly:
    if order == -1:
        return log(case, x if has_sign(case, x, POSITIVE) else -x)
    return power(case, x, -order - 1).scaled((-1) ** order * factorial(order))


def _saturate(case: Case, x: Poly, least: Poly, largest: Poly) -> Poly:
    if has_sign(case, x - largest, POSITIVE):
        return largest
    return least if has_sign(case, least - x, POSITIVE) else steps.trunc(case, x)


def _require(case: Case, value: Poly, wanted: frozenset[int]) -> None:
    if not case.holds(value, wanted):
        raise Undefined


# Of a function that is missing here it is only known that equal arguments give it equal values.
RULES: dict[object, Callable[..., Poly]] = {
    sympy.exp: exp,
    fn.Expm1: lambda case, x: exp(case, x) - ONE,
    fn.Exp2: lambda case, x: exp(case, x * log(case, TWO)),
    sympy.log: log,
    fn.Log1p: lambda case, x: log(case, ONE + x),
    fn.Log2: lambda case, x: log(case, x) * power(case, log(case, TWO), -1),
    fn.Sigmoid: _sigmoid,
    fn.Softplus: lambda case, x: log(case, ONE + exp(case, x)),
    fn.LogAddExp: lambda case, a, b: log(case, exp(case, a) + exp(case, b)),
    fn.Sinh: lambda case, x: (exp(case, x) - exp(case, -x)).scaled(HALF),
    fn.Cosh: lambda case, x: (exp(case, x) + exp(case, -x)).scaled(HALF),
    fn.tanh: lambda case, x: ONE - power(case, ONE + exp(case, x) ** 2, -1).scaled(2),
    fn.Asinh: _asinh,
    fn.Acosh: _acosh,
    fn.Atanh: _atanh,
    fn.Hypot: _hypot,
    sympy.erf: _erf,
    fn.Erfc: lambda case, x: ONE - _erf(case, x),
    fn.Erfcx: lambda case, x: _erfcx(case, NOTHING, x),
    fn.ErfcxDerivative: _erfcx,
    fn.Erfinv: _erfinv,
    fn.LogGamma: lambda case, x: _gamma_kin(case, -1, x),
    fn.Digamma: lambda case, x: _gamma_kin(case, 0, x),
    fn.Polygamma: lambda case, order, x: _gamma_kin(case, int(order.constant), x),
    sympy.cos: lambda case, x: cos_and_sin(case, x)[0],
    sympy.sin: lambda case, x: cos_and_sin(case, x)[1],
    fn.Tan: _tan,
    fn.Asin: _asin,
    fn.Acos: lambda case, x: case.atoms.pi().scaled(HALF) - _asin(case, x),
    fn.Atan: _atan,
    fn.Atan2: _atan2,
    fn.Floor: steps.floor,
    fn.Ceiling: steps.ceiling,
    fn.Round: steps.nearest,
    fn.Trunc: steps.trunc,
    fn.FloorDivide: steps.floor_divide,
    fn.Remainder: steps.remainder,
    fn.Saturate: _saturate,
    fn.StopGradient: lambda case, x: x,
}
