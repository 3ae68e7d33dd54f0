"""The nodes by which a kernel reaches elements other than its own. runtime/device/table.h computes them.

A *table* is an array that is read at computed indices along some axes. Along its other axes it follows the
kernel's loops, by an *offset* that the schedule supplies as it does an index.
"""

from sympy import Expr, Function

from opsmith.ir.expr import Condition


class Within(Condition):
    """`Within(index, size)`: whether 0 <= index < size."""


class Shifted(Function):
    """`Shifted(size, place, stride, shift)`: the index place * stride + shift, if that is within `size`.

    A fifth argument is a condition without which the element is not used.
    """


class TableRead(Function):
    """A node whose arguments start with a table and its offset."""

    @property
    def table(self) -> Expr:
        return self.args[0]


class Load(TableRead):
    """`Load(table, offset, is_there, *indices)`: an element, or 0 without any access unless `is_there`."""

    @property
    def is_there(self) -> Expr:
        return self.args[2]

    @property
    def indices(self) -> tuple[Expr, ...]:
        return tuple(self.args[3:])


class CountAbove(TableRead):
    """`CountAbove(keys, offset, count, key)`: how many of `count` descending integers exceed `key`."""


class SegmentSum(TableRead):
    """`SegmentSum(values, offset, order, offset, first, last)`: the sum of values[order[p]] over a range."""


class Step(Function):
    """`Step(factor, addend)`: what a scan does with an element."""
