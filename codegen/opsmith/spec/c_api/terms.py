"""Translates the expressions of a `with` block to C++, and gives each its type."""

import ast
import math
from collections.abc import Iterable
from typing import NamedTuple

from opsmith.errors import SpecError
from opsmith.spec import limits
from opsmith.spec.c_api.signature import POINTER, REAL_TYPES, SCALAR_TYPES
from opsmith.spec.entries import Argument, CTypes, Descriptor
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

Syntax = ast.expr | ast.stmt

NUMBERS = ("integer", "real")
_DTYPE = "miopenDataType_t"
_LOGICAL = ("&&", "||")
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.And: "&&", ast.Or: "||"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}

# The types of each function's arguments, and last of its value. runtime/host/api/steps.h defines them.
_FUNCTIONS = {
    "rank": ("tensor", "integer"),
    "count": ("tensor", "integer"),
    "length": ("tensor", "integer", "integer"),
    "dtype": ("tensor", _DTYPE),
    "address": ("tensor", "pointer"),
    "is_contiguous": ("tensor", "integer"),
    "same_lengths": ("tensor", "tensor", "integer"),
    "size_of": (_DTYPE, "integer"),
    "value": ("pointer", _DTYPE, "real"),
    "min": ("integer", "integer", "integer"),
    "max": ("integer", "integer", "integer"),
    "squeeze": ("tensor", "tensor"),
    "keep": ("tensor", "integer", "integer", "tensor"),
    "reduced_last": ("tensor", "tensor", "tensor"),
    "dim_last": ("tensor", "integer", "tensor"),
    "slice": ("tensor", "integer", "integer", "integer", "integer", "tensor"),
    "packed": ("tensor", "pointer", _DTYPE, "tensor"),
    "packed_like": ("tensor", "pointer", _DTYPE, "tensor"),
}


class Term(NamedTuple):
    """`type` is integer, real, tensor, pointer or the name of a declared type. `operator` is outermost.

    `memory` names the arguments and variables that a tensor or a pointer may lie in.
    """

    code: str
    type: str
    operator: str = ""
    memory: tuple[str, ...] = ()


def type_of(c_type: str) -> str:
    if c_type in SCALAR_TYPES:
        return "real" if c_type in REAL_TYPES else "integer"
    return "pointer" if c_type.endswith(POINTER) else c_type


class TermReader:
    # The block that is being read.
    node: Node
    text: str

    def __init__(self, types: CTypes, arguments: Iterable[Argument]) -> None:
        self.types = types
        self.arguments = {argument.name: argument for argument in arguments}
        self.names = {e.name: Term(e.name, enum.name) for enum in types.enums for e in enum.enumerators}
        self.names |= {a.name: Term(f"${a.name}", kind) for a in arguments if (kind := _readable_as(a))}
        self.depth = 0
        self.variables: set[str] = set()

    def offset(self, line: int, column: int) -> int:
        return sum(len(before) + 1 for before in self.text.split("\n")[: line - 1]) + max(column, 0)

    def error(self, syntax: Syntax, cause: str, hint: str = "") -> SpecError:
        return SpecError(cause, self.node.locate(self.offset(syntax.lineno, syntax.col_offset)), hint)

    def typed(self, syntax: ast.expr, *types: str) -> Term:
        term = self.term(syntax)
        if term.type not in types:
            raise self.error(syntax, f"this has the type {term.type}, where {' or '.join(types)} is expected")
        return term

    def term(self, syntax: ast.expr) -> Term:
        self.depth += 1
        if self.depth > limits.EXPRESSION_NESTING:
            raise self.error(syntax, f"this nests deeper than the limit of {limits.EXPRESSION_NESTING}")
        term = self._operation(syntax) or self._operand(syntax)
        self.depth -= 1
        return term

    def place(self, syntax: ast.expr) -> Term | None:
        """A field of a descriptor, or an element of such a field or of a host array."""
        match syntax:
            case ast.Attribute(value=ast.Name(id=name)) if descriptor := self._settings(name):
                return self._field(syntax, name, descriptor, None)
            case ast.Subscript(value=ast.Attribute(value=ast.Name(id=name)) as field, slice=index) if (
                descriptor := self._settings(name)
            ):
                return self._field(field, name, descriptor, self.typed(index, "integer").code)
            case ast.Subscript(value=ast.Name(id=name), slice=index) if (
                array := self.arguments.get(name)
            ) and array.kind in ("array", "output"):
                code = f'opsmith::item(${name}, {self.typed(index, "integer").code}, "{name}")'
                return Term(code, type_of(array.c_type))
        return None

    def _settings(self, name: str) -> Descriptor | None:
        return self.types.descriptor(self.arguments[name].c_type) if name in self.arguments else None

    def _field(self, syntax: ast.Attribute, owner: str, descriptor: Descriptor, index: str | None) -> Term:
        fields = {field.name: field for field in descriptor.fields}
        if (field := fields.get(syntax.attr)) is None:
            raise self.error(syntax, f"unknown field {quoted(syntax.attr)}", suggestion(syntax.attr, fields))
        if (index is None) != (field.length is None):
            cause = "is an array, and needs an index" if field.length else "is not an array"
            raise self.error(syntax, f"the field {quoted(field.name)} {cause}")
        code = f"${owner}.{field.name}"
        if index is not None:
            code = f'opsmith::item({code}, {index}, "{field.name}", {field.length})'
        return Term(code, type_of(field.c_type))

    def _operation(self, syntax: ast.expr) -> Term | None:
        match syntax:
            case ast.BoolOp(op=op, values=values):
                return _applied(_OPERATORS[type(op)], [self.typed(value, "integer") for value in values])
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _applied("!", [self.typed(operand, "integer")])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _applied("-", [self.typed(operand, *NUMBERS)])
            case ast.BinOp(left=left, op=ast.FloorDiv(), right=right):
                sides = (self.typed(side, "integer").code for side in (left, right))
                return Term(f"opsmith::floor_divide({', '.join(sides)})", "integer")
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _applied(_OPERATORS[type(op)], [self.typed(side, *NUMBERS) for side in (left, right)])
            case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.Tuple(elts=[_, *_] as choices)]):
                return _applied("||", [self._compare("==", left, choice) for choice in choices])
            case ast.Compare(left=left, ops=ops, comparators=rights) if {*map(type, ops)} <= {*_OPERATORS}:
                links = zip((_OPERATORS[type(op)] for op in ops), [left, *rights], rights, strict=False)
                return _applied("&&", [self._compare(*link) for link in links])
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                first, second = self._alike(body, otherwise)
                code = f"({self.typed(test, 'integer').code} ? {first.code} : {second.code})"
                return Term(
                    code, "real" if second.type == "real" else first.type, memory=first.memory + second.memory
                )
        return None

    def _alike(self, left: ast.expr, right: ast.expr) -> tuple[Term, Term]:
        term = self.term(left)
        return term, self.typed(right, *(NUMBERS if term.type in NUMBERS else [term.type]))

    def _compare(self, operator: str, left: ast.expr, right: ast.expr) -> Term:
        sides = self._alike(left, right)
        kind = sides[0].type
        if kind == "tensor" or self.types.descriptor(kind) or (kind == "pointer" and operator[0] in "<>"):
            raise self.error(left, f"a value of the type {kind} cannot be compared like this")
        return _applied(operator, list(sides))

    def _operand(self, syntax: ast.expr) -> Term:
        if place := self.place(syntax):
            return place._replace(code=f"int64_t({place.code})") if place.type == "integer" else place
        match syntax:
            case ast.Constant(value=None):
                return Term("nullptr", "pointer")
            case ast.Constant(value=int(number)) if number < 1 << 63:
                return Term(str(int(number)), "integer")
            case ast.Constant(value=float(real)) if math.isfinite(real):
                return Term(repr(real), "real")
            case ast.Name(id=name) if name in self.names:
                return self.names[name]._replace(memory=(name,))
            case ast.Name(id=name) if name in self.arguments:
                raise self.error(syntax, f"the parameter {quoted(name)} cannot be read like this")
            case ast.Name(id=name):
                hint = suggestion(name, self.names)
                raise self.error(syntax, f"{quoted(name)} is neither a parameter nor an enumerator", hint)
            case ast.Call(func=ast.Name(id=name), args=given, keywords=[]):
                return self._call(syntax, name, given)
            case ast.Subscript(value=ast.Name(id=name), slice=index) if (
                name in self.arguments and self.arguments[name].count
            ):
                return Term(f"${name}[size_t({self.typed(index, 'integer').code})]", "tensor", memory=(name,))
            case ast.Subscript(value=tensor, slice=subscripts):
                whole = self.typed(tensor, "tensor")
                listed = subscripts.elts if isinstance(subscripts, ast.Tuple) else [subscripts]
                code = f"$_views.select({whole.code}, {{{', '.join(map(self._subscript, listed))}}})"
                return Term(code, "tensor", memory=whole.memory)
        raise self.error(syntax, "this cannot stand in `with`")

    def _call(self, syntax: ast.expr, name: str, given: list[ast.expr]) -> Term:
        if name not in _FUNCTIONS:
            raise self.error(syntax, f"unknown function {quoted(name)}", suggestion(name, _FUNCTIONS))
        *wanted, result = _FUNCTIONS[name]
        if len(given) != len(wanted):
            raise self.error(syntax, f"write it as `{name}({', '.join(wanted)})`")
        terms = [self.typed(argument, kind) for argument, kind in zip(given, wanted, strict=True)]
        codes, holder = [term.code for term in terms], 0
        if "pointer" in wanted:
            holder = wanted.index("pointer")
            # Refusals call the memory by the last name in its expression: `x` for `address(x)`.
            names = [n.id for n in ast.walk(given[holder]) if isinstance(n, ast.Name)]
            codes.append(f'"{names[-1] if names else "a tensor"}"')
        code = f"{'$_views.' if result == 'tensor' else 'opsmith::'}{name}({', '.join(codes)})"
        return Term(code, result, memory=terms[holder].memory)

    def _subscript(self, syntax: ast.expr) -> str:
        if isinstance(syntax, ast.Slice) and not (syntax.lower or syntax.upper or syntax.step):
            return "{}"
        return f"opsmith::index({self.typed(syntax, 'integer').code})"


def _applied(operator: str, terms: list[Term]) -> Term:
    if operator in _LOGICAL and len(terms) == 1:
        return terms[0]
    is_real = operator in ("+", "-", "*") and any(term.type == "real" for term in terms)
    if operator == "*" and not is_real:
        return Term(f"opsmith::multiply({terms[0].code}, {terms[1].code})", "integer")
    codes = [
        f"({code})" if inner and (inner in _LOGICAL or operator not in _LOGICAL) else code
        for code, _, inner, _ in terms
    ]
    if operator == "/":
        return Term(f"double({terms[0].code}) / {codes[1]}", "real", operator)
    code = f" {operator} ".join(codes) if codes[1:] else operator + codes[0]
    return Term(code, "real" if is_real else "integer", operator)


def _readable_as(argument: Argument) -> str:
    """Empty for what a name alone cannot read, such as the workspace, a list or the enum of an op's mode."""
    if argument.count:
        return ""
    if argument.kind in ("scalar", "enum", "settings", "pointer"):
        return type_of(argument.c_type)
    return {"tensor": "tensor", "descriptor": "tensor", "host_float": "real"}.get(argument.kind, "")
