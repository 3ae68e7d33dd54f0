"""A variant's forward, its derived backward and a formula, as one table of named expressions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

from sympy import Expr, Integer, Pow, S, Symbol, log

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.ir.expr import (
    AxisNode,
    Both,
    Either,
    Equal,
    Less,
    LessEqual,
    Select,
    Size,
    names_in,
    operands_of,
    unevaluated,
)
from opsmith.ir.forms import At, SumOver
from opsmith.ir.functions import Log1p
from opsmith.spec.model import Param, Statement, Tensor, Variant, gradient_name
from opsmith.verify.budget import spend

DERIVED = "derived."
FORMULA = "formula."
WRITTEN = "written."
COMPARISONS = (Less, LessEqual, Equal)


@dataclass(frozen=True)
class Program:
    """The two backwards keep their names apart from the forward's and each other's by a prefix.

    The formula stands as its author wrote it. So does a second copy of the forward, if SymPy's folding may
    have given the forward values that its text lacks: the formula owes nothing there.
    """

    variant: Variant
    definitions: Mapping[str, Expr]

    @classmethod
    def of(
        cls, variant: Variant, derived: Sequence[Statement], formula: Sequence[Statement] = ()
    ) -> "Program":
        forward = {statement.name: statement.expr for statement in variant.forward}
        for tensor in (*variant.outputs, *variant.saved):
            if tensor.dtype == "bool":
                forward[tensor.name] = Select(forward[tensor.name], 1, 0)
        if formula and any(map(_has_lost_hazards, variant.forward)):
            kept = {name for name, tensor in variant.tensors.items() if not tensor.is_float}
            forward |= _prefixed(WRITTEN, [line for line in variant.forward if line.name not in kept], True)
        definitions = forward | _prefixed(DERIVED, derived) | _prefixed(FORMULA, formula, True)
        return cls(variant, {name: _with_masked_sums(expr) for name, expr in definitions.items()})

    @cached_property
    def written_outputs(self) -> tuple[Expr, ...]:
        names = (WRITTEN + name for name in self.variant.upstream)
        return tuple(Symbol(name) for name in names if name in self.definitions)

    def dtype(self, name: str) -> str:
        return str(self.params[name].type if name in self.params else self.variant.tensors[name].dtype)

    def integer_range(self, name: str) -> range | None:
        """The values of a param or a tensor of an integer type."""
        row = ELEMENT_TYPES.get(self.dtype(name))
        return range(row.limits[0], row.limits[1] + 1) if row and row.kind not in ("float", "bool") else None

    @cached_property
    def outputs(self) -> tuple[Expr, ...]:
        return tuple(map(Symbol, self.variant.upstream))

    @cached_property
    def params(self) -> dict[str, Param]:
        return {param.name: param for param in self.variant.params}

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """The tensors that are given: inputs and upstream gradients."""
        given = [tensor.name for tensor in self.variant.inputs]
        given += map(gradient_name, self.variant.upstream)
        return {name: self.variant.tensors[name] for name in given}

    @cached_property
    def truncated(self) -> frozenset[str]:
        """The results that are stored as integers."""
        results = (*self.variant.outputs, *self.variant.saved)
        return frozenset(tensor.name for tensor in results if not tensor.is_float)

    @cached_property
    def tied_sizes(self) -> dict[str, Expr]:
        """The sizes that are not free: those that a split gives, and those of a run named twice."""
        tied: dict[str, Expr] = {}
        first_with_run: dict[object, str] = {}
        for axis in self.variant.axes:
            if axis.split:
                size = axis.split.size
                tied[axis.split.sized] = (Symbol(size.param) if size.param else 0) + Integer(size.offset)
            elif not axis.clip and first_with_run.setdefault(axis.run, axis.name) != axis.name:
                tied[axis.name] = Size(Symbol(first_with_run[axis.run]))
        return tied

    @cached_property
    def labels(self) -> dict[str, str]:
        """The integer inputs that the forward matches with an index, each with that axis."""
        integers = set(filter(self.integer_range, self.tensors))
        return {
            label.name: index.name
            for node in self.nodes(self.outputs)
            if isinstance(node, Equal) and all(side.is_Symbol for side in node.args)
            for label, index in (node.args, node.args[::-1])
            if label.name in integers and index.name in self.variant.loops
        }

    @cached_property
    def admitted(self) -> Expr:
        """The condition that every label is a valid index, or a value that the forward tests for."""
        conditions = [self._admitted_label(label, axis) for label, axis in self.labels.items()]
        return reduce(Both, conditions) if conditions else S.One

    def _admitted_label(self, name: str, axis: str) -> Expr:
        label, size = Symbol(name), Size(Symbol(axis))
        choices = [Both(LessEqual(S.Zero, label), Less(label, size))]
        for node in self.nodes(self.outputs):
            if not isinstance(node, COMPARISONS) or name not in names_in(node) or axis in names_in(node):
                continue
            if isinstance(node, Equal):
                choices.append(node)
            elif set(node.args) in ({label, S.Zero}, {label, S.NegativeOne}):
                choices.append(Less(label, S.Zero))
            else:
                return S.One
        return reduce(Either, choices)

    def nodes(self, roots: Iterable[Expr]) -> Iterator[Expr]:
        """Each subexpression that the roots depend on, through names too, operands first."""
        seen: set[Expr] = set()
        stack = [(root, False) for root in reversed(list(roots))]
        while stack:
            node, is_finished = stack.pop()
            if is_finished:
                yield node
            elif node not in seen:
                spend(1)
                seen.add(node)
                stack.append((node, True))
                stack += [(operand, False) for operand in reversed(self.operands(node))]

    def variables(self, node: Expr) -> frozenset[str]:
        """The inputs, params and axes on which a node depends."""
        names: set[str] = set()
        for inner in self.nodes([node]):
            if inner.is_Symbol and inner.name not in self.definitions:
                names.add(inner.name)
            elif isinstance(inner, AxisNode):
                names.update(inner.axes)
        tied = [size for axis, size in self.tied_sizes.items() if axis in names]
        return frozenset(names).union(symbol.name for size in tied for symbol in size.free_symbols)

    def needed_by(self, name: Expr) -> list[Expr]:
        """The defined names that this one depends on, each after those that it reads, and then itself."""
        if name not in self._needed:
            found = self.nodes([name])
            self._needed[name] = [node for node in found if node.is_Symbol and node.name in self.definitions]
        return self._needed[name]

    @cached_property
    def _needed(self) -> dict[Expr, list[Expr]]:
        return {}

    def operands(self, node: Expr) -> tuple[Expr, ...]:
        if node.is_Symbol and node.name in self.definitions:
            return (self.definitions[node.name],)
        return operands_of(node)


def _with_masked_sums(expr: Expr) -> Expr:
    """Here `At` is the sum of the one element whose index is asked for."""
    if not expr.has(At):
        return expr
    arguments = list(map(_with_masked_sums, expr.args))
    if not isinstance(expr, At):
        return expr.func(*arguments, evaluate=False)
    body, index, axis = arguments
    return SumOver(Select(Equal(axis, index), body, 0), axis)


def _has_lost_hazards(line: Statement) -> bool:
    return line.written is not None and _hazards(line.written) != _hazards(line.expr)


def _hazards(expr: Expr) -> tuple[frozenset[str], int]:
    """What could leave a line without a value: the names it reads, its logarithms, roots and divisions."""
    powers = {node for node in expr.atoms(Pow) if not (node.exp.is_Integer and node.exp > 0)}
    return names_in(expr), sum(not node.is_number for node in powers | expr.atoms(log, Log1p))


def _prefixed(prefix: str, statements: Sequence[Statement], as_written: bool = False) -> dict[str, Expr]:
    renamed: dict[Expr, Expr] = {}
    definitions = {}
    for statement in statements:
        expr = statement.written if as_written and statement.written is not None else statement.expr
        definitions[prefix + statement.name] = unevaluated(expr, renamed)
        renamed[Symbol(statement.name)] = Symbol(prefix + statement.name)
    return definitions
