"""The scalar functions: one record each, from which they are parsed, differentiated and printed.

The checkers take no value from here. tests/ir/test_functions.py walks the table through all of them.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import mpmath
import sympy
from sympy import AtomicExpr, Expr, Function, Mul, S, cos, erf, exp, log, sin
from sympy.codegen.cfunctions import expm1, log1p
from sympy.printing.str import StrPrinter

from opsmith.dtypes import ELEMENT_TYPES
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
    arguments: tuple[str, ...] = ("x",)  # An `n` is the order of a derivative, and a constant.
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
    # Of one that jumps: a value that is a whole number at each jump. It too is exact on integers.
    jumps: Callable[..., Expr] | None = None
    inverse: type[Function] | None = None
    # Factors of its slope, each with what it equals, for a backward that may read only the result.
    from_result: Callable[..., Sequence[tuple[Expr, Expr]]] | None = None


class _Node(Function):
    """A function that SymPy leaves as it is written."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return FUNCTIONS[type(self)].slopes(*self.args, self)[argindex - 1]

    @property
    def as_written(self) -> tuple[Expr, ...]:
        """The arguments as a spec gives them."""
        return tuple(self.args)


class Expm1(_Node): ...


class Log1p(_Node): ...


class Sigmoid(_Node): ...


class Softplus(_Node): ...


class Exp2(_Node): ...


class Log2(_Node): ...


class LogAddExp(_Node):
    def fdiff(self, argindex: int = 1) -> Expr:
        """Limits are taken of finite values only, and would stop at the test for infinities."""
        return Sigmoid(group(self.args[argindex - 1]) - group(self.args[2 - argindex]))


class Sinh(_Node): ...


class Cosh(_Node): ...


class Asinh(_Node): ...


class Acosh(_Node): ...


class Atanh(_Node): ...


class Erfc(_Node): ...


class Erfcx(_Node): ...


class ErfcxDerivative(_Node):
    """`ErfcxDerivative(n, x)`: the n-th. Written with `Erfcx`, each would cancel for large x."""


class Erfinv(_Node): ...


class LogGamma(_Node): ...


class Digamma(_Node): ...


class Polygamma(_Node): ...


class Tan(_Node): ...


class Asin(_Node): ...


class Acos(_Node): ...


class Atan(_Node): ...


class Hypot(_Node): ...


class Atan2(_Node): ...


class Magnitude(_Node): ...


class Maximum(_Node): ...


class Minimum(_Node): ...


class _Jumping(_Node):
    @classmethod
    def eval(cls, *arguments: Expr) -> Expr | None:
        """Constants are exact as written, and a kernel's rounding of them could cross a jump."""
        if all(x.is_Rational for x in arguments) and 0 not in arguments[1:]:
            return S(FUNCTIONS[cls].in_floats(*(Fraction(x.p, x.q) for x in arguments)))
        return None


class Floor(_Jumping): ...


class Ceiling(_Jumping): ...


class Round(_Jumping): ...


class Trunc(_Jumping): ...


class FloorDivide(_Jumping): ...


class Remainder(_Jumping): ...


class TypeName(AtomicExpr):
    """The second argument of a `Cast`. It is no value, reads no name and varies along no axis."""

    is_commutative = True
    name: str

    def __new__(cls, name: str) -> "TypeName":
        leaf: TypeName = super().__new__(cls)
        leaf.name = name
        return leaf

    def __getnewargs__(self) -> tuple[str]:
        return (self.name,)

    def _hashable_content(self) -> tuple[str]:
        return (self.name,)

    def _sympystr(self, _: StrPrinter) -> str:
        return self.name


class TypeOf(TypeName):
    """The type that the tensor `name`, which declares none, has in a call: the call's, or perhaps float32."""


class Cast(_Node):
    """`Cast(e, type)`: `e` rounded to a float type, and widened again. The gradient passes through."""

    @classmethod
    def eval(cls, value: Expr, target: Expr) -> Expr | None:
        return value if isinstance(value, cls) and value.args[1] == target else None


class Saturate(_Jumping):
    """`Saturate(e, least, largest)`, a cast to the integer type of that range: truncated, and 0 for NaN."""

    @classmethod
    def eval(cls, *arguments: Expr) -> Expr | None:
        value, least, largest = arguments
        return S(int(max(least, min(value, largest)))) if value.is_Number and value is not S.NaN else None

    @property
    def as_written(self) -> tuple[Expr, ...]:
        integers = (row for row in ELEMENT_TYPES.values() if not row.is_float)
        return self.args[0], TypeName(next(row.name for row in integers if row.limits == self.args[1:]))


class StopGradient(_Node):
    """`e`, taken as a constant when differentiating."""

    @classmethod
    def eval(cls, value: Expr) -> Expr | None:
        return value if value.is_number or isinstance(value, cls) else None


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
    radius = Hypot(y, x)
    return [Select(Equal(radius, 0), 0, side / radius**2) for side in (group(x), -group(y))]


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


def _erfcx_in_floats(n: float, x: float) -> float:
    """Its n-th derivative, by the parabolic cylinder function."""
    if x == math.inf:
        return 0.0
    u = mpmath.sqrt(2) * x
    scale = (-mpmath.sqrt(2)) ** int(n) * math.factorial(int(n)) * mpmath.sqrt(2 / mpmath.pi)
    return float(scale * (mpmath.exp(u * u / 4) * mpmath.pcfd(-n - 1, u) if x < 1e3 else u ** (-n - 1)))


def _erfcx_in_sympy(n: Expr, x: Expr) -> Expr:
    u = sympy.Dummy()
    return (exp(u**2) * sympy.erfc(u)).diff(u, n).subs(u, x)


def _polygamma_in_floats(n: float, x: float) -> float:
    """mpmath steps up to 0 by ones, and only the poles and the size matter."""
    return float(mpmath.psi(n, x if x > -100 else x % -1 - 100))


def _round_in_sympy(x: Expr) -> Expr:
    """One step at each 2k + 1/2, and one at each 2k - 1/2."""
    return sympy.ceiling(x / 2 - S.Half / 2) + sympy.floor(x / 2 + S.Half / 2)


def _saturate_in_floats(x: float, least: float, largest: float) -> float:
    return math.trunc(max(least, min(x, largest)))


def _trunc_in_sympy(x: Expr) -> Expr:
    return sympy.sign(x) * sympy.floor(abs(x))


def _flat(*arguments_and_value: Expr) -> list[Expr]:
    return [S.Zero for _ in arguments_and_value[1:]]


def _ratio(a: Expr, b: Expr) -> Expr:
    return group(a) / group(b)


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
        Erfcx, ("erfcx",), "erfcx", lambda x: _erfcx_in_floats(0, x), lambda x: exp(x**2) * sympy.erfc(x),
        slopes=lambda x, y: [ErfcxDerivative(1, x)],
        is_positive=True,
    ),
    ScalarFunction(
        ErfcxDerivative, ("erfcx_derivative",), "erfcx_derivative", _erfcx_in_floats, _erfcx_in_sympy,
        slopes=lambda n, x, y: [S.Zero, ErfcxDerivative(n + 1, x)], arguments=("n", "x"), typeset="Derfcx",
    ),
    ScalarFunction(
        Erfinv, ("erfinv",), "erfinv", lambda x: float(mpmath.erfinv(x)), sympy.erfinv,
        slopes=lambda x, y: [sympy.sqrt(S.Pi) * exp(y**2) / 2],
        domain=_one_minus_square, is_increasing=True, inverse=erf,
    ),
    # As in C, it is log |gamma(x)|. SymPy would multiply out the factorial of any integer.
    ScalarFunction(
        LogGamma, ("loggamma",), "lgamma", math.lgamma,
        lambda x: sympy.re(sympy.loggamma(x, evaluate=False), evaluate=False),
        slopes=lambda x, y: [Digamma(x)],
    ),
    ScalarFunction(
        Digamma, ("digamma",), "digamma", lambda x: _polygamma_in_floats(0, x),
        lambda x: sympy.polygamma(0, x, evaluate=False),
        slopes=lambda x, y: [Polygamma(1, x)],
    ),
    ScalarFunction(
        Polygamma, ("polygamma",), "polygamma", _polygamma_in_floats,
        lambda n, x: sympy.polygamma(n, x, evaluate=False),
        slopes=lambda n, x, y: [S.Zero, Polygamma(n + 1, x)], arguments=("n", "x"),
    ),
    ScalarFunction(
        Exp2, ("exp2",), "exp2", math.exp2, lambda x: 2**x,
        slopes=lambda x, y: [log(2) * y],
        is_positive=True, is_increasing=True, inverse=Log2,
    ),
    ScalarFunction(
        Log2, ("log2",), "log2", math.log2, lambda x: log(x) / log(2),
        slopes=lambda x, y: [1 / (log(2) * group(x))],
        domain=lambda x: x, is_increasing=True, inverse=Exp2,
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
        is_increasing=True, inverse=Asinh,
    ),
    ScalarFunction(
        Cosh, ("cosh",), "cosh", math.cosh, sympy.cosh, slopes=lambda x, y: [Sinh(x)], is_positive=True,
    ),
    ScalarFunction(
        Asinh, ("asinh",), "asinh", math.asinh, sympy.asinh,
        slopes=lambda x, y: [1 / Hypot(x, 1)],
        is_increasing=True, inverse=Sinh,
    ),
    ScalarFunction(
        Acosh, ("acosh",), "acosh", math.acosh, sympy.acosh,
        slopes=lambda x, y: [group(group(x) - 1) ** -S.Half * group(group(x) + 1) ** -S.Half],
        domain=lambda x: group(x) - 1, has_value_at_edge=True, is_nonnegative=True, is_increasing=True,
        inverse=Cosh,
    ),
    ScalarFunction(
        Atanh, ("atanh",), "atanh", math.atanh, sympy.atanh,
        slopes=lambda x, y: [1 / _one_minus_square(x)],
        domain=_one_minus_square, is_increasing=True, inverse=tanh,
    ),
    ScalarFunction(
        Hypot, ("hypot",), "hypot", math.hypot, lambda a, b: sympy.sqrt(a**2 + b**2),
        slopes=lambda a, b, y: [Select(Equal(y, 0), 0, group(side) / y) for side in (a, b)],
        arguments=("a", "b"), is_nonnegative=True,
    ),
    ScalarFunction(sin, ("sin",), "sin", math.sin, sin, slopes=lambda x, y: [cos(group(x))]),
    ScalarFunction(cos, ("cos",), "cos", math.cos, cos, slopes=lambda x, y: [-sin(group(x))]),
    ScalarFunction(Tan, ("tan",), "tan", math.tan, sympy.tan, slopes=lambda x, y: [group(1 + y**2)]),
    ScalarFunction(
        Asin, ("asin",), "asin", math.asin, sympy.asin,
        slopes=lambda x, y: [_one_minus_square(x, -S.Half)],
        domain=_one_minus_square, has_value_at_edge=True, is_increasing=True, inverse=sin,
    ),
    ScalarFunction(
        Acos, ("acos",), "acos", math.acos, sympy.acos,
        slopes=lambda x, y: [-_one_minus_square(x, -S.Half)],
        domain=_one_minus_square, has_value_at_edge=True, is_nonnegative=True, inverse=cos,
    ),
    ScalarFunction(
        Atan, ("atan",), "atan", math.atan, sympy.atan,
        slopes=lambda x, y: [1 / group(1 + group(x) ** 2)],
        is_increasing=True, inverse=Tan,
    ),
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
    ScalarFunction(Floor, ("floor",), "floor", math.floor, sympy.floor, slopes=_flat, jumps=lambda x: x),
    ScalarFunction(
        Ceiling, ("ceiling", "ceil"), "ceil", math.ceil, sympy.ceiling, slopes=_flat, jumps=lambda x: x,
    ),
    ScalarFunction(
        Round, ("round",), "round", round, _round_in_sympy, slopes=_flat, jumps=lambda x: group(x) + S.Half,
    ),
    ScalarFunction(
        Trunc, ("trunc",), "trunc", math.trunc, _trunc_in_sympy, slopes=_flat, jumps=lambda x: x,
    ),
    ScalarFunction(
        FloorDivide, ("//",), "floor_divide", operator.floordiv, lambda a, b: sympy.floor(a / b),
        slopes=_flat, arguments=("a", "b"), jumps=_ratio,
    ),
    ScalarFunction(
        Remainder, ("Mod",), "remainder", operator.mod, sympy.Mod,
        slopes=lambda a, b, y: [S.One, -FloorDivide(a, b)], arguments=("a", "b"), typeset="mod", jumps=_ratio,
    ),
    # In real numbers, which is how SymPy and the prover see it, a cast to a float changes nothing.
    ScalarFunction(
        Cast, ("Cast",), "cast", lambda e, _: e, lambda e, _: e,
        slopes=lambda e, target, y: [S.One, S.Zero], arguments=("e", "T"),
    ),
    ScalarFunction(
        Saturate, ("Cast",), "saturate", _saturate_in_floats,
        lambda e, least, largest: _trunc_in_sympy(sympy.Max(least, sympy.Min(e, largest))),
        slopes=_flat, arguments=("e", "least", "largest"), jumps=lambda e, *_: e,
    ),
    ScalarFunction(
        StopGradient, ("StopGradient",), "stop_gradient", lambda e: e, lambda e: e,
        slopes=_flat, arguments=("e",),
    ),
)  # fmt: skip
FUNCTIONS = {function.node: function for function in _TABLE}
# These take a type, or have a gradient that is not their slope.
CONVERSIONS = (Cast, Saturate, StopGradient)
KINKED = tuple(function.node for function in _TABLE if function.pieces)
JUMPING: tuple[type[Function], ...] = tuple(function.node for function in _TABLE if function.jumps)


def jump_position(expr: Expr) -> Expr:
    jumps = FUNCTIONS[expr.func].jumps
    assert jumps, "it is one of JUMPING"
    return jumps(*expr.args)
