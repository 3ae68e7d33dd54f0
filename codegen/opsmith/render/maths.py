"""The text of one kernel's maths: the struct that a schedule's template calls into."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sympy import Expr, Symbol

from opsmith.dtypes import FLOAT_FORMATS
from opsmith.ir.expr import names_in
from opsmith.plan.model import Kernel, Line, Number, Operand, Role, Scans, Shortcut, Stage
from opsmith.render.arithmetic import Printer
from opsmith.render.c_names import camel, distinct_identifiers
from opsmith.render.environment import comment

_TYPES = {Number.REAL: "Real", Number.INTEGER: "Index", Number.TRUTH: "bool"}
_TEMPLATE_WORDS = """
    Fn Functions Index Integers Maths OfIntegers Real Scalar Shortcut Stage StageList Stages at finish in
    needs_first_sweep out real_of results row_results scalars shortcut_centre start terms totals
    ByteFloats Formats GivenInteger GivenReal StoredInteger StoredReal Shifted Table is_within fixed
    enter in_batch shortcut_weights
"""
_SCAN_WORDS = ("addends", "factors", "running", "steps")
_TEAM_WORDS = ("Maximum", "Places", "Product", "Sum", "places")
_INTEGER_ROLES = (Role.INDICES, Role.INTEGERS, Role.ROW_INTEGERS)
_SCALARS = {
    "real_param": "{} = real_of<Real>(scalars[{}]);",
    "integer_param": "{} = scalars[{}].integer;",
    "table": "{}.start(scalars);",
    **dict.fromkeys(["fixed_param", "size", "count", "type"], "{} = fixed(scalars)[{}].integer;"),
}
_WIDTH = 110


@dataclass(frozen=True)
class StageText:
    arguments: str
    terms: list[str]
    finish: list[str]


@dataclass(frozen=True)
class MathsText:
    """Each list holds the lines of one member function's body."""

    name: str
    constants: list[str]
    members: list[str]
    start: list[str]
    enter: list[str]
    stages: list[StageText]
    centre: str
    weights: list[str]
    steps: list[str]
    results: list[str]
    row_results: list[str]


class MathsWriter:
    def __init__(self, kernel: Kernel, name: str) -> None:
        self._kernel = kernel
        self._name = name
        element_lines = [*(line for s in kernel.stages for line in s.element_lines), *kernel.result_lines]
        element_lines += [*kernel.scans.lines, *kernel.scans.steps] if kernel.scans else []
        # What one row keeps from sweep to sweep.
        self._members = (
            {
                s.name: Number.REAL if s.kind == "real_param" else Number.INTEGER
                for s in kernel.scalars
                if not s.array
            }
            | _numbers(kernel.having(Role.ROW_REALS, Role.ROW_INTEGERS))
            | {line.name: line.number for line in kernel.start_lines}
        )
        for stage in kernel.stages:
            self._members |= {term.name: term.number for term in stage.terms}
            self._members |= {line.name: line.number for line in stage.row_lines}
        numbers = (
            self._members
            | _numbers(kernel.having(Role.FULL, Role.SIDES, Role.INDICES, Role.INTEGERS))
            | {line.name: line.number for line in element_lines}
            | dict(kernel.tables)
        )
        taken = [
            name,
            *_TEMPLATE_WORDS.split(),
            *(_SCAN_WORDS if kernel.scans else ()),
            *(_TEAM_WORDS if kernel.team else ()),
            *(["Word"] if kernel.family else ()),
            *(row.storage for row in FLOAT_FORMATS.values()),
            *(term.monoid.cpp for stage in kernel.stages for term in stage.terms),
            *(n for n in numbers if re.fullmatch(r"k[A-Z]\w*|Stage\d+", n)),
        ]
        self._identifiers = distinct_identifiers(numbers, taken)
        definitions = {line.name: line.expr for line in element_lines}
        stored = {s.name for s in kernel.scalars if s.array and s.array.kind == "temporary"}
        self._printer = Printer(
            self._identifiers, numbers, definitions, kernel.repeatable, in_workspace=stored
        )

    def text(self) -> MathsText:
        kernel = self._kernel
        results = kernel.having(Role.RESULTS, Role.SIDE_RESULTS, Role.SUMS)
        written = self._outputs(results)
        return MathsText(
            self._name,
            self._constants(),
            self._declarations(),
            self._start(),
            [f"{self._identifiers[name]}.enter(in_batch);" for name, _ in kernel.tables],
            [self._stage(number) for number in range(len(kernel.stages))],
            self._printer.code(kernel.shortcut.centre) if kernel.shortcut else "",
            self._weights(kernel.shortcut) if kernel.shortcut else [],
            self._steps(kernel.scans) if kernel.scans else [],
            self._running() + self._sweep(kernel.result_lines, {r.name for r in results}, written)
            if results
            else [],
            self._outputs(kernel.having(Role.ROW_RESULTS)),
        )

    def _constants(self) -> list[str]:
        kernel = self._kernel
        lines = [
            f"static constexpr int k{camel(role.name.lower())} = {len(operands)}; "
            f"// {comment(', '.join(operand.name for operand in operands))}"
            for role in Role
            if (operands := kernel.having(role))
        ]
        if paired := sum(operand.leads_pair << i for i, operand in enumerate(kernel.operands)):
            lines.append(f"static constexpr unsigned kPaired = {paired:#b};")
        if reads := self._inputs_read(None):
            lines.append(f"static constexpr unsigned kResultsRead = {reads:#b};")
        if kernel.first_sweep_if:
            lines.append("static constexpr bool kMaySkipFirstSweep = true;")
        if shortcut := kernel.shortcut:
            lines.append(f"static constexpr Shortcut kShortcut = Shortcut::{shortcut.kind};")
            lines.append(
                f"static constexpr int kShortcutStage = {shortcut.stage}, kShortcutTerm = {shortcut.term};"
            )
            squared = "" if shortcut.squared is None else f", kSquaredTerm = {shortcut.squared}"
            lines.append(f"static constexpr int kSparedTerms = {len(shortcut.weights)}{squared};")
        if kernel.byte_floats:
            formats = ", ".join(FLOAT_FORMATS[name].storage for name in kernel.byte_floats)
            lines.append(f"using ByteFloats = Formats<{formats}>;")
        if scans := kernel.scans:
            lines.append(f"static constexpr int kScans = {len(scans.steps)};")
            sums = sum((step.expr.args[0] == 1) << j for j, step in enumerate(scans.steps))
            integers = sum((step.number is Number.INTEGER) << j for j, step in enumerate(scans.steps))
            lines.append(f"static constexpr unsigned kCumSums = {sums:#b}, kIntegerScans = {integers:#b};")
        if team := kernel.team:
            place = [operand.name for operand in kernel.having(Role.ROW_INTEGERS)].index(team.place)
            lines.append(f"static constexpr int kPlace = {place}, kMostPlaces = {team.most_places};")
        if kernel.family:
            stages = sum(stage.across_rows << number for number, stage in enumerate(kernel.stages))
            shared = sum((o.axes != kernel.rows) << k for k, o in enumerate(kernel.having(Role.ROW_RESULTS)))
            lines.append(f"static constexpr Word kAcrossRows = {stages:#b}, kFamilyResults = {shared:#b};")
        if kernel.shared_values:
            lines.append(f"static constexpr int kSharedValues = {kernel.shared_values};")
        flags = {
            "kHasTables": kernel.tables,
            "kRanks": kernel.ranks,
            "kBackwards": kernel.scans and kernel.scans.backwards,
            "kBlends": kernel.blends,
            "kEarlyResults": kernel.early_results,
            "kEarlySums": kernel.early_sums,
            "kRepeatsWork": kernel.repeats_work,
        }
        return lines + [f"static constexpr bool {flag} = true;" for flag, is_set in flags.items() if is_set]

    def _inputs_read(self, stage: Stage | None) -> int:
        """The floating-point ones, as a set of bits."""
        read = self._kernel.inputs_of(stage, Role.SIDES)
        return sum((operand.name in read) << i for i, operand in enumerate(self._kernel.operands))

    def _declarations(self) -> list[str]:
        # What the results read stands together, so that a thread of a shared tile fetches it in one access.
        read = {name for line in self._kernel.result_lines for name in names_in(line.expr)}
        members = sorted(self._members, key=lambda name: name not in read)
        lines = []
        for number, type_name in _TYPES.items():
            if names := [self._identifiers[name] for name in members if self._members[name] is number]:
                lines += _wrapped(f"{type_name} {', '.join(names)};")
        lines += [
            f"Table<Real, ByteFloats, {i}> {self._identifiers[scalar.name]};"
            for i, scalar in enumerate(self._kernel.scalars)
            if scalar.kind == "table"
        ]
        lines += ["Places<Real> places;"] if self._kernel.shared_values else []
        return lines + (["bool needs_first_sweep;"] if self._kernel.first_sweep_if else [])

    def _start(self) -> list[str]:
        kernel, lines = self._kernel, []
        for i, scalar in enumerate(kernel.scalars):
            if scalar.kind != "stride":
                lines.append(_SCALARS[scalar.kind].format(self._identifiers[scalar.name], i))
        for array, role in (("in", Role.ROW_REALS), ("at", Role.ROW_INTEGERS)):
            lines += [
                f"{self._identifiers[o.name]} = {_unpacked(f'{array}[{i}]', o.holds_integers)};"
                for i, o in enumerate(kernel.having(role))
            ]
        lines += _commented((line.formula, self._assignment(line)) for line in kernel.start_lines)
        if kernel.first_sweep_if:
            lines.append(f"needs_first_sweep = {self._identifiers[kernel.first_sweep_if]};")
        return lines

    def _stage(self, number: int) -> StageText:
        stage = self._kernel.stages[number]
        monoids, terms, finish = [], [], []
        for i, term in enumerate(stage.terms):
            is_integer = term.number is Number.INTEGER
            monoids.append(f"OfIntegers<{term.monoid.cpp}>" if is_integer else term.monoid.cpp)
            terms.append((term.formula, f"terms[{i}] = {self._packed(term.body, is_integer)};"))
            total = _unpacked(f"totals[{i}]", is_integer)
            finish.append((term.formula, f"{self._identifiers[term.name]} = {total};"))
        finish += [(line.formula, self._assignment(line)) for line in stage.row_lines]
        wanted = {name for term in stage.terms for name in names_in(term.body)}
        return StageText(
            f"{number}, {self._inputs_read(stage):#b}, {', '.join(monoids)}",
            self._sweep(stage.element_lines, wanted, _commented(terms)),
            _commented(finish),
        )

    def _weights(self, shortcut: Shortcut) -> list[str]:
        ending = [f"out[{i}] = {self._printer.code(weight)};" for i, weight in enumerate(shortcut.weights)]
        return self._sweep(shortcut.lines, shortcut.reads, ending)

    def _steps(self, scans: Scans) -> list[str]:
        ending = [
            (step.formula, f"{array}[{j}] = {self._packed(operand, step.number is Number.INTEGER)};")
            for j, step in enumerate(scans.steps)
            for array, operand in zip(("factors", "addends"), step.expr.args, strict=True)
        ]
        wanted = {name for step in scans.steps for name in names_in(step.expr)}
        return self._sweep(scans.lines, wanted, _commented(ending))

    def _running(self) -> list[str]:
        return [
            f"const {_TYPES[step.number]} {self._identifiers[step.name]} = "
            f"{_unpacked(f'running[{j}]', step.number is Number.INTEGER)};"
            for j, step in enumerate(self._kernel.scans.steps if self._kernel.scans else ())
        ]

    def _sweep(self, lines: Sequence[Line], wanted: set[str], ending: list[str]) -> list[str]:
        """The body of a function of one element: its inputs, its lines, and then `ending`."""
        wanted = wanted.union(*(names_in(line.expr) for line in lines))
        body = []
        for type_name, array, roles in (
            ("Real", "in", (Role.FULL, Role.SIDES)),
            ("Index", "at", (Role.INDICES, Role.INTEGERS)),
        ):
            operands = enumerate(self._kernel.having(*roles))
            loads = [(o, self._identifiers[o.name], f"{array}[{i}]") for i, o in operands if o.name in wanted]
            if plain := [f"{name} = {load}" for o, name, load in loads if not o.holds_integers]:
                body += _wrapped(f"const {type_name} {', '.join(plain)};")
            body += [
                f"const Index {name} = {_unpacked(load)};" for o, name, load in loads if o.holds_integers
            ]
        declared = ((line.formula, f"const {_TYPES[line.number]} {self._assignment(line)}") for line in lines)
        return body + _commented(declared) + ending

    def _assignment(self, line: Line) -> str:
        return f"{self._identifiers[line.name]} = {self._printer.code(line.expr, line.number)};"

    def _packed(self, expr: Expr, is_integer: bool) -> str:
        if is_integer:
            return f"Integers::pack<Real>({self._printer.code(expr, Number.INTEGER)})"
        return self._printer.code(expr)

    def _outputs(self, operands: Sequence[Operand]) -> list[str]:
        return [
            f"out[{i}] = {self._packed(Symbol(operand.name), operand.holds_integers)};"
            + (" // this element's part of the sum" if operand.role is Role.SUMS else "")
            for i, operand in enumerate(operands)
        ]


def _unpacked(code: str, is_integer: bool = True) -> str:
    return f"Integers::unpack({code})" if is_integer else code


def _numbers(operands: Iterable[Operand]) -> dict[str, Number]:
    return {
        o.name: Number.INTEGER if o.role in _INTEGER_ROLES or o.holds_integers else Number.REAL
        for o in operands
    }


def _wrapped(code: str, later: str = "    ") -> list[str]:
    return textwrap.wrap(
        code, _WIDTH - 8, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )


def _commented(statements: Iterable[tuple[str, str]]) -> list[str]:
    """Each statement under its formula, which is not repeated."""
    lines, previous = [], ""
    for formula, code in statements:
        if formula and formula != previous:
            lines += [f"// {comment(part)}" for part in _wrapped(comment(formula), later="")]
            previous = formula
        lines += _wrapped(code)
    return lines
