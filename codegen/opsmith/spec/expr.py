"""The expression nodes of the spec language.

An expression is a SymPy tree of plain symbols (no assumptions), exact rationals, `pi`, `oo`, `Add`, `Mul`,
`Pow`, `exp`, `log`, `tanh`, `erf`, `sin`, `cos` and the nodes below. Ours are opaque to SymPy, whose
own `Piecewise`, `Max`, `Sum` and relations rewrite themselves in ways that change NaNs, kinks and digits.
An axis's symbol, used as a value, is its index.
"""

from collections.abc import Mapping

import sympy
from sympy import Expr, Function, S, Symbol
from sympy.printing.str import StrPrinter

Axes = frozenset[str]


class Group(Function):
    """Parentheses round a sum, so that SymPy neither distributes into it nor reorders across it."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return S.One


def group(expr: Expr) -> Expr:
    return Group(expr) if expr.is_Add else expr


class Expm1(Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return sympy.exp(self.args[0])


class Log1p(Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return 1 / Group(1 + group(self.args[0]))


class Sigmoid(Function):
    def fdiff(self, argindex: int = 1) -> Expr:
        return self * Sigmoid(-self.args[0])


class Softplus(Function):
    """log(1 + exp(x)), computed without overflow."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[0])


class Magnitude(Function):
    """`Abs`. Its slope at 0 is 0."""


class Maximum(Function):
    """`Max` of two values. It passes NaN on, and a tie gives each side half of the gradient."""


class Minimum(Function):
    """`Min` of two values, with the rules of `Maximum`."""


class Condition(Function):
    """A truth value; in arithmetic it counts as 1 or 0. Comparisons with NaN are false."""


class Less(Condition):
    pass


class LessEqual(Condition):
    pass


class Equal(Condition):
    pass


class Both(Condition):
    """`a & b`."""


class Either(Condition):
    """`a | b`."""


class Negation(Condition):
    """`~a`. Because of NaN, `~(a < b)` is not `b <= a`."""


class Select(Function):
    """`Select(condition, chosen, otherwise)`: one step of a `Piecewise`.

    The condition holds where it is not 0, so it may also be a bool tensor, a bool param or a named condition.
    """

    @classmethod
    def eval(cls, condition: Expr, chosen: Expr, otherwise: Expr) -> Expr | None:
        if condition.is_Number:
            return otherwise if condition.is_zero else chosen
        return chosen if chosen == otherwise else None


class AxisNode(Function):
    """A node whose arguments from `first_axis` on name axes, and are not values."""

    first_axis = 1

    @property
    def operands(self) -> tuple[Expr, ...]:
        return tuple(self.args[: self.first_axis])

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.args[self.first_axis :])


class Size(AxisNode):
    """`Size(axis)`."""

    first_axis = 0


class Reduction(AxisNode):
    """`Reduction(body, *axes)`, with the axes sorted by name. The body need not vary along them."""

    @classmethod
    def of(cls, body: Expr, axes: Axes) -> Expr:
        return cls(body, *map(Symbol, sorted(axes))) if axes else body

    @property
    def body(self) -> Expr:
        return self.args[0]


class SumOver(Reduction):
    """`Sum`. A `Mean` is this over the axes' sizes."""


class MaxOver(Reduction):
    """It passes NaN on, and tied maxima share the gradient evenly."""


class Partner(AxisNode):
    """`Partner(body, axis)`: the body at the other index of an axis of size 2."""


class Uniform(AxisNode):
    """`Uniform(seed, offset, *axes)`: a draw from [0, 1) for each element of the axes.

    With i the element's row-major index over the axes as listed, it is word i % 4 of Philox4x32-10 with
    the 64-bit key `seed` and the counter (i // 4, offset), each 64 bits, low word first: (word >> 8) / 2**24.
    """

    first_axis = 2

    def _sympystr(self, printer: StrPrinter) -> str:
        # SymPy's printer would take this, by its name, for its own uniform distribution.
        return f"Uniform({printer.stringify(self.args, ', ')})"


class Draw(Function):
    """`Draw(seed, offset, i)`: a `Uniform` with its element's index written out, made by lowering."""


def draw_of(uniform: Uniform) -> Expr:
    index = S.Zero
    for axis in map(Symbol, uniform.axes):
        index = group(index * Size(axis) + axis)
    return Draw(*uniform.operands, index)


def operands_of(expr: Expr) -> tuple[Expr, ...]:
    """The arguments of a node that are values."""
    return expr.operands if isinstance(expr, AxisNode) else tuple(expr.args)


def names_in(expr: Expr) -> frozenset[str]:
    """The names that an expression reads as values."""
    if expr.is_Symbol:
        return frozenset([expr.name])
    return frozenset().union(*map(names_in, operands_of(expr)))


def unevaluated(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """`xreplace`, but SymPy folds nothing."""
    if expr in values or not expr.args:
        return values.get(expr, expr)
    return expr.func(*(unevaluated(argument, values) for argument in expr.args), evaluate=False)


def axes_of(expr: Expr, scope: Mapping[str, Axes]) -> Axes:
    """The axes along which an expression varies. `scope` holds those of every name."""
    if expr.is_Symbol:
        return scope[expr.name]
    axes: Axes = frozenset().union(*(axes_of(operand, scope) for operand in operands_of(expr)))
    if isinstance(expr, Reduction):
        return axes.difference(expr.axes)
    return axes.union(expr.axes) if isinstance(expr, Uniform) else axes
