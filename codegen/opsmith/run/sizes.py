"""The lengths of a call's tensors in terms of the given ones, which may be symbolic integers."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opsmith.run.abi import COMPUTED, Dimension
from opsmith.run.frame import Frame
from opsmith.signature import Formula

_Binary = Callable[[Any, Any], Any]
_ARITHMETIC: dict[str, _Binary] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "pow": operator.pow,
    "%": operator.mod,
    "<": lambda a, b: int(bool(a < b)),
    "<=": lambda a, b: int(bool(a <= b)),
    "==": lambda a, b: int(bool(a == b)),
}


class Lengths:
    """`shapes` are those of the tensors that the frame was given, by name."""

    def __init__(
        self,
        frame: Frame,
        shapes: Mapping[str, Sequence[Any]],
        minimum: _Binary = min,
        maximum: _Binary = max,
    ) -> None:
        self._frame = frame
        self._shapes = shapes
        self._operators = _ARITHMETIC | {"min": minimum, "max": maximum}

    def of(self, dim: Dimension) -> Any:
        if dim.slot == COMPUTED:
            size = self._value(self._frame.variant.axes[dim.axis].size)
        else:
            size = 1 if dim.slot < 0 else self._shapes[self._frame.slots[dim.slot]][dim.dim]
        return size * dim.times // dim.over

    def _value(self, formula: Formula | None) -> Any:
        match formula:
            case int():
                return formula
            case ("param", str(name)):
                return self._frame.params[name]
            case ("length", str(name)):
                return math.prod(map(self.of, self._frame.axes[name]))
            case ("if", condition, chosen, otherwise):
                return self._value(chosen if self._value(condition) != 0 else otherwise)
            case ("abs", a):
                return abs(self._value(a))
            case (str(symbol), a, b):
                return self._operators[symbol](self._value(a), self._value(b))
        raise AssertionError(f"{formula} is no formula of a size")
