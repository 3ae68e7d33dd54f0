"""The expression nodes of the spec language.

An expression is a SymPy tree of plain symbols (no assumptions), exact rationals, `pi`, `oo`, `Add`, `Mul`,
`Pow`, the nodes below, and those of functions.py and forms.py. Ours are opaque to SymPy, whose own
`Piecewise`, `Max`, `Sum` and relations rewrite themselves in ways that change NaNs, kinks and digits.
An axis's symbol, used as a value, is its index.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sympy import Expr, Function, S, Symbol
from sympy.printing.str import StrPrinter

Axes = frozenset[str]


class Group(Function):
    """Parentheses round a sum, so that SymPy neither distributes into it nor reorders across it."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return S.One


def group(expr: Expr) -> Expr:
    return Group(expr) if expr.is_Add else expr


class Condition(Function):
    """A truth value; in arithmetic it counts as 1 or 0. Comparisons with NaN are false."""


class Less(Condition): ...


class LessEqual(Condition): ...


class Equal(Condition): ...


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

    spelling: ClassVar[str]
    removes_axes: ClassVar[bool]
    first_axis = 1

    @property
    def operands(self) -> tuple[Expr, ...]:
        return tuple(self.args[: self.first_axis])

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.args[self.first_axis :])

    @property
    def as_written(self) -> tuple[Expr, ...]:
        """The arguments in the order in which a spec gives them."""
        return tuple(self.args)

    def result_axes(self, *operands: Axes) -> Axes:
        """The axes along which it varies, from those of each operand."""
        given: Axes = frozenset().union(*operands)
        return given.difference(self.axes) if self.removes_axes else given.union(self.axes)

    def lowered(self) -> Expr:
        """The same value in nodes that a kernel computes."""
        return self


class Size(AxisNode):
    """`Size(axis)`."""

    spelling, first_axis, removes_axes = "Size", 0, True


class Uniform(AxisNode):
    """`Uniform(seed, offset, *axes)`: a draw from [0, 1) for each element of the axes.

    With i the element's row-major index over the axes as listed, it is word i % 4 of Philox4x32-10 with
    the 64-bit key `seed` and the counter (i // 4, offset), each 64 bits, low word first: (word >> 8) / 2**24.
    """

    spelling, first_axis, removes_axes = "Uniform", 2, False

    def lowered(self) -> Expr:
        return Draw(*self.operands, flat_index(self.axes))

    def _sympystr(self, printer: StrPrinter) -> str:
        # SymPy's printer would take this, by its name, for its own uniform distribution.
        return f"Uniform({printer.stringify(self.args, ', ')})"


class Draw(Function):
    """`Draw(seed, offset, i)`: a `Uniform` with its element's index written out, made by lowering."""

    spelling = "Draw"


def flat_index(axes: Sequence[str]) -> Expr:
    """The row-major index over the axes."""
    index = S.Zero
    for axis in map(Symbol, axes):
        index = group(index * Size(axis) + axis)
    return index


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
    axes = [axes_of(operand, scope) for operand in operands_of(expr)]
    return expr.result_axes(*axes) if isinstance(expr, AxisNode) else frozenset().union(*axes)
