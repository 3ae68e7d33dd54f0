"""Writes a trace as a spec."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from opsmith.errors import SpecError
from opsmith.torch.tracing.axes import Axis, example_of, free_loops, joined, loops_of
from opsmith.torch.tracing.casts import type_name
from opsmith.torch.tracing.declarations import Declarations
from opsmith.torch.tracing.formulas import Names, Printer, identifier, shared, use_counts
from opsmith.torch.tracing.program import Input, Output, Program
from opsmith.torch.tracing.sizes import term_of
from opsmith.torch.tracing.terms import REDUCTIONS, Inexpressible, Term, as_term, call, differentiable, walk
from opsmith.torch.tracing.values import Param, Value, is_one

_CALL_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_MOST_SAVED = 8


@dataclass(frozen=True)
class _Result:
    origin: Output | Input  # An input, if this is what the function leaves in it.
    term: Term
    axes: tuple[Axis, ...]
    dtype: torch.dtype


class Writer:
    """A spec that `stands_alone` has the function's exact shapes, and refuses sizes that the trace rules out.

    The other kind is for `fuse`, which checks sizes itself, drops dimensions of length 1 from the inputs and
    reshapes the outputs. `results` and `params` are in the spec's order.
    """

    def __init__(self, program: Program, stands_alone: bool) -> None:
        self._program, self._builder, self._stands_alone = program, program.builder, stands_alone
        self._names, self._units = Names(), list[Axis]()
        self._spellings: dict[object, str] = {}
        inputs = program.inputs
        for given in inputs:
            self._spellings[given] = self._names.take(given.name, "x", is_tensor=True)
        self._input_axes = {given: self._axes_of_input(given) for given in inputs}
        results = [self._result(output) for output in program.outputs]
        results += [self._written(given, given.written) for given in inputs if given.written]
        if not (inputs and results):
            raise SpecError(f"cannot trace {program.name}: it must take a tensor, and return or write one")
        if stands_alone:
            self._fix_sizes()
        self._final = shared([result.term for result in results], self._without_units)
        self._results = [replace(result, term=self._final[result.term]) for result in results]
        self._terms = list(walk(result.term for result in self._results))

        reached = self._reached([r.term for r in self._results if self._takes_gradient(r)])
        wanted = [
            i for i in inputs if (not i.is_buffer and not i.written if stands_alone else i.requires_grad)
        ]
        self.wrt = [given for given in wanted if given in reached]
        # With a backward, `fuse` copies instead: the gradient may need the old value.
        self.is_in_place = stands_alone or not self.wrt
        self.results = [result.origin for result in self._results]
        self.params: list[Param] = [term.detail for term in self._terms if term.op == "param"]
        order = [term.detail for term in self._builder.symbols.values()]
        self.params.sort(key=lambda param: order.index(param) if param in order else len(order))
        self.takes_nan = any(term.op == "number" and math.isnan(term.detail) for term in self._terms)

    def _takes_gradient(self, result: _Result) -> bool:
        if isinstance(result.origin, Input):
            return not self._stands_alone and torch.is_grad_enabled() and result.dtype.is_floating_point
        return result.dtype.is_floating_point and (self._stands_alone or result.origin.requires_grad)

    def _reached(self, roots: Sequence[Term]) -> set[Input]:
        carrying = differentiable(roots)
        live = carrying & set(roots)
        for term in reversed(list(walk(roots))):
            if term in live:
                live |= carrying & set(term.args)
        return {term.detail for term in live if term.op == "input"}

    def _unit(self, number: int) -> Axis:
        while len(self._units) <= number:
            self._units.append(Axis(1, as_term(1), label="one"))
        return self._units[number]

    def _with_units(self, dims: Sequence[tuple[Axis, ...]]) -> tuple[Axis, ...]:
        if not self._stands_alone:
            return tuple(axis for dim in dims for axis in joined(dim))
        return tuple(joined(dim)[0] if dim else self._unit(dims[:i].count(())) for i, dim in enumerate(dims))

    def _axes_of_input(self, given: Input) -> tuple[Axis, ...]:
        return self._with_units(given.value.dims)

    def _without_units(self, term: Term) -> Term:
        if term.op != "input":
            return term
        given = term.detail
        for unit in (axis for axis in self._input_axes[given] if axis in self._units):
            term = call("At", term, 0, axes=[unit])
        return term.differs(0) if given.is_bool and term.op == "At" else term

    def _result(self, output: Output) -> _Result:
        builder, value = self._builder, output.value
        value = builder.spread(value, range(value.rank))
        for dim, size in enumerate(value.shape):
            if is_one(size):
                value = value.spliced(dim, builder.read(value, {dim: 0}), ((), 1))
            elif self._stands_alone:
                value = builder.along_one_axis(value, dim)[0]
        assert output.value.dtype is not None
        return _Result(output, value.term, self._with_units(value.dims), output.value.dtype)

    def _written(self, given: Input, value: Value) -> _Result:
        term = self._builder.align([given.value, value])[1].term
        return _Result(given, term, self._input_axes[given], given.dtype)

    def _fix_sizes(self) -> None:
        """A dimension whose length the trace took to be a number, or another's, is declared so."""
        members: dict[Axis, list[tuple[object, object]]] = {}
        for given in self._program.inputs:
            for dim, symbol, size in zip(given.value.dims, given.symbols, given.value.shape, strict=True):
                if dim:
                    now = size if isinstance(size, int) else size.node.expr
                    members.setdefault(dim[0].root, []).append((symbol, now))
        for axis, sizes in members.items():
            if axis.is_run and all(isinstance(now, int) or symbol != now for symbol, now in sizes):
                now = sizes[0][1]
                formula = as_term(now) if isinstance(now, int) else term_of(now, self._builder.symbols)
                if not any(other.depends_on(axis) for term in walk([formula]) for other in term.axes):
                    axis.formula = formula

    def _statistics(self) -> list[Term]:
        """The values of a row that take a reduction to compute, and that its elements read."""
        free, carrying = free_loops(self._terms), differentiable(self._terms)
        reduced: dict[Term, frozenset[Axis]] = {}
        found: dict[Term, None] = {}
        for term in self._terms:
            own = loops_of(term.axes) if term.op in REDUCTIONS else ()
            reduced[term] = frozenset(own).union(*(reduced[arg] for arg in term.args))
            for arg in term.args:
                is_row = arg in carrying and arg.op != "Cast" and reduced[arg].isdisjoint(free[arg])
                if is_row and not reduced[arg].isdisjoint(free[term]):
                    found[arg] = None
        roots = {result.term for result in self._results}
        return [term for term in found if term not in roots][:_MOST_SAVED] if self.wrt else []

    def text(self, name: str | None = None, remarks: Sequence[str] = ()) -> str:
        try:
            return self._text(name or _op_name(self._program.name), remarks)
        except Inexpressible as error:
            raise SpecError(f"cannot trace {self._program.name}: {error}") from None

    def _text(self, op: str, remarks: Sequence[str]) -> str:
        names, spellings, inputs = self._names, self._spellings, self._program.inputs
        floats = [given for given in inputs if given.dtype in _CALL_TYPES]
        self._main = max(floats, key=lambda i: math.prod(map(example_of, i.value.shape)), default=None)
        for param in self.params:
            spellings[param] = names.take(param.name)
        self._minus_one = names.take("minus_one")
        variables = {
            self._final[t]: n for t, n in reversed(self._builder.variables.items()) if t in self._final
        }
        hints = {self._final[t]: n for t, n in self._builder.names.items() if t in self._final}
        result_names = [names.take(*self._wishes(r, variables), is_tensor=True) for r in self._results]
        saved = {
            term: names.take(variables.get(term, ""), hints.get(term) or _hint(term), is_tensor=True)
            for term in self._statistics()
        }
        roots = self._stored_terms()
        free = free_loops(roots)
        by_name = {spellings[given]: axes for given, axes in self._input_axes.items()}
        axes = Declarations(by_name, [result.axes for result in self._results], roots, names)
        printer = Printer(axes.names, self._spell)
        axis_lines = axes.lines(printer.text)

        targets = dict(saved)
        for result, root, name in zip(self._results, roots, result_names, strict=True):
            # A later line would take over an output's axes, and an integer one's range.
            is_shareable = free[root] == set(loops_of(result.axes)) and result.dtype in _CALL_TYPES
            if root.args and (is_shareable or use_counts(roots)[root] == 1):
                targets.setdefault(root, name)

        def name_of(term: Term, is_needed: bool) -> str | None:
            if term in targets or not (is_needed or (term in variables and term.args)):
                return targets.get(term)
            return names.take(variables.get(term, ""), hints.get(term) or _hint(term))

        forward = printer.lines(roots, name_of)
        forward += [
            f"{n} = {printer.text(r)}"
            for n, r in zip(result_names, roots, strict=True)
            if targets.get(r) != n
        ]
        saved_lines = [f"{name}: {axes.listed(axes.in_order(free[term]))}" for term, name in saved.items()]
        dtypes = {t.dtype for t in inputs} | {t.dtype for t in self._results}
        if self._program.is_wide and torch.float64 not in dtypes:
            wide = names.take("wide", is_tensor=True)
            saved_lines.append(f"{wide}: {{axes: [], dtype: float64, doc: Makes the arithmetic float64.}}")
            forward.append(f"{wide} = 0")
        params = [f"{spellings[p]}: {self._param(p)}" for p in self.params]
        params += (
            [f"{self._minus_one}: {{type: double, default: -1, doc: Its root is NaN.}}"]
            if self.takes_nan
            else []
        )
        sections = {
            "axes:": axis_lines,
            "inputs:": [
                self._tensor(spellings[i], axes.listed(self._input_axes[i]), i.dtype) for i in inputs
            ],
            "params:": params,
            "outputs:": [
                self._tensor(
                    name, axes.listed(r.axes), r.dtype, spellings.get(r.origin) if self.is_in_place else None
                )
                for name, r in zip(result_names, self._results, strict=True)
            ],
            "saved:": saved_lines,
            "\nforward: |": forward,
            "\nbackward:": self._backward(),
        }
        summary = [f"summary: {json.dumps(f'Traced from {self._program.name}.')}"] * self._stands_alone
        lines = [*(f"# {remark}" for remark in remarks), f"op: {op}", *summary, ""]
        for heading, body in sections.items():
            lines += [heading, *(f"  {line}" for line in body)] if body else []
        return "\n".join(lines) + "\n"

    def _backward(self) -> list[str]:
        usual = [
            given for given in self._program.inputs if given.dtype.is_floating_point and not given.written
        ]
        if self.wrt == usual or (self._stands_alone and any(given.written for given in self._program.inputs)):
            return []
        return [f"wrt: [{', '.join(self._spellings[given] for given in self.wrt)}]"]

    def _wishes(self, result: _Result, variables: dict[Term, str]) -> list[str]:
        if isinstance(result.origin, Input):
            return [f"{self._spellings[result.origin]}_next"]
        given = (identifier(wish) for wish in (result.origin.name, variables.get(result.term, "")))
        return [*(wish for wish in given if wish and self._names.is_free(wish, True)), "y"]

    def _stored_terms(self) -> list[Term]:
        """The results, less the casts that storing them does anyway."""
        uses = use_counts(result.term for result in self._results)
        return [
            r.term.args[0]
            if r.term.op == "Cast" and r.term.detail == r.dtype and uses[r.term] == 1
            else r.term
            for r in self._results
        ]

    def _param(self, param: Param) -> str:
        return f"{{type: double, default: {param.default!r}}}" if self._stands_alone else "double"

    def _tensor(self, name: str, axes: str, dtype: torch.dtype, updates: str | None = None) -> str:
        keys = [] if self._main and dtype == self._main.dtype else [f"dtype: {type_name(dtype)}"]
        keys += [f"updates: {updates}"] if updates else []
        return f"{name}: {{axes: {axes}, {', '.join(keys)}}}" if keys else f"{name}: {axes}"

    def _spell(self, term: Term) -> str:
        if term.op == "pi":
            return repr(math.pi) if "pi" in self._names.taken else "pi"
        if term.op == "number":  # NaN has no literal.
            return f"sqrt({self._minus_one})"
        if term.op != "Cast":
            return self._spellings[term.detail]
        is_main = self._main and term.detail == self._main.dtype and term.detail.itemsize < 4
        return self._spellings[self._main] if is_main else type_name(term.detail)


_HINTS = {"Sum": "total", "Mean": "mean", "MaxOver": "top", "MinOver": "least", "ProdOver": "product"}
_HINTS |= {"rsqrt": "rstd", "sqrt": "root", "At": "picked", "Cast": "rounded", "Piecewise": "chosen"}
_HINTS |= {"+": "shifted", "-": "difference", "*": "scaled", "/": "ratio", "**": "power", "Abs": "magnitude"}
_HINTS |= dict.fromkeys(["<", "<=", ">", ">=", "==", "!=", "&", "|", "~"], "holds")


def _hint(term: Term) -> str:
    return _HINTS.get(term.op) or f"{identifier(term.op).lower()}_value".lstrip("_")


def _op_name(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    return identifier(words.replace("<lambda>", "")) or "traced"
