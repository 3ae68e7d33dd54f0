"""Translates an entry point's `with` block: a few forms of Python statement, which are never run as Python.

A name on the left of `=` is the op's. Every other name is a C parameter or one of MIOpen's enumerators.
"""

import ast
import math
import re
import warnings
from functools import partial
from typing import NamedTuple

from opsmith.errors import SpecError
from opsmith.signature import Direction
from opsmith.spec import limits
from opsmith.spec.c_api.enums import enums, short_names
from opsmith.spec.c_api.signature import REAL_TYPES, check_enum
from opsmith.spec.entries import Argument, Assign, Require, Step, When
from opsmith.spec.model import Spec
from opsmith.spec.passes import all_pass_tensors, argument_tensors, may_be_left_out
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

_Syntax = ast.expr | ast.stmt

_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Div: "/", ast.And: "&&", ast.Or: "||"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_FUNCTIONS = {"rank": "integer", "count": "integer", "dtype": "miopenDataType_t", "address": "pointer"}
_FIELDS = {"mode": "miopenActivationMode_t", "alpha": "real", "beta": "real", "gamma": "real"}
_NUMBERS = ("integer", "real")
_LOGICAL = ("&&", "||")
_FACTORS = ("alpha", "beta")
_STATUS = "miopenStatus_t"


class _Term(NamedTuple):
    """`type` is integer, real, tensor, pointer, activation or an enum's name. `operator` is outermost."""

    code: str
    type: str
    operator: str = ""


def read_steps(
    node: Node, spec: Spec, direction: Direction, arguments: tuple[Argument, ...]
) -> tuple[Step, ...]:
    # One byte for each character keeps Python's columns true.
    text = re.sub(r"[^\t\n -~]", "?", node.code())
    if len(re.findall(r"\w+|\S", text)) > limits.LINE_TOKENS:
        raise node.error(f"this block is longer than the limit of {limits.LINE_TOKENS:,} tokens")
    reader = _Reader(node, text, spec, direction, arguments)
    try:
        with warnings.catch_warnings(action="ignore"):
            return reader.steps(ast.parse(text).body)
    except SyntaxError as error:
        where = node.locate(reader.offset(error.lineno or 1, (error.offset or 1) - 1))
        raise SpecError(error.msg, where) from None
    except (RecursionError, MemoryError):
        raise node.error("this block nests too deeply") from None


class _Reader:
    def __init__(
        self, node: Node, text: str, spec: Spec, direction: Direction, arguments: tuple[Argument, ...]
    ) -> None:
        self.node = node
        self.text = text
        self.spec = spec
        self.direction = direction
        self.types = {argument.name: kind for argument in arguments if (kind := _type_of(argument))}
        self.enumerators = {name: enum for enum, names in enums().items() for name in names}
        self.depth = 0

    def offset(self, line: int, column: int) -> int:
        return sum(len(before) + 1 for before in self.text.split("\n")[: line - 1]) + max(column, 0)

    def error(self, syntax: _Syntax, cause: str, hint: str = "") -> SpecError:
        return SpecError(cause, self.node.locate(self.offset(syntax.lineno, syntax.col_offset)), hint)

    def steps(self, statements: list[ast.stmt]) -> tuple[Step, ...]:
        return tuple(step for statement in statements for step in self._statement(statement))

    def _statement(self, statement: ast.stmt) -> list[Step]:
        match statement:
            case ast.Assert(test=test, msg=message):
                return [Require(self._typed(test, "integer").code, *self._refusal(test, message))]
            case ast.If(test=test, body=body, orelse=otherwise):
                return [When(self._typed(test, "integer").code, self.steps(body), self.steps(otherwise))]
            case ast.Assign(targets=targets, value=value):
                return [self._assign(target, value) for target in targets]
        raise self.error(statement, "expected an assignment, an `assert` or an `if`")

    def _refusal(self, test: ast.expr, message: ast.expr | None) -> tuple[str, str]:
        statuses = {name: status for name, status in short_names(_STATUS).items() if name != "Success"}
        match message:
            case None:
                return statuses["BadParm"], f"this call requires {ast.unparse(test)}"
            case ast.Constant(value=str(text)):
                return statuses["BadParm"], text
            case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=str(text))], keywords=[]):
                if name in statuses:
                    return statuses[name], text
                raise self.error(message, f"unknown status {quoted(name)}", suggestion(name, statuses))
        raise self.error(message or test, 'expected a message, as in "why" or NotImplemented("why")')

    def _assign(self, target: ast.expr, value: ast.expr) -> Step:
        if isinstance(value, ast.IfExp):
            chosen, otherwise = self._assign(target, value.body), self._assign(target, value.orelse)
            return When(self._typed(value.test, "integer").code, (chosen,), (otherwise,))
        if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
            return self._assign_factor(target, target.value.id, value)
        if not isinstance(target, ast.Name):
            raise self.error(target, "expected the name of one of the op's tensors, params or modes")

        name, tensors = target.id, argument_tensors(self.spec, self.direction).names
        if name in tensors:
            if not (isinstance(value, ast.Constant) and value.value is None):
                return Assign(name, self._typed(value, "tensor").code)
            if not may_be_left_out(self.spec, self.direction, name):
                raise self.error(value, f"{quoted(name)} cannot be left out", "give that input a `default`")
            return Assign(name, None)
        for param in self.spec.params:
            if param.name == name:
                return Assign(name, self._typed(value, *(_NUMBERS if param.is_float else ["integer"])).code)
        for mode in self.spec.modes:
            if mode.name == name and isinstance(value, ast.Constant) and isinstance(value.value, str):
                if value.value not in mode.values:
                    cause = f"the mode {quoted(name)} has no value {quoted(value.value)}"
                    raise self.error(value, cause, suggestion(value.value, mode.values))
                return Assign(name, value.value)
            if mode.name == name:
                code, enum, _ = self._term(value)
                if enum not in enums():
                    raise self.error(value, "expected an enum, or the name of a value in quotes")
                check_enum(mode, enum, partial(self.error, value))
                return Assign(name, code, enum=enum)
        known = [*tensors, *(p.name for p in self.spec.params), *(m.name for m in self.spec.modes)]
        cause = f"the {self.direction} has no tensor, param or mode {quoted(name)}"
        raise self.error(target, cause, suggestion(name, known))

    def _assign_factor(self, target: ast.Attribute, name: str, value: ast.expr) -> Assign:
        if name not in self.spec.blend or name not in all_pass_tensors(self.spec, self.direction).results:
            raise self.error(target, f"{quoted(name)} is not a blended result", "list it under `blend`")
        if target.attr not in _FACTORS:
            raise self.error(
                target, f"unknown factor {quoted(target.attr)}", suggestion(target.attr, _FACTORS)
            )
        return Assign(name, self._typed(value, *_NUMBERS).code, target.attr)

    def _typed(self, syntax: ast.expr, *types: str) -> _Term:
        term = self._term(syntax)
        if term.type not in types:
            raise self.error(syntax, f"this has the type {term.type}, where {' or '.join(types)} is expected")
        return term

    def _term(self, syntax: ast.expr) -> _Term:
        self.depth += 1
        if self.depth > limits.EXPRESSION_NESTING:
            raise self.error(syntax, f"this nests deeper than the limit of {limits.EXPRESSION_NESTING}")
        term = self._operation(syntax) or self._operand(syntax)
        self.depth -= 1
        return term

    def _operation(self, syntax: ast.expr) -> _Term | None:
        match syntax:
            case ast.BoolOp(op=op, values=values):
                return _applied(_OPERATORS[type(op)], [self._typed(value, "integer") for value in values])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _applied("!", [self._typed(operand, "integer")])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _applied("-", [self._typed(operand, *_NUMBERS)])
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _applied(
                    _OPERATORS[type(op)], [self._typed(side, *_NUMBERS) for side in (left, right)]
                )
            case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.Tuple(elts=[_, *_] as choices)]):
                return _applied("||", [self._compare("==", left, choice) for choice in choices])
            case ast.Compare(left=left, ops=ops, comparators=rights) if {*map(type, ops)} <= {*_OPERATORS}:
                links = zip((_OPERATORS[type(op)] for op in ops), [left, *rights], rights, strict=False)
                return _applied("&&", [self._compare(*link) for link in links])
        return None

    def _compare(self, operator: str, left: ast.expr, right: ast.expr) -> _Term:
        term = self._term(left)
        if term.type in ("tensor", "activation") or (term.type == "pointer" and operator not in ("==", "!=")):
            raise self.error(left, f"a value of the type {term.type} cannot be compared like this")
        alike = _NUMBERS if term.type in _NUMBERS else [term.type]
        return _applied(operator, [term, self._typed(right, *alike)])

    def _operand(self, syntax: ast.expr) -> _Term:
        match syntax:
            case ast.Constant(value=None):
                return _Term("nullptr", "pointer")
            case ast.Constant(value=int(number)) if number < 1 << 63:
                return _Term(str(int(number)), "integer")
            case ast.Constant(value=float(real)) if math.isfinite(real):
                return _Term(repr(real), "real")
            case ast.Name(id=name) if name in self.types:
                return _Term(f"${name}", self.types[name])
            case ast.Name(id=name) if name in self.enumerators:
                return _Term(name, self.enumerators[name])
            case ast.Name(id=name):
                hint = suggestion(name, [*self.types, *self.enumerators])
                raise self.error(syntax, f"{quoted(name)} is neither a parameter nor an enumerator", hint)
            case ast.Attribute(value=owner, attr=field):
                if field not in _FIELDS:
                    raise self.error(syntax, f"unknown field {quoted(field)}", suggestion(field, _FIELDS))
                return _Term(f"{self._typed(owner, 'activation').code}.{field}", _FIELDS[field])
            case ast.Call(func=ast.Name(id=name), args=[tensor], keywords=[]):
                if name not in _FUNCTIONS:
                    raise self.error(syntax, f"unknown function {quoted(name)}", suggestion(name, _FUNCTIONS))
                return _Term(f"opsmith::{name}({self._typed(tensor, 'tensor').code})", _FUNCTIONS[name])
            case ast.Subscript(value=tensor, slice=subscripts):
                whole = self._typed(tensor, "tensor").code
                listed = subscripts.elts if isinstance(subscripts, ast.Tuple) else [subscripts]
                return _Term(
                    f"$_call.select({whole}, {{{', '.join(map(self._subscript, listed))}}})", "tensor"
                )
        raise self.error(syntax, "this cannot stand in `with`")

    def _subscript(self, syntax: ast.expr) -> str:
        if isinstance(syntax, ast.Slice) and not (syntax.lower or syntax.upper or syntax.step):
            return "{}"
        return f"opsmith::index({self._typed(syntax, 'integer').code})"


def _applied(operator: str, terms: list[_Term]) -> _Term:
    if operator in _LOGICAL and len(terms) == 1:
        return terms[0]
    codes = [
        f"({code})" if inner and (inner in _LOGICAL or operator not in _LOGICAL) else code
        for code, _, inner in terms
    ]
    if operator == "/":
        return _Term(f"double({terms[0].code}) / {codes[1]}", "real", operator)
    is_real = operator in ("+", "-") and any(term.type == "real" for term in terms)
    code = f" {operator} ".join(codes) if codes[1:] else operator + codes[0]
    return _Term(code, "real" if is_real else "integer", operator)


def _type_of(argument: Argument) -> str:
    """Empty for what a step cannot read: the workspace, a list, and the enum of one of the op's own modes."""
    if argument.count:
        return ""
    if argument.kind == "scalar":
        return "real" if argument.c_type in REAL_TYPES else "integer"
    kinds = {
        "tensor": "tensor",
        "descriptor": "tensor",
        "host_float": "real",
        "activation_descriptor": "activation",
    }
    return kinds.get(argument.kind, argument.c_type)
