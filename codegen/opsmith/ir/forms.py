"""The forms across axes, in families. A form states here its axes, its adjoint and its lowering.

The checkers take no value from here. tests/ir/test_forms.py walks `FORMS` through all of them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from sympy import Expr, S, Symbol, Tuple

from opsmith.ir.algebra import flat_sum, rebuilt, size_of
from opsmith.ir.expr import Axes, AxisNode, Equal, Select, flat_index, group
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

    @property
    def differentiable(self) -> tuple[Expr, ...]:
        """The operands that take a gradient."""
        return (self.body,)

    def adjoint(self) -> Expr:
        """The gradient of `body`, linear in `UPSTREAM`, before it is summed over axes that `body` lacks.

        Those that depend on the operands' axes are in derive/moves.py.
        """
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
    """The body at `index` along its axes, or 0 where there is no such index.

    Here and below, several axes are the parts of a split one, and count as one in row-major order.
    """

    @property
    def index(self) -> Expr:
        raise NotImplementedError


class At(Read):
    """`At(body, index, *axes)`. The index may vary along any axis, these too."""

    spelling, stem, typeset = "At", "at", "at"
    first_axis, removes_axes = 2, True

    @property
    def index(self) -> Expr:
        return self.args[1]

    @property
    def as_written(self) -> tuple[Expr, ...]:
        return self.body, _as_one(self.args[2:]), self.index

    def result_axes(self, *operands: Axes) -> Axes:
        body, index = operands
        return body.difference(self.axes) | index

    def adjoint(self) -> Expr:
        """That of a pick, whose index adds no axis to the body's."""
        return UPSTREAM * Select(Equal(flat_index(self.axes), self.index), 1, 0)


class Partner(Read):
    """`Partner(body, axis)`: the body at the other index of an axis of size 2.

    A kernel holds both elements, so the read costs nothing.
    """

    spelling, stem, typeset = "Partner", "partner", "partner"
    removes_axes = False

    @property
    def index(self) -> Expr:
        return 1 - self.args[1]

    def result_axes(self, *operands: Axes) -> Axes:
        return operands[0]

    def adjoint(self) -> Expr:
        return Partner(UPSTREAM, self.args[1])


class Scatter(Form):
    """`Scatter(body, index, n, *axes)`, whose first n axes are its targets and the others its sources.

    At each index of the targets it is the sum, over the sources, of the body where `index` is that index.
    An axis may be both. The body and the index do not vary along a target that is no source.
    """

    spelling, stem, typeset = "Scatter", "scatter", "scatter"
    first_axis, removes_axes = 3, True

    @classmethod
    def of(cls, body: Expr, index: Expr, sources: Iterable[str], targets: Sequence[str]) -> Expr:
        return cls(body, index, len(targets), *map(Symbol, (*targets, *sorted(sources))))

    @property
    def index(self) -> Expr:
        return self.args[1]

    @property
    def targets(self) -> tuple[str, ...]:
        return self.axes[: int(self.args[2])]

    @property
    def sources(self) -> tuple[str, ...]:
        return self.axes[int(self.args[2]) :]

    @property
    def as_written(self) -> tuple[Expr, ...]:
        sources, targets = (_as_one([*map(Symbol, axes)]) for axes in (self.sources, self.targets))
        return self.body, sources, targets, self.index

    def result_axes(self, *operands: Axes) -> Axes:
        return super().result_axes(*operands).union(self.targets)


class Scan(Form):
    """h[i] = factor[i] * h[i - 1] + body[i] along its axes, from h[0] = body[0]."""

    removes_axes = False

    @property
    def factor(self) -> Expr:
        raise NotImplementedError


class CumSum(Scan):
    """`CumSum(body, *axes)`."""

    spelling, stem, typeset = "CumSum", "cumsum", "cumsum"

    @property
    def factor(self) -> Expr:
        return S.One

    @property
    def as_written(self) -> tuple[Expr, ...]:
        return self.body, _as_one(self.args[1:])


class Recurrence(Scan):
    """`Recurrence(body, factor, *axes)`."""

    spelling, stem, typeset = "Recurrence", "recurrence", "recurrence"
    first_axis = 2

    @property
    def factor(self) -> Expr:
        return self.args[1]

    @property
    def as_written(self) -> tuple[Expr, ...]:
        return self.factor, self.body, _as_one(self.args[2:])

    @property
    def differentiable(self) -> tuple[Expr, ...]:
        return self.body, self.factor


class ArgTop(Form):
    """`ArgTop(body, rank, *axes)`: the index of the (rank + 1)-th largest element, or -1 if there is none.

    Ties go to the lower index, and NaN is largest. The rank may vary along any axis, these too.
    """

    spelling, stem, typeset = "ArgTop", "argtop", "argtop"
    first_axis, removes_axes = 2, True

    @property
    def rank(self) -> Expr:
        return self.args[1]

    @property
    def as_written(self) -> tuple[Expr, ...]:
        return self.body, _as_one(self.args[2:]), self.rank

    def result_axes(self, *operands: Axes) -> Axes:
        body, rank = operands
        return body.difference(self.axes) | rank

    @property
    def differentiable(self) -> tuple[Expr, ...]:
        return ()


FORMS: tuple[type[Form], ...] = (SumOver, MaxOver, ProdOver, At, Partner, Scatter, CumSum, Recurrence, ArgTop)


def _as_one(axes: Sequence[Expr]) -> Expr:
    return axes[0] if len(axes) == 1 else Tuple(*axes)


def flipped(expr: Expr, axes: Sequence[str]) -> Expr:
    """The expression read from the last index to the first."""
    if is_flip(expr) and expr.axes == tuple(axes):
        return expr.body
    return At(expr, size_of(axes) - 1 - flat_index(axes), *map(Symbol, axes))


def is_flip(expr: Expr) -> bool:
    if not isinstance(expr, At):
        return False
    return bool(flat_sum(expr.index, flat_index(expr.axes), S.One) == size_of(expr.axes))


def is_reversed_scan(expr: Expr) -> bool:
    return is_flip(expr) and isinstance(expr.body, Scan) and expr.body.axes == expr.axes


def reduces(expr: Expr) -> bool:
    """Whether it is a form that needs other elements than those which a thread holds."""
    return isinstance(expr, Form) and not isinstance(expr, Partner)


def hoisted(
    expr: Expr,
    known: dict[Expr, Expr],
    name: Callable[[Form, bool], Expr],
    is_reduction: Callable[[Expr], bool] = reduces,
) -> Expr:
    """The expression with a name for each reduction, inner ones first. Equal ones share a name in `known`.

    `name` makes a statement of a new reduction, and is told whether that is the whole expression.
    """

    def visit(node: Expr, is_whole: bool = False) -> Expr:
        node = rebuilt(node, visit)
        if is_reduction(node) and node not in known:
            known[node] = name(node, is_whole)
        return known.get(node, node)

    return visit(expr, is_whole=True)
