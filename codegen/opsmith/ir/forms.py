"""The forms across axes, in families. A form states here its axes, its adjoint and its lowering.

The checkers take no value from here. tests/ir/test_forms.py walks `FORMS` through all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from sympy import Expr, Symbol

from opsmith.ir.algebra import rebuilt
from opsmith.ir.expr import Axes, AxisNode, Equal, Select, group
from opsmith.ir.functions import Maximum

# In an adjoint, the gradient of the form's result.
UPSTREAM = Symbol("<upstream>")


class Form(AxisNode):
    """A value made of `body`, its first argument, at other indices than the present ones."""

    stem: ClassVar[str]  # Starts the names that are made up for it, such as `sum_dy`.
    typeset: ClassVar[str]  # Its name in LaTeX and MathML: a word, or an operator of explain/notation.py.

    @property
    def body(self) -> Expr:
        return self.args[0]

    def adjoint(self) -> Expr:
        """The gradient of `body`, linear in `UPSTREAM`, before it is summed over axes that `body` lacks."""
        raise NotImplementedError


@dataclass(frozen=True)
class Monoid:
    """`cpp` names its struct in runtime/device/reduce.h."""

    cpp: str
    combine: Callable[[Expr, Expr], Expr]


SUM = Monoid("Sum", lambda a, b: group(a) + group(b))
MAXIMUM = Monoid("Maximum", Maximum)
PRODUCT = Monoid("Product", lambda a, b: group(a) * group(b))


class Reduce(Form):
    """`Reduce(body, *axes)`, with the axes sorted by name. The body need not vary along them.

    Kernels compute it as it is, with the monoid's struct.
    """

    monoid: ClassVar[Monoid]
    removes_axes = True

    @classmethod
    def of(cls, body: Expr, axes: Axes) -> Expr:
        return cls(body, *map(Symbol, sorted(axes))) if axes else body


class SumOver(Reduce):
    """A `Mean` is this over the axes' sizes."""

    spelling, stem, typeset, monoid = "Sum", "sum", "sum", SUM

    def adjoint(self) -> Expr:
        return UPSTREAM


class MaxOver(Reduce):
    """It passes NaN on, and tied maxima share the gradient evenly."""

    spelling, stem, typeset, monoid = "MaxOver", "max", "max", MAXIMUM

    def adjoint(self) -> Expr:
        # Never the stored maximum: that may have been rounded, and would then match no element.
        is_top = Equal(self.body, self)
        return UPSTREAM * Select(is_top, 1 / SumOver.of(Select(is_top, 1, 0), frozenset(self.axes)), 0)


class ProdOver(Reduce):
    spelling, stem, typeset, monoid = "ProdOver", "prod", "prod", PRODUCT

    def adjoint(self) -> Expr:
        """The product of the other elements, which an element of 0 cannot find by dividing."""
        is_zero, axes = Equal(self.body, 0), frozenset(self.axes)
        is_only_zero = Equal(SumOver.of(Select(is_zero, 1, 0), axes), 1)
        of_nonzeros = self.of(Select(is_zero, 1, self.body), axes)
        return UPSTREAM * Select(is_zero, Select(is_only_zero, of_nonzeros, 0), self / group(self.body))


class Read(Form):
    """The body at `index` along one axis, its last argument, or 0 where there is no such index.

    Along an axis of size 2 a kernel holds both elements, and a read of a known one costs nothing.
    """

    @property
    def index(self) -> Expr:
        raise NotImplementedError


class At(Read):
    """`At(body, index, axis)`, where the index does not vary along the axis."""

    spelling, stem, typeset = "At", "at", "at"
    first_axis, removes_axes = 2, True

    @property
    def index(self) -> Expr:
        return self.args[1]

    @property
    def as_written(self) -> tuple[Expr, ...]:
        return self.body, self.args[2], self.index

    def adjoint(self) -> Expr:
        return UPSTREAM * Select(Equal(self.args[2], self.index), 1, 0)

    def lowered(self) -> Expr:
        return SumOver(Select(Equal(self.args[2], self.index), self.body, 0), self.args[2])


class Partner(Read):
    """`Partner(body, axis)`: the body at the other index of an axis of size 2."""

    spelling, stem, typeset = "Partner", "partner", "partner"
    removes_axes = False

    @property
    def index(self) -> Expr:
        return 1 - self.args[1]

    def result_axes(self, given: Axes) -> Axes:
        return given

    def adjoint(self) -> Expr:
        return Partner(UPSTREAM, self.args[1])


FORMS: tuple[type[Form], ...] = (SumOver, MaxOver, ProdOver, At, Partner)


def reduces(expr: Expr) -> bool:
    """Whether it is a form whose result lacks its axes, and which a kernel therefore has to wait for."""
    return isinstance(expr, Form) and expr.removes_axes


def hoisted(expr: Expr, known: dict[Expr, Expr], name: Callable[[Form, bool], Expr]) -> Expr:
    """The expression with a name for each reduction, inner ones first. Equal ones share a name in `known`.

    `name` makes a statement of a new reduction, and is told whether that is the whole expression.
    """

    def visit(node: Expr, is_whole: bool = False) -> Expr:
        node = rebuilt(node, visit)
        if reduces(node) and node not in known:
            known[node] = name(node, is_whole)
        return known.get(node, node)

    return visit(expr, is_whole=True)
