"""Turns a line's Python syntax tree into an expression, accepting only the nodes that are listed here."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import sympy
from sympy import Expr, S, Symbol

from opsmith.errors import SpecError
from opsmith.spec import limits, scalars
from opsmith.spec.expr import (
    Axes,
    Both,
    Condition,
    Either,
    Equal,
    Less,
    LessEqual,
    MaxOver,
    Negation,
    Partner,
    Select,
    Size,
    SumOver,
    Uniform,
    axes_of,
)
from opsmith.spec.lines import Line
from opsmith.spec.measure import Measurer
from opsmith.spec.refusals import INDEXING_HINT, REFUSED_FUNCTIONS
from opsmith.spec.scalars import CONNECTIVES, CONSTANTS, SCALARS, TRUTH_VALUES, Unfit
from opsmith.spec.wording import listed, quoted, suggestion

_Binary = Callable[[Expr, Expr], Expr]
_ARITHMETIC: dict[type, _Binary] = {
    ast.Add: scalars.add,
    ast.Sub: scalars.subtract,
    ast.Mult: scalars.multiply,
    ast.Div: scalars.divide,
    ast.Pow: scalars.power,
}
_LOGIC: dict[type, _Binary] = {ast.BitAnd: Both, ast.And: Both, ast.BitOr: Either, ast.Or: Either}
_RELATIONS: dict[type, _Binary] = {
    ast.Lt: Less,
    ast.LtE: LessEqual,
    ast.Gt: scalars.greater,
    ast.GtE: scalars.greater_equal,
    ast.Eq: Equal,
    ast.NotEq: scalars.not_equal,
}
# name: (usage, fewest arguments, most)
FORMS: dict[str, tuple[str, int, int | None]] = {
    "Piecewise": ("Piecewise((value, condition), ..., (value, True))", 1, None),
    "Sum": ("Sum(value, axis, ...)", 2, None),
    "Mean": ("Mean(value, axis, ...)", 2, None),
    "MaxOver": ("MaxOver(value, axis, ...)", 2, None),
    "MinOver": ("MinOver(value, axis, ...)", 2, None),
    "Size": ("Size(axis, ...)", 1, None),
    "At": ("At(value, axis, index)", 3, 3),
    "Partner": ("Partner(value, axis)", 2, 2),
    "Uniform": ("Uniform(seed, offset, axis, ...)", 2, None),
}


@dataclass
class Namespace:
    """What a line may read. It grows as lines are translated."""

    values: dict[str, Expr]  # By the name that the author writes.
    scope: dict[str, Axes]  # By the name of the symbol.
    loops: dict[str, tuple[str, ...]]  # Of every axis and part.
    pair_loops: tuple[str, ...]
    integer_params: set[str]
    conditions: set[str]
    measurer: Measurer = field(default_factory=Measurer)

    def translate(self, line: Line) -> tuple[Expr, Axes]:
        """A line's right-hand side, and the axes along which it varies."""
        expr = _Translator(line, self).value(line.tree)
        return expr, axes_of(expr, self.scope)

    def define(self, written: str, name: str, expr: Expr, axes: Axes) -> None:
        """From here on, the author's `written` stands for the symbol `name`."""
        self.values[written] = Symbol(name)
        self.scope[name] = axes
        self.measurer.define(Symbol(name), expr)
        if isinstance(expr, Condition) or (expr.is_Symbol and expr.name in self.conditions):
            self.conditions.add(name)


class _Translator:
    def __init__(self, line: Line, names: Namespace) -> None:
        self.line = line
        self.names = names
        self.depth = 0

    def value(self, node: ast.expr) -> Expr:
        self.depth += 1
        try:
            if self.depth > limits.EXPRESSION_NESTING:
                raise Unfit(f"this expression nests deeper than the limit of {limits.EXPRESSION_NESTING}")
            return self._measured(self._build(node))
        except Unfit as unfit:
            raise self.line.error(node, str(unfit)) from None
        finally:
            self.depth -= 1

    def _is_condition(self, node: ast.expr, expr: Expr) -> bool:
        if expr.is_Symbol:
            return expr.name in self.names.conditions
        return isinstance(expr, Condition) or self.line.text_of(node) in TRUTH_VALUES

    def _measured(self, expr: Expr) -> Expr:
        self.names.measurer.measure(expr)
        return expr

    def _build(self, node: ast.expr) -> Expr:
        match node:
            case ast.Name():
                return self._name(node)
            case ast.Constant(value=int() | float()):
                return scalars.number(self.line.text_of(node))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return scalars.negate(self.value(operand))
            case ast.UnaryOp(operand=operand):
                return Negation(self._condition(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self.value(left), self.value(right))
            case ast.BinOp(left, op, right) if type(op) in _LOGIC:
                return _LOGIC[type(op)](self._condition(left), self._condition(right))
            case ast.BoolOp(op, operands):
                return self._fold(_LOGIC[type(op)], [self._condition(operand) for operand in operands])
            case ast.Compare(left, ops, others):
                sides = pairwise(self.value(side) for side in (left, *others))
                return self._fold(Both, [_RELATIONS[type(op)](*next(sides)) for op in ops])
            case ast.IfExp(test, chosen, otherwise):
                return Select(self._test(test), self.value(chosen), self.value(otherwise))
            case ast.Call(func=ast.Name() as function):
                return self._call(node, self.line.text_of(function))
        raise self._refusal(node)

    def _fold(self, step: _Binary, values: list[Expr]) -> Expr:
        return reduce(lambda left, right: self._measured(step(left, right)), values)

    def _refusal(self, node: ast.expr) -> SpecError:
        match node:
            case ast.Subscript():
                return self.line.error(node, "a spec cannot index or slice", INDEXING_HINT)
            case ast.Attribute() | ast.Call(func=ast.Attribute()):
                hint = "call functions by their bare names, as in `exp(x)`, `Sum(x, axis)` or `Size(axis)`"
                return self.line.error(node, "a spec cannot use attributes or methods", hint)
            case ast.Call():
                return self.line.error(node, "only a function can be called", "write a product with `*`")
        return self.line.error(node, f"{quoted(self.line.text_of(node))} is not a value")

    def _name(self, node: ast.expr) -> Expr:
        name = self.line.text_of(node)
        for known in (self.names.values, CONSTANTS, TRUTH_VALUES):
            if name in known:
                return known[name]
        if name == self.line.target:
            hint = "a spec cannot express a recurrence or a scan"
            raise self.line.error(node, f"{quoted(name)} is defined in terms of itself", hint)
        if name in self.names.scope:
            raise self.line.error(node, f"{quoted(name)} is read before it is assigned")
        hint = suggestion(name, [*self.names.values, *CONSTANTS])
        raise self.line.error(node, f"undefined name {quoted(name)}", hint)

    def _condition(self, node: ast.expr) -> Expr:
        # `x > 0 & y > 0` means `x > (0 & y) > 0` to Python, so it must not pass.
        expr = self.value(node)
        if not self._is_condition(node, expr):
            hint = "put each comparison in parentheses, as in `(x > 0) & (x < 1)`"
            raise self.line.error(node, f"{quoted(self.line.text_of(node))} is not a condition", hint)
        return expr

    def _test(self, node: ast.expr) -> Expr:
        """A branch's condition, which may also be the name of a mask."""
        if isinstance(node, ast.Name) and not self._is_condition(node, self.value(node)):
            return scalars.not_equal(self.value(node), S.Zero)
        return self._condition(node)

    def _call(self, node: ast.Call, name: str) -> Expr:
        if name in FORMS:
            usage, fewest, most = FORMS[name]
        elif name in SCALARS:
            usage, fewest, most = "", SCALARS[name].fewest, SCALARS[name].most
        else:
            raise self._unknown_function(node, name)
        count = len(node.args)
        if node.keywords or not fewest <= count <= (most or count):
            wanted = f"at least {fewest}" if count < fewest and most != fewest else str(most)
            cause = f"{quoted(name)} takes {wanted} argument{'s' * (wanted[-2:].strip() != '1')}, not {count}"
            raise self.line.error(node, cause, usage and f"write `{usage}`")
        if name in FORMS:
            return self._form(node, name)
        arguments = [(self._condition if name in CONNECTIVES else self.value)(item) for item in node.args]
        build = SCALARS[name].build
        return build(*arguments) if most else self._fold(build, arguments)

    def _unknown_function(self, node: ast.Call, name: str) -> SpecError:
        if name in self.names.values:
            return self.line.error(
                node, f"{quoted(name)} is a value, not a function", "write a product with `*`"
            )
        if reason := REFUSED_FUNCTIONS.get(name.lower()):
            return self.line.error(node, f"{quoted(name)} is not supported: {reason}")
        return self.line.error(node, f"unknown function {quoted(name)}", suggestion(name, [*FORMS, *SCALARS]))

    def _form(self, node: ast.Call, name: str) -> Expr:
        first, *rest = node.args
        match name:
            case "Piecewise":
                return self._piecewise(node)
            case "Size":
                return size_of(self._loops(node.args))
            case "Uniform":
                return Uniform(
                    self._integer(first), self._integer(rest[0]), *map(Symbol, self._loops(rest[1:]))
                )
            case "At":
                return self._at(self.value(first), *rest)
            case "Partner":
                return self._partner(self.value(first), rest[0])
        body, loops = self.value(first), frozenset(self._loops(rest))
        if name == "MinOver":
            return -MaxOver.of(scalars.negate(body), loops)
        total = (MaxOver if name == "MaxOver" else SumOver).of(body, loops)
        return total / size_of(sorted(loops)) if name == "Mean" else total

    def _piecewise(self, node: ast.Call) -> Expr:
        branches = []
        for branch in node.args:
            if not isinstance(branch, ast.Tuple | ast.List) or len(branch.elts) != 2:
                raise self.line.error(branch, "a branch of a Piecewise is a pair, `(value, condition)`")
            branches.append((self.value(branch.elts[0]), self._test(branch.elts[1])))
        result, last_condition = branches.pop()
        if last_condition is not S.One:
            hint = "end it with `(value, True)`; even opposite comparisons are both false for NaN"
            raise self.line.error(node, "this Piecewise has no last branch that always holds", hint)
        for chosen, condition in reversed(branches):
            result = self._measured(Select(condition, chosen, result))
        return result

    def _at(self, body: Expr, axis: ast.expr, index: ast.expr) -> Expr:
        loops, position = frozenset(self._loops([axis])), self.value(index)
        if loops & axes_of(position, self.names.scope):
            cause = (
                "this index varies along the axis that it picks from: a spec cannot shift or permute an axis"
            )
            raise self.line.error(index, cause)
        is_pair = self.line.text_of(axis) in self.names.pair_loops
        if position.is_Number and not (
            position.is_Integer and 0 <= position < (2 if is_pair else S.Infinity)
        ):
            raise self.line.error(index, f"{quoted(self.line.text_of(index))} is not an index of this axis")
        return SumOver.of(Select(Equal(self.value(axis), position), body, S.Zero), loops)

    def _partner(self, body: Expr, axis: ast.expr) -> Expr:
        loops = self._loops([axis])
        if len(loops) != 1 or loops[0] not in self.names.pair_loops:
            hint = "split an axis, as in `split: [pair, side = 2]`"
            raise self.line.error(axis, "`Partner` reads along a part whose size is the literal 2", hint)
        return Partner(body, Symbol(loops[0]))

    def _integer(self, node: ast.expr) -> Expr:
        expr = self.value(node)
        if not (
            0 <= expr < 2**63
            if expr.is_Integer
            else expr.is_Symbol and expr.name in self.names.integer_params
        ):
            raise self.line.error(node, "a seed or an offset is an integer param or a whole number")
        return expr

    def _loops(self, nodes: list[ast.expr]) -> list[str]:
        loops: list[str] = []
        listed_nodes = [getattr(node, "elts", None) or [node] for node in nodes]
        for node in (node for items in listed_nodes for node in items):
            name = self.line.text_of(node)
            if name not in self.names.loops:
                raise self.line.error(
                    node, f"{quoted(name)} is not an axis", suggestion(name, self.names.loops)
                )
            if repeated := [loop for loop in self.names.loops[name] if loop in loops]:
                raise self.line.error(node, f"{listed(repeated)} is listed twice")
            loops += self.names.loops[name]
        return loops


def size_of(loops: list[str]) -> Expr:
    return sympy.Mul(*(Size(Symbol(loop)) for loop in loops))
