"""Translates a function's `with` block: a few forms of Python statement, which are never run as Python.

In an entry point, a bare name on the left of `=` is the op's. Every other name is a C parameter or an
enumerator.
"""

import ast
import re
import warnings
from collections.abc import Iterable
from functools import partial

from opsmith.errors import SpecError
from opsmith.signature import Direction
from opsmith.spec import limits
from opsmith.spec.c_api.enums import core_types, short_names
from opsmith.spec.c_api.signature import check_enum
from opsmith.spec.c_api.terms import NUMBERS, Term, TermReader, type_of
from opsmith.spec.entries import Argument, Assign, CTypes, Local, Repeat, Require, Step, Store, When
from opsmith.spec.model import Spec
from opsmith.spec.passes import all_pass_tensors, may_be_left_out
from opsmith.spec.wording import quoted, suggestion
from opsmith.spec.yaml.document import Node

_FACTORS = ("alpha", "beta")
_STATUS = "miopenStatus_t"
_VARIABLE_TYPES = {"tensor": "opsmith::GivenTensor", "integer": "int64_t", "real": "double"}


def read_steps(
    blocks: Iterable[Node],
    types: CTypes,
    arguments: tuple[Argument, ...],
    op: tuple[Spec, Direction] | None = None,
) -> tuple[Step, ...]:
    reader = partial(_EntrySteps, spec=op[0], direction=op[1]) if op else _HostSteps
    terms = TermReader(types, arguments)
    return tuple(step for block in blocks for step in _read_block(block, reader(terms)))


def _read_block(node: Node, reader: "_HostSteps") -> tuple[Step, ...]:
    # One byte for each character keeps Python's columns true.
    text = re.sub(r"[^\t\n -~]", "?", node.code())
    if len(re.findall(r"\w+|\S", text)) > limits.LINE_TOKENS:
        raise node.error(f"this block is longer than the limit of {limits.LINE_TOKENS:,} tokens")
    terms = reader.terms
    terms.node, terms.text = node, text
    try:
        with warnings.catch_warnings(action="ignore"):
            return reader.steps(ast.parse(text).body)
    except SyntaxError as error:
        where = node.locate(terms.offset(error.lineno or 1, (error.offset or 1) - 1))
        raise SpecError(error.msg, where) from None
    except (RecursionError, MemoryError):
        raise node.error("this block nests too deeply") from None


class _HostSteps:
    def __init__(self, terms: TermReader) -> None:
        self.terms = terms
        self.error = terms.error

    def steps(self, statements: list[ast.stmt]) -> tuple[Step, ...]:
        return tuple(step for statement in statements for step in self._statement(statement))

    def _nested(self, statements: list[ast.stmt]) -> tuple[Step, ...]:
        """Its variables end with it."""
        outer = set(self.terms.variables)
        steps = self.steps(statements)
        for name in self.terms.variables - outer:
            del self.terms.names[name]
        self.terms.variables = outer
        return steps

    def _integer(self, syntax: ast.expr) -> str:
        return self.terms.typed(syntax, "integer").code

    def _statement(self, statement: ast.stmt) -> list[Step]:
        match statement:
            case ast.Assert(test=test, msg=message):
                return [Require(self._integer(test), *self._refusal(test, message))]
            case ast.If(test=test, body=body, orelse=otherwise):
                return [When(self._integer(test), self._nested(body), self._nested(otherwise))]
            case ast.AnnAssign(
                target=ast.Name(id=name), annotation=ast.Name(id=kind), value=ast.expr() as value
            ):
                return [self._declare(statement, name, kind, value)]
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in self.terms.variables:
                term = self.terms.typed(value, self.terms.names[name].type)
                return [Local(name, term.code, memory=term.memory)]
            case ast.Assign(targets=targets, value=value):
                return [self._store(target, value) or self._assign(target, value) for target in targets]
            case ast.For(
                target=ast.Name(id=name),
                iter=ast.Call(func=ast.Name(id="range"), args=[count], keywords=[]),
                orelse=[],
            ):
                return [self._repeat(statement, name, count)]
        hint = "a loop is written `for i in range(n):`" if isinstance(statement, ast.For) else ""
        raise self.error(statement, "expected an assignment, an `assert`, an `if` or a `for`", hint)

    def _declare(self, statement: ast.stmt, name: str, kind: str, value: ast.expr) -> Local:
        if kind not in _VARIABLE_TYPES:
            raise self.error(statement, f"a variable is one of: {', '.join(_VARIABLE_TYPES)}")
        if name in self.terms.names or name in self.terms.arguments:
            raise self.error(statement, f"the name {quoted(name)} is taken")
        term = self.terms.typed(value, kind)
        self.terms.names[name] = Term(f"${name}", kind)
        self.terms.variables.add(name)
        return Local(name, term.code, _VARIABLE_TYPES[kind], term.memory)

    def _repeat(self, loop: ast.For, name: str, count: ast.expr) -> Repeat:
        if name in self.terms.names or name in self.terms.arguments:
            raise self.error(loop.target, f"the name {quoted(name)} is taken")
        counter, times = f"{name}_index", self._integer(count)
        self.terms.names[name] = Term(counter, "integer")
        steps = self._nested(loop.body)
        del self.terms.names[name]
        return Repeat(counter, times, steps)

    def _refusal(self, test: ast.expr, message: ast.expr | None) -> tuple[str, str]:
        (enum,) = (enum for enum in core_types().enums if enum.name == _STATUS)
        statuses = {name: status for name, status in short_names(enum).items() if name != "Success"}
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

    def _store(self, target: ast.expr, value: ast.expr) -> Store | None:
        owner = target
        while isinstance(owner, ast.Attribute | ast.Subscript):
            owner = owner.value
        argument = self.terms.arguments.get(owner.id) if isinstance(owner, ast.Name) else None
        if argument is None:
            return None
        if argument.kind == "array":
            raise self.error(target, f"{quoted(argument.name)} is const")
        place = self._output(argument) if owner is target else self.terms.place(target)
        if place is None:
            return None
        term = self.terms.typed(value, *(NUMBERS if place.type == "real" else [place.type]))
        return Store(argument.name, place.code, term.code)

    def _output(self, argument: Argument) -> Term | None:
        if argument.kind == "descriptor":
            return Term("", "tensor")
        return Term(f"*${argument.name}", type_of(argument.c_type)) if argument.kind == "output" else None

    def _assign(self, target: ast.expr, value: ast.expr) -> Step:
        raise self.error(target, "expected an output, a tensor descriptor, or a field of a descriptor")


class _EntrySteps(_HostSteps):
    def __init__(self, terms: TermReader, spec: Spec, direction: Direction) -> None:
        super().__init__(terms)
        self.spec = spec
        self.direction = direction

    def _output(self, argument: Argument) -> Term | None:
        return super()._output(argument) if argument.kind == "output" else None

    def _assign(self, target: ast.expr, value: ast.expr) -> Step:
        if isinstance(value, ast.IfExp):
            chosen, otherwise = self._assign(target, value.body), self._assign(target, value.orelse)
            return When(self._integer(value.test), (chosen,), (otherwise,))
        if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Name):
            return self._assign_factor(target, target.value.id, value)
        if not isinstance(target, ast.Name):
            raise self.error(target, "expected the name of one of the op's tensors, params or modes")

        name, tensors = target.id, all_pass_tensors(self.spec, self.direction).names
        if name in tensors:
            if not (isinstance(value, ast.Constant) and value.value is None):
                term = self.terms.typed(value, "tensor")
                return Assign(name, term.code, memory=term.memory)
            if not may_be_left_out(self.spec, self.direction, name):
                raise self.error(value, f"{quoted(name)} cannot be left out", "give that input a `default`")
            return Assign(name, None)
        for param in self.spec.params:
            if param.name == name:
                return Assign(
                    name, self.terms.typed(value, *(NUMBERS if param.is_float else ["integer"])).code
                )
        for mode in self.spec.modes:
            if mode.name == name and isinstance(value, ast.Constant) and isinstance(value.value, str):
                if value.value not in mode.values:
                    cause = f"the mode {quoted(name)} has no value {quoted(value.value)}"
                    raise self.error(value, cause, suggestion(value.value, mode.values))
                return Assign(name, value.value)
            if mode.name == name:
                term = self.terms.term(value)
                if not (enum := self.terms.types.enum(term.type)):
                    raise self.error(value, "expected an enum, or the name of a value in quotes")
                check_enum(mode, enum, partial(self.error, value))
                return Assign(name, term.code, enum=enum.name)
        known = [*tensors, *(p.name for p in self.spec.params), *(m.name for m in self.spec.modes)]
        cause = f"the {self.direction} has no tensor, param or mode {quoted(name)}"
        raise self.error(target, cause, suggestion(name, known))

    def _assign_factor(self, target: ast.Attribute, name: str, value: ast.expr) -> Assign:
        if name not in self.spec.blend or name not in all_pass_tensors(self.spec, self.direction).results:
            raise self.error(target, f"{quoted(name)} is not a blended result", "list it under `blend`")
        if target.attr not in _FACTORS:
            hint = suggestion(target.attr, _FACTORS)
            raise self.error(target, f"unknown factor {quoted(target.attr)}", hint)
        return Assign(name, self.terms.typed(value, *NUMBERS).code, target.attr)
