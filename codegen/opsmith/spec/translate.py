"""Turns a line's Python syntax tree into an expression, accepting only the nodes that are listed here."""

import ast
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

from sympy import Dummy, Expr, S

from opsmith.errors import SpecError
from opsmith.ir.expr import Both, Either, Equal, Group, Less, LessEqual, Negation, Select, unevaluated
from opsmith.spec import limits, scalars
from opsmith.spec.axis_forms import AXIS_FORMS, AxisForms
from opsmith.spec.casts import TYPE_NAMES, as_read, cast
from opsmith.spec.integer_division import with_integer_division
from opsmith.spec.lines import Line
from opsmith.spec.namespace import Namespace
from opsmith.spec.refusals import INDEXING_HINT, PRODUCT_HINT, REFUSED_FUNCTIONS, TOO_DEEP
from opsmith.spec.scalars import CONNECTIVES, CONSTANTS, SCALARS, TAKE_AN_ORDER, TRUTH_VALUES, Unfit
from opsmith.spec.wording import quoted, suggestion

_Binary = Callable[[Expr, Expr], Expr]
_ARITHMETIC: dict[type, _Binary] = {
    ast.Mult: scalars.multiply,
    ast.Div: scalars.divide,
    ast.FloorDiv: scalars.floor_divide,
    ast.Mod: scalars.remainder,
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
SPELLINGS = ("Piecewise", *AXIS_FORMS, *SCALARS)


def translate(line: Line, names: Namespace) -> Expr:
    return with_integer_division(_Translator(line, names).value(line.tree), names.is_integer)


def translate_as_written(line: Line, names: Namespace) -> Expr:
    """Every operation stays, so the result has a value only where the text has: `0 * log(x)` is not 0."""
    return _Literal(line, names).value(line.tree)


class _Translator:
    def __init__(self, line: Line, names: Namespace) -> None:
        self.line = line
        self.names = names
        self.depth = 0

    def value(self, node: ast.expr) -> Expr:
        self.depth += 1
        try:
            if self.depth > limits.EXPRESSION_NESTING:
                raise Unfit(TOO_DEEP)
            return self._measured(self._build(node))
        except Unfit as unfit:
            raise self.line.error(node, str(unfit)) from None
        finally:
            self.depth -= 1

    def _measured(self, expr: Expr) -> Expr:
        self.names.measurer.measure(expr)
        return expr

    def _apply(self, build: Callable[..., Expr], *operands: Expr) -> Expr:
        return build(*operands)

    def _body(self, node: ast.expr) -> Expr:
        return self.value(node)

    def _fold(self, step: _Binary, values: list[Expr]) -> Expr:
        return reduce(lambda left, right: self._measured(self._apply(step, left, right)), values)

    def _build(self, node: ast.expr) -> Expr:
        match node:
            case ast.Name():
                return self._name(node)
            case ast.Constant(value=int() | float()):
                return scalars.number(self.line.text_of(node))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.value(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._apply(scalars.negate, self.value(operand))
            case ast.UnaryOp(operand=operand):
                return Negation(self._condition(operand))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return self._sum(node)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return self._apply(_ARITHMETIC[type(op)], self.value(left), self.value(right))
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

    def _refusal(self, node: ast.expr) -> SpecError:
        match node:
            case ast.Subscript():
                return self.line.error(node, "a spec cannot index or slice", INDEXING_HINT)
            case ast.Attribute() | ast.Call(func=ast.Attribute()):
                hint = "call functions by their bare names, as in `exp(x)`, `Sum(x, axis)` or `Size(axis)`"
                return self.line.error(node, "a spec cannot use attributes or methods", hint)
            case ast.Call():
                return self.line.error(node, "only a function can be called", PRODUCT_HINT)
        return self.line.error(node, f"{quoted(self.line.text_of(node))} is not a value")

    def _name(self, node: ast.expr) -> Expr:
        name = self.line.text_of(node)
        if name in self.names.values:
            return as_read(self.names.values[name], self.names.variant)
        if name == self.line.target:
            hint = "a spec cannot express a recurrence or a scan"
            raise self.line.error(node, f"{quoted(name)} is defined in terms of itself", hint)
        if name in self.names.scope:
            raise self.line.error(node, f"{quoted(name)} is read before it is assigned")
        if name in CONSTANTS:
            return CONSTANTS[name]
        hint = suggestion(name, [*self.names.values, "pi", "True"])
        raise self.line.error(node, f"undefined name {quoted(name)}", hint)

    def _sum(self, node: ast.expr) -> Expr:
        """Terms are added from the left. A long sum is added in blocks, which keeps its tree shallow."""
        signed = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            signed.append((node.right, isinstance(node.op, ast.Sub)))
            node = node.left
        terms = [self.value(node)]
        for term, is_minus in reversed(signed):
            terms.append(self._apply(scalars.negate, self.value(term)) if is_minus else self.value(term))
        blocks = [terms[at : at + limits.SUM_BLOCK] for at in range(0, len(terms), limits.SUM_BLOCK)]
        return self._fold(scalars.add, [self._fold(scalars.add, block) for block in blocks])

    def _condition(self, node: ast.expr) -> Expr:
        # `x > 0 & y > 0` means `x > (0 & y) > 0` to Python, so it must not pass.
        expr = self.value(node)
        if not (self.names.is_condition(expr) or self.line.text_of(node) in TRUTH_VALUES):
            hint = "put each comparison in parentheses, as in `(x > 0) & (x < 1)`"
            raise self.line.error(node, f"{quoted(self.line.text_of(node))} is not a condition", hint)
        return expr

    def _test(self, node: ast.expr) -> Expr:
        """A branch's condition, which may also be the name of a mask."""
        if isinstance(node, ast.Name) and (mask := self.value(node)).is_Symbol:
            return mask if self.names.is_condition(mask) else scalars.not_equal(mask, S.Zero)
        return self._condition(node)

    def _call(self, node: ast.Call, name: str) -> Expr:
        if name not in SPELLINGS:
            raise self._unknown_function(node, name)
        if node.keywords:
            raise self.line.error(node, "arguments cannot be unpacked")
        if name == "Piecewise":
            return self._piecewise(node)
        builtin, count = AXIS_FORMS.get(name) or SCALARS[name], len(node.args)
        if not builtin.fewest <= count <= (builtin.most or count):
            cause = f"too {'few' if count < builtin.fewest else 'many'} arguments for {quoted(name)}"
            raise self.line.error(node, cause, f"write `{name}({builtin.usage})`")
        if name in AXIS_FORMS:
            return builtin.build(AxisForms(self.line, self.names, self._body), *node.args)
        if name == "Cast":
            return self._cast(*node.args)
        arguments = [(self._condition if name in CONNECTIVES else self.value)(item) for item in node.args]
        if name == "StopGradient" and self.names.is_integer(arguments[0]):
            return arguments[0]
        return (
            self._apply(builtin.build, *arguments) if builtin.most else self._fold(builtin.build, arguments)
        )

    def _cast(self, value: ast.expr, target: ast.expr) -> Expr:
        name, known = self.line.text_of(target), [*self.names.variant.tensors, *TYPE_NAMES]
        if name not in known:
            hint = suggestion(name, known) or f"the types are {', '.join(TYPE_NAMES)}"
            raise self.line.error(target, f"{quoted(name)} is neither a type nor a tensor", hint)
        return cast(self.value(value), name, self.names.variant)

    def _unknown_function(self, node: ast.Call, name: str) -> SpecError:
        if name in self.names.values:
            return self.line.error(node, f"{quoted(name)} is a value, not a function", PRODUCT_HINT)
        if reason := REFUSED_FUNCTIONS.get(name.lower()):
            return self.line.error(node, f"{quoted(name)} is not supported: {reason}")
        return self.line.error(node, f"unknown function {quoted(name)}", suggestion(name, SPELLINGS))

    def _piecewise(self, node: ast.Call) -> Expr:
        branches = []
        for branch in node.args:
            if not isinstance(branch, ast.Tuple | ast.List) or len(branch.elts) != 2:
                raise self.line.error(branch, "a branch of a Piecewise is a pair, `(value, condition)`")
            branches.append((self.value(branch.elts[0]), self._test(branch.elts[1])))
        if not branches or branches[-1][1] is not S.One:
            hint = "end it with `(value, True)`; even opposite comparisons are both false for NaN"
            raise self.line.error(node, "this Piecewise has no last branch that always holds", hint)
        result = branches.pop()[0]
        for chosen, condition in reversed(branches):
            result = self._measured(Select(condition, chosen, result))
        return result


class _Literal(_Translator):
    def _apply(self, build: Callable[..., Expr], *operands: Expr) -> Expr:
        """SymPy sees one operation at a time, on unknowns that stand for its operands."""
        if all(operand.is_number for operand in operands):
            return build(*operands)
        if build in TAKE_AN_ORDER:
            return build(*operands)
        held = [own if own.is_number and own.is_finite and own not in (0, 1) else Dummy() for own in operands]
        return unevaluated(build(*held), dict(zip(held, operands, strict=True)))

    def _body(self, node: ast.expr) -> Expr:
        body = self.value(node)
        return Group(body) if body.is_Mul else body
