"""The names that a line may read."""

from dataclasses import dataclass, replace
from itertools import count

from sympy import Add, Expr, Mul, Symbol

from opsmith.ir.expr import Axes, Condition, Group, Select, Size, operands_of
from opsmith.ir.forms import ArgTop, At, Form, Scatter
from opsmith.ir.functions import JUMPING, KINKED, Saturate
from opsmith.spec.measure import Measurer
from opsmith.spec.model import Statement, Variant
from opsmith.spec.yaml.declarations import loops_by_axis


@dataclass(frozen=True)
class Namespace:
    """It grows as lines are bound. A name that is in `scope` but not in `values` is yet to be assigned."""

    variant: Variant
    values: dict[str, Expr]  # By the name that the author writes.
    scope: dict[str, Axes]  # By the name of the symbol.
    conditions: set[str]
    integers: set[str]
    measurer: Measurer

    @classmethod
    def of(cls, variant: Variant) -> "Namespace":
        """The indices, params and inputs, and whatever the variant's forward has assigned so far."""
        given = [*variant.loops, *(p.name for p in variant.params), *(t.name for t in variant.inputs)]
        values: dict[str, Expr] = {name: Symbol(name) for name in given}
        for axis in variant.axes:
            if axis.split:
                outer, inner = map(Symbol, axis.loops)
                values[axis.name] = outer * Size(inner) + inner
        conditions = {param.name for param in variant.params if param.type == "bool"}
        conditions |= {name for name, tensor in variant.tensors.items() if tensor.dtype == "bool"}
        integers = {*variant.loops, *(param.name for param in variant.params if not param.is_float)}
        integers |= {name for name, tensor in variant.tensors.items() if not tensor.is_float}
        scope = {name: variant.scope[name] for name in given}
        names = cls(variant, values, scope, conditions, integers, Measurer())
        for statement in variant.forward:
            names.define(statement.name, statement)
        return names

    @property
    def loops(self) -> dict[str, tuple[str, ...]]:
        return loops_by_axis(self.variant.axes)

    def copy(self) -> "Namespace":
        return replace(
            self,
            values=dict(self.values),
            scope=dict(self.scope),
            conditions=set(self.conditions),
            integers=set(self.integers),
            measurer=self.measurer.copy(),
        )

    def announce(self, names: list[str]) -> None:
        for name in names:
            self.scope.setdefault(name, frozenset())

    def fresh(self, stem: str) -> str:
        """A name like `stem` that nothing has."""
        candidates = (f"{stem}_{number}" for number in count(2))
        taken = (self.scope, self.values, self.variant.scope, dict(self.variant.choices))
        return next(name for name in candidates if all(name not in known for known in taken))

    def define(self, written: str, statement: Statement) -> None:
        """From here on, the author's `written` stands for the statement's value."""
        symbol = Symbol(statement.name)
        self.values[written] = symbol
        self.scope[statement.name] = statement.axes
        self.measurer.define(symbol, statement.expr)
        if self.is_condition(statement.expr):
            self.conditions.add(statement.name)
        if statement.name not in self.variant.tensors and self.is_integer(statement.expr):
            self.integers.add(statement.name)

    def is_condition(self, expr: Expr) -> bool:
        return expr.name in self.conditions if expr.is_Symbol else isinstance(expr, Condition)

    def is_integer(self, expr: Expr) -> bool:
        if expr.is_Symbol:
            return expr.name in self.integers
        if isinstance(expr, Select):
            return all(map(self.is_integer, expr.args[1:]))
        if isinstance(expr, Saturate | ArgTop):
            return True
        if isinstance(expr, At | Scatter):
            return self.is_integer(expr.body)
        is_product = expr.is_Pow and expr.exp.is_positive
        if is_product or isinstance(expr, (Add, Mul, Group, Size, Form, *KINKED, *JUMPING)):
            return all(map(self.is_integer, operands_of(expr)))
        return bool(expr.is_Integer) or isinstance(expr, Condition)
