"""The scalar functions: one record each, from which they are parsed, differentiated and printed.

The checkers take no value from here. tests/ir/test_functions.py walks the table through all of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import sympy
from sympy import Expr, Function, Mul, S, cos, erf, exp, log, sin
from sympy.codegen.cfunctions import expm1, log1p

from opsmith.ir.algebra import product, ungroup
from opsmith.ir.expr import Both, Either, Equal, Less, Select, group


@dataclass(frozen=True)
class ScalarFunction:
    """The callables take the arguments, and `slopes` and `from_result` then the function's value."""

    node: type[Function]
    spellings: tuple[str, ...]  # The first is the one that is printed.
    cpp: str  # Its name in `Precise`, in runtime/device/functions.h.
    in_floats: Callable[..., float]  # Only to refuse a constant that is not real or is too large.
    in_sympy: Callable[..., Expr]
    # One for each argument. A `Select` with a branch of 0 keeps even a NaN gradient out of that branch.
    slopes: Callable[..., Sequence[Expr]]
    arguments: tuple[str, ...] = ("x",)
    typeset: str = ""  # Its name in LaTeX and MathML, if that is not its spelling.
    # The rest may be left out, at the cost of less being known about it.
    domain: Callable[..., Expr] | None = None  # It has a value only where this is positive,
    has_value_at_edge: bool = False  # or also where it is 0.
    is_positive: bool = False
    is_nonnegative: bool = False
    is_increasing: bool = False
    # Of one that is linear on either side of a kink: its values where its first argument is above and below
    # the other, or 0. Such a function is exact on integers, and `Integers` has it too.
    pieces: Callable[..., tuple[Expr, Expr]] | None = None
    inverse: type[Function] | None = None
    # Factors of its slope, each with what it equals, for a backward that may read only the result.
    from_result: Callable[..., Sequence[tuple[Expr, Expr]]] | None = None


class _Node(Function):
    """A function that SymPy leaves as it is written."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return FUNCTIONS[type(self)].slopes(*self.args, self)[argindex - 1]


class Expm1(_Node): ...


class Log1p(_Node): ...


class Sigmoid(_Node): ...


class Softplus(_Node): ...


class LogAddExp(_Node): ...


class Sinh(_Node): ...


class Cosh(_Node): ...


class Asinh(_Node): ...


class Acosh(_Node): ...


class Atanh(_Node): ...


class Erfc(_Node): ...


class Erfcx(_Node): ...


class Hypot(_Node): ...


class Atan2(_Node): ...


class Magnitude(_Node): ...


class Maximum(_Node): ...


class Minimum(_Node): ...


class tanh(_Node):
    """SymPy's own takes time exponential in its nesting. By this name, mpmath evaluates it on constants."""

    @classmethod
    def eval(cls, x: Expr) -> Expr | None:
        if x in (S.Zero, S.Infinity):
            return sympy.sign(x)
        return -cls(-x) if x.could_extract_minus_sign() else None


def _one_plus(value: Expr) -> Expr:
    """1 + n/d as (d + n)/d, so that the divisor can cancel."""
    divisor = 1 / Mul(
        *(factor for factor in Mul.make_args(value) if factor.is_Pow and factor.exp.is_negative)
    )
    return group(divisor + product(value, divisor)) / divisor


def _tanh_half(x: Expr, sign: int) -> Expr:
    """(1 + sign * tanh(x)) / 2, in a form that keeps its digits where that is small."""
    return Sigmoid(product(S(2 * sign), x))


def _half_at_a_tie(loses: Expr, a: Expr, b: Expr) -> Expr:
    return Select(loses, 0, Select(Equal(a, b), S.Half, 1))


def _atan2_slopes(y: Expr, x: Expr, _: Expr) -> list[Expr]:
    """0 at the origin, where it has none."""
    square = group(y) ** 2 + group(x) ** 2
    return [Select(Equal(square, 0), 0, side / group(square)) for side in (group(x), -group(y))]


def _logaddexp_slopes(a: Expr, b: Expr, _: Expr) -> list[Expr]:
    """Equal infinities tie, though their difference is NaN."""
    lead = group(a) - group(b)
    if not any(side.is_Rational for side in (a, b)):
        is_infinite = Either(Equal(a, S.Infinity), Equal(a, S.NegativeInfinity))
        lead = Select(Both(is_infinite, Equal(a, b)), 0, lead)
    return [Sigmoid(lead), Sigmoid(-group(lead))]


def _bell(x: Expr) -> Expr:
    return 2 * exp(-(group(x) ** 2)) / sympy.sqrt(S.Pi)


def _one_minus_square(x: Expr, exponent: Expr = S.One) -> Expr:
    """As two factors, which keep their digits near 1 and -1."""
    return group(1 - group(x)) ** exponent * group(1 + group(x)) ** exponent


def _erfcx_in_floats(x: float) -> float:
    return math.exp(x * x) * math.erfc(x) if x < 25 else 1 / (x * math.sqrt(math.pi))


_TABLE = (
    ScalarFunction(
        exp, ("exp",), "exp", math.exp, exp,
        slopes=lambda x, y: [y],
        is_positive=True, is_increasing=True, inverse=log,
    ),
    ScalarFunction(
        Expm1, ("expm1",), "expm1", math.expm1, expm1,
        slopes=lambda x, y: [exp(x)],
        is_increasing=True, from_result=lambda x, y: [(exp(x), _one_plus(y))],
    ),
    ScalarFunction(
        log, ("log",), "log", math.log, log,
        slopes=lambda x, y: [1 / group(x)],
        domain=lambda x: x, is_increasing=True, inverse=exp,
    ),
    ScalarFunction(
        Log1p, ("log1p",), "log1p", math.log1p, log1p,
        slopes=lambda x, y: [1 / group(1 + group(x))],
        domain=lambda x: 1 + group(x), is_increasing=True, inverse=Expm1,
        from_result=lambda x, y: [(1 + group(x), exp(ungroup(y)))],
    ),
    ScalarFunction(
        Sigmoid, ("sigmoid",), "sigmoid", lambda x: (1 + math.tanh(x / 2)) / 2, lambda x: 1 / (1 + exp(-x)),
        slopes=lambda x, y: [y * Sigmoid(-x)],
        is_positive=True, is_increasing=True, from_result=lambda x, y: [(Sigmoid(-x), _one_plus(-y))],
    ),
    ScalarFunction(
        Softplus, ("softplus",), "softplus",
        lambda x: max(x, 0) + math.log1p(math.exp(-abs(x))), lambda x: log(1 + exp(x)),
        slopes=lambda x, y: [Sigmoid(x)],
        is_positive=True, is_increasing=True, from_result=lambda x, y: [(Sigmoid(x), -Expm1(-y))],
    ),
    ScalarFunction(
        tanh, ("tanh",), "tanh", math.tanh, sympy.tanh,
        slopes=lambda x, y: [4 * _tanh_half(x, 1) * _tanh_half(x, -1)],
        is_increasing=True,
        from_result=lambda x, y: [(_tanh_half(x, sign), _one_plus(sign * y) / 2) for sign in (1, -1)],
    ),
    ScalarFunction(
        erf, ("erf",), "erf", math.erf, erf,
        slopes=lambda x, y: [_bell(x)],
        is_increasing=True,
    ),
    ScalarFunction(
        Erfc, ("erfc",), "erfc", math.erfc, sympy.erfc, slopes=lambda x, y: [-_bell(x)], is_positive=True,
    ),
    ScalarFunction(
        Erfcx, ("erfcx",), "erfcx", _erfcx_in_floats, lambda x: exp(x**2) * sympy.erfc(x),
        slopes=lambda x, y: [2 * group(group(x) * y - 1 / sympy.sqrt(S.Pi))],
        is_positive=True,
    ),
    ScalarFunction(
        LogAddExp, ("logaddexp",), "logaddexp",
        lambda a, b: max(a, b) + math.log1p(math.exp(-abs(a - b)) if a != b else 1),
        lambda a, b: log(exp(a) + exp(b)),
        slopes=_logaddexp_slopes, arguments=("a", "b"),
    ),
    ScalarFunction(
        Sinh, ("sinh",), "sinh", math.sinh, sympy.sinh,
        slopes=lambda x, y: [Cosh(x)],
        is_increasing=True,
    ),
    ScalarFunction(
        Cosh, ("cosh",), "cosh", math.cosh, sympy.cosh, slopes=lambda x, y: [Sinh(x)], is_positive=True,
    ),
    ScalarFunction(
        Asinh, ("asinh",), "asinh", math.asinh, sympy.asinh,
        slopes=lambda x, y: [1 / Hypot(x, 1)],
        is_increasing=True,
    ),
    ScalarFunction(
        Acosh, ("acosh",), "acosh", math.acosh, sympy.acosh,
        slopes=lambda x, y: [group(group(x) - 1) ** -S.Half * group(group(x) + 1) ** -S.Half],
        domain=lambda x: group(x) - 1, has_value_at_edge=True, is_nonnegative=True, is_increasing=True,
    ),
    ScalarFunction(
        Atanh, ("atanh",), "atanh", math.atanh, sympy.atanh,
        slopes=lambda x, y: [1 / _one_minus_square(x)],
        domain=_one_minus_square, is_increasing=True,
    ),
    ScalarFunction(
        Hypot, ("hypot",), "hypot", math.hypot, lambda a, b: sympy.sqrt(a**2 + b**2),
        slopes=lambda a, b, y: [Select(Equal(y, 0), 0, group(side) / y) for side in (a, b)],
        arguments=("a", "b"), is_nonnegative=True,
    ),
    ScalarFunction(sin, ("sin",), "sin", math.sin, sin, slopes=lambda x, y: [cos(group(x))]),
    ScalarFunction(cos, ("cos",), "cos", math.cos, cos, slopes=lambda x, y: [-sin(group(x))]),
    ScalarFunction(
        Atan2, ("atan2",), "atan2", math.atan2, sympy.atan2, slopes=_atan2_slopes, arguments=("y", "x"),
    ),
    ScalarFunction(
        Magnitude, ("Abs", "abs"), "abs", abs, sympy.Abs,
        slopes=lambda x, y: [Select(Less(0, x), 1, Select(Less(x, 0), -1, 0))],
        pieces=lambda x: (x, -group(x)),
    ),
    # These two pass NaN on.
    ScalarFunction(
        Maximum, ("Max",), "max", max, sympy.Max,
        slopes=lambda a, b, y: [_half_at_a_tie(Less(a, b), a, b), _half_at_a_tie(Less(b, a), a, b)],
        arguments=("a", "b"), typeset="max", pieces=lambda a, b: (a, b),
    ),
    ScalarFunction(
        Minimum, ("Min",), "min", min, sympy.Min,
        slopes=lambda a, b, y: [_half_at_a_tie(Less(b, a), a, b), _half_at_a_tie(Less(a, b), a, b)],
        arguments=("a", "b"), typeset="min", pieces=lambda a, b: (b, a),
    ),
)  # fmt: skip
FUNCTIONS = {function.node: function for function in _TABLE}
KINKED = tuple(function.node for function in _TABLE if function.pieces)
