"""The C++ statements of an entry point, which hand its arguments to the shared checker."""

from collections.abc import Iterator
from string import Template
from typing import assert_never

from opsmith.render.c_api.dataflow import arguments_read
from opsmith.render.c_api.prototypes import Prototype, mode_enum
from opsmith.render.c_api.rules import OpNames
from opsmith.render.c_names import distinct_identifiers
from opsmith.render.c_text import c_number, c_string, wrapped
from opsmith.render.needs import params_used
from opsmith.spec.c_api.enums import enumerators_for
from opsmith.spec.c_api.signature import REAL_TYPES
from opsmith.spec.entries import Argument, Assign, Require, Step, When, arguments_in
from opsmith.spec.model import Mode

_INDENT = "    "
_MARGIN = 2 * len(_INDENT)


def entry_body(prototype: Prototype, names: OpNames) -> list[str]:
    return [line for statement in _Body(prototype, names).statements() for line in statement.split("\n")]


class _Body:
    def __init__(self, prototype: Prototype, names: OpNames) -> None:
        self.prototype = prototype
        self.entry = prototype.entry
        self.names = names
        self.params = {param.name: param for param in prototype.spec.params}
        self.modes = {mode.name: mode for mode in prototype.spec.modes}
        self.arguments = {a.name: a for a in self.entry.arguments if a.kind != "workspace"}

        self.read = arguments_read(self.entry)
        self.held = [name for name, a in self.arguments.items() if name in self.read and a.kind != "scalar"]
        wanted = [*(f"{name}_given" for name in self.held), *(f"{name}_choice" for name in self.modes)]
        taken = [*prototype.identifiers.values(), *prototype.descriptors.values()]
        self.locals = distinct_identifiers(["call", *wanted], taken)
        self.call = self.locals["call"]

    def statements(self) -> Iterator[str]:
        entry = self.entry
        yield f"opsmith::CallBuilder {self.call}(kRules, opsmith::Pass::{entry.direction});"
        for name in self.held:
            yield f"const auto {self.locals[f'{name}_given']} = {self._checked(self.arguments[name])};"
        targets = {argument.target for argument in entry.arguments}
        variants = self.prototype.spec.variants
        used = {name for variant in variants for name in params_used(variant, entry.direction)}
        for name, param in self.params.items():
            if name in used - targets and param.default:
                yield self._set_param(name, c_number(param.default))
        for name, mode in self.modes.items():
            if name not in targets:
                yield f"int {self._choice(name)} = {self._position(mode, mode.default or mode.values[0])}"
        yield from filter(None, map(self._hand_over, entry.arguments))
        yield from self._steps(entry.steps)
        if entry.query_of:
            yield f"{self.call}.query(handle, {self._variant()}, sizeInBytes);"
        else:
            yield f"{self.call}.run(handle, {self._variant()});"

    def _checked(self, argument: Argument) -> str:
        """An argument as a C++ value. Null descriptors and null host pointers are refused on the way."""
        name, label = self.prototype.identifiers[argument.name], c_string(argument.name)
        descriptor = self.prototype.descriptors.get(argument.name)
        match argument.kind:
            case "tensor" | "descriptor" if argument.count:
                data = name if argument.kind == "tensor" else "nullptr"
                count = self._checked(self.arguments[argument.count])
                nullable = str(argument.nullable or argument.kind == "descriptor").lower()
                return f"opsmith::given_list({label}, {count}, {descriptor}, {data}, {nullable})"
            case "tensor":
                function = ("given", "given_or_null", "given_or_omitted")[
                    argument.nullable + argument.omittable
                ]
                return f"opsmith::{function}({label}, {descriptor}, {name})"
            case "descriptor":
                return f"opsmith::given_or_null({label}, {descriptor}, nullptr)"
            case "activation_descriptor":
                return f"opsmith::given({label}, {name})"
            case "host_float":
                return f"opsmith::host_float({label}, {name})"
            case "enum":
                return f"opsmith::number_of({name})"
            case "scalar":
                return name if argument.c_type in (*REAL_TYPES, "bool", "int64_t") else f"int64_t({name})"
        raise AssertionError(f"an argument of the kind {argument.kind} has no value")

    def _code(self, code: str) -> str:
        """A step's expression, with its arguments filled in."""
        values = {name: self._checked(self.arguments[name]) for name in arguments_in(code)}
        values |= {name: self.locals[f"{name}_given"] for name in self.held}
        return Template(code).substitute(values, _call=self.call)

    def _hand_over(self, argument: Argument) -> str:
        if argument.kind == "workspace":
            return f"{self.call}.set_workspace(workspace, workspaceSizeInBytes);"
        target, value = argument.target, f"${argument.name}"
        if target is None:
            return "" if argument.name in self.read else f"static_cast<void>({self._code(value)});"
        if target in self.modes:
            return self._choose(f"int {self._choice(target)}", target, argument.c_type, value)
        return self._assign(Assign(target, value))

    def _set_param(self, name: str, value: str) -> str:
        param = self.params[name]
        if param.type == "bool":
            value = f"bool({value})"
        return f"{self.call}.{'real' if param.is_float else 'integer'}({self.names.param(name)}) = {value};"

    def _choice(self, mode: str) -> str:
        return self.locals[f"{mode}_choice"]

    def _position(self, mode: Mode, value: str) -> str:
        return f"{mode.values.index(value)}; // {value}"

    def _choose(self, variable: str, target: str, enum: str, value: str) -> str:
        mode, number = self.modes[target], self._code(value)
        known = enumerators_for(mode, enum) if enum else mode_enum(self.prototype.spec, mode).enumerators
        opening = f"{variable} = opsmith::choose({c_string(mode.name)}, {number}, {{"
        return wrapped(opening, [name or "opsmith::kNoEnumerator" for name in known], "});", _MARGIN)

    def _variant(self) -> str:
        """Its position, where the last mode is the fastest."""
        terms, weight = [], 1
        for name, mode in reversed(self.modes.items()):
            terms.append(self._choice(name) if weight == 1 else f"{weight} * {self._choice(name)}")
            weight *= len(mode.values)
        return " + ".join(reversed(terms)) or "0"

    def _steps(self, steps: tuple[Step, ...]) -> Iterator[str]:
        for step in steps:
            match step:
                case Require(condition, status, message):
                    given = [self._code(condition), status, c_string(message)]
                    yield wrapped("opsmith::require(", given, ");", _MARGIN)
                case When(condition, chosen, otherwise):
                    yield f"if ({self._code(condition)}) {{"
                    yield from self._block(chosen)
                    yield from ("} else {", *self._block(otherwise)) if otherwise else ()
                    yield "}"
                case Assign():
                    yield self._assign(step)
                case _:
                    assert_never(step)

    def _block(self, steps: tuple[Step, ...]) -> Iterator[str]:
        return (_INDENT + line for statement in self._steps(steps) for line in statement.split("\n"))

    def _assign(self, step: Assign) -> str:
        target, value = step.target, step.value
        if value is None:
            return f"{self.call}.leave_out({self.names.slot(target)});"
        if step.enum:
            return self._choose(self._choice(target), target, step.enum, value)
        if target in self.modes:
            return f"{self._choice(target)} = {self._position(self.modes[target], value)}"
        if step.factor:
            return f"{self.call}.{step.factor}({self.names.slot(target)}) = {self._code(value)};"
        if target in self.params:
            return self._set_param(target, self._code(value))
        return f"{self.call}.set({self.names.slot(target)}, {self._code(value)});"
