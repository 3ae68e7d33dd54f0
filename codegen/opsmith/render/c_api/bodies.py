"""The C++ statements of a C function. Those of an entry point hand its arguments to the shared checker."""

from collections.abc import Iterator
from dataclasses import replace
from string import Template
from typing import assert_never

from opsmith.render.c_api.dataflow import makes_views, names_read, stored_to, variables_of
from opsmith.render.c_api.prototypes import EntryPrototype, Prototype, mode_enum
from opsmith.render.c_api.rules import OpNames
from opsmith.render.c_names import distinct_identifiers
from opsmith.render.c_text import c_number, c_string, wrapped
from opsmith.render.needs import params_used
from opsmith.spec.c_api.declared_types import known_types
from opsmith.spec.c_api.enums import enumerators_for
from opsmith.spec.c_api.signature import REAL_TYPES
from opsmith.spec.entries import Argument, Assign, Local, Repeat, Require, Step, Store, When, arguments_in
from opsmith.spec.model import Mode

_INDENT = "    "
_MARGIN = 2 * len(_INDENT)


def host_body(prototype: Prototype) -> list[str]:
    return _lines(_HostBody(prototype).statements())


def entry_body(prototype: EntryPrototype, names: OpNames) -> list[str]:
    lines = _lines(_EntryBody(prototype, names).statements())
    if sequel := prototype.function.sequel:
        later = entry_body(replace(prototype, function=sequel), names)
        return [line for block in (lines, later) for line in ("{", *(_INDENT + own for own in block), "}")]
    return lines


def _lines(statements: Iterator[str]) -> list[str]:
    return [line for statement in statements for line in statement.split("\n")]


class _HostBody:
    def __init__(self, prototype: Prototype, more_locals: tuple[str, ...] = ()) -> None:
        self.identifiers, self.descriptors = prototype.identifiers, prototype.descriptors
        self.function = function = prototype.function
        self.arguments = {a.name: a for a in function.arguments if a.kind != "workspace"}
        self.read = names_read(function)
        plain = ("scalar", "pointer", "array")
        self.held = [name for name, a in self.arguments.items() if name in self.read and a.kind not in plain]
        self.variables = variables_of(function)
        wanted = [*(f"{name}_given" for name in (*self.held, *self.variables)), "views", *more_locals]
        self.locals = distinct_identifiers(wanted, [*self.identifiers.values(), *self.descriptors.values()])

    def statements(self) -> Iterator[str]:
        yield from self._opening()
        used = self.read | stored_to(self.function)
        yield from (self._unread(argument) for name, argument in self.arguments.items() if name not in used)
        yield from self._steps(self.function.steps)

    def _opening(self) -> Iterator[str]:
        if makes_views(self.function):
            yield f"opsmith::Views {self.locals['views']};"
        for name in self.held:
            kind = "auto&" if self.arguments[name].kind == "settings" else "const auto"
            yield f"{kind} {self.locals[f'{name}_given']} = {self._checked(self.arguments[name])};"

    def _unread(self, argument: Argument) -> str:
        return f"static_cast<void>({self._checked(argument)});"

    def _checked(self, argument: Argument) -> str:
        """An argument as a C++ value. Null descriptors and null host pointers are refused on the way."""
        name, label = self.identifiers[argument.name], c_string(argument.name)
        descriptor = self.descriptors.get(argument.name)
        match argument.kind:
            case "tensor" | "descriptor" if argument.count:
                data = name if argument.kind == "tensor" else "nullptr"
                count = self._checked(self.arguments[argument.count])
                nullable = str(argument.nullable or argument.kind == "descriptor").lower()
                return f"opsmith::given_list({label}, {count}, {descriptor}, {data}, {nullable})"
            case "tensor":
                functions = ("given", "given_or_null", "given_or_omitted")
                function = functions[argument.nullable + argument.omittable]
                return f"opsmith::{function}({label}, {descriptor}, {name})"
            case "descriptor":
                return f"opsmith::given_or_null({label}, {descriptor}, nullptr)"
            case "settings":
                return f"opsmith::deref({name}, {label})"
            case "output" | "handle":
                return f"opsmith::not_null({name}, {label})"
            case "host_float":
                return f"opsmith::host_float({label}, {name})"
            case "enum":
                return f"opsmith::number_of({name})"
            case "scalar":
                return name if argument.c_type in (*REAL_TYPES, "bool", "int64_t") else f"int64_t({name})"
            case "pointer" | "array":
                return name
        raise AssertionError(f"an argument of the kind {argument.kind} has no value")

    def _code(self, code: str) -> str:
        """A step's expression, with its arguments filled in."""
        values = {
            name: self._checked(self.arguments[name]) for name in arguments_in(code) & {*self.arguments}
        }
        values |= {name: self.locals[f"{name}_given"] for name in (*self.held, *self.variables)}
        return Template(code).substitute(values, _views=self.locals["views"])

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
                case Repeat(counter, count, repeated):
                    yield f"for (int64_t {counter} = 0; {counter} < {self._code(count)}; ++{counter}) {{"
                    yield from (*self._block(repeated), "}")
                case Store(owner, place, value):
                    given = [self._code(place) or self.descriptors[owner], self._code(value), c_string(owner)]
                    yield wrapped("opsmith::store(", given, ");", _MARGIN)
                case Local(name, value, c_type):
                    declaration = (
                        f"[[maybe_unused]] {c_type} " if c_type and name not in self.read else c_type
                    )
                    yield f"{declaration.strip()} {self._code(f'${name}')} = {self._code(value)};".lstrip()
                case Assign():
                    yield self._assign(step)
                case _:
                    assert_never(step)

    def _block(self, steps: tuple[Step, ...]) -> Iterator[str]:
        return (_INDENT + line for line in _lines(self._steps(steps)))

    def _assign(self, step: Assign) -> str:
        raise AssertionError("a function that calls no op assigns nothing to one")


class _EntryBody(_HostBody):
    def __init__(self, prototype: EntryPrototype, names: OpNames) -> None:
        self.spec, self.entry, self.names = prototype.spec, prototype.function, names
        self.params = {param.name: param for param in self.spec.params}
        self.modes = {mode.name: mode for mode in self.spec.modes}
        super().__init__(prototype, ("call", *(f"{name}_choice" for name in self.modes)))
        self.call = self.locals["call"]

    def statements(self) -> Iterator[str]:
        entry = self.entry
        yield f"opsmith::CallBuilder {self.call}(kRules, opsmith::Pass::{entry.direction});"
        yield from self._opening()
        targets = {argument.target for argument in entry.arguments}
        used = {name for variant in self.spec.variants for name in params_used(variant, entry.direction)}
        for name, param in self.params.items():
            if name in used - targets and param.default:
                yield self._set_param(name, c_number(param.default))
        for name, mode in self.modes.items():
            if name not in targets:
                yield f"int {self._choice(name)} = {self._position(mode, mode.default or mode.values[0])}"
        yield from filter(None, map(self._hand_over, entry.arguments))
        yield from self._steps(entry.steps)
        if entry.allocates:
            yield f"{self.call}.use_handles_scratch();"
        if entry.query_of:
            yield f"{self.call}.query(handle, {self._variant()}, sizeInBytes);"
        else:
            yield f"{self.call}.run(handle, {self._variant()});"

    def _hand_over(self, argument: Argument) -> str:
        if argument.kind == "workspace":
            return f"{self.call}.set_workspace(workspace, workspaceSizeInBytes);"
        target, value = argument.target, f"${argument.name}"
        if target is None:
            is_shared = any(a.descriptor == argument.name != a.name for a in self.entry.arguments)
            return "" if argument.name in self.read or is_shared else self._unread(argument)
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

    def _choose(self, variable: str, target: str, c_type: str, value: str) -> str:
        mode, enum = self.modes[target], known_types(self.spec).enum(c_type)
        known = (
            enumerators_for(mode, enum) if enum else [e.name for e in mode_enum(self.spec, mode).enumerators]
        )
        opening = f"{variable} = opsmith::choose({c_string(mode.name)}, {self._code(value)}, {{"
        return wrapped(opening, [name or "opsmith::kNoEnumerator" for name in known], "});", _MARGIN)

    def _variant(self) -> str:
        """Its position, where the last mode is the fastest."""
        terms, weight = [], 1
        for name, mode in reversed(self.modes.items()):
            terms.append(self._choice(name) if weight == 1 else f"{weight} * {self._choice(name)}")
            weight *= len(mode.values)
        return " + ".join(reversed(terms)) or "0"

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
