"""A variant's forward, its derived backward and a formula, as one table of named expressions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from sympy import Expr, Integer, S, Symbol

from opsmith.dtypes import ELEMENT_TYPES, PARAM_TYPES, ElementType
from opsmith.ir import signs
from opsmith.ir.expr import (
    Axes,
    AxisNode,
    Both,
    Condition,
    Either,
    Equal,
    Group,
    Less,
    LessEqual,
    Select,
    Size,
    flat_index,
    names_in,
    operands_of,
)
from opsmith.ir.forms import ArgTop, At, Scan, Scatter, SumOver
from opsmith.ir.functions import FUNCTIONS, Cast, Maximum, Minimum, StopGradient
from opsmith.spec.model import Param, Statement, Tensor, Variant, gradient_name
from opsmith.verify.budget import spend

DERIVED = "derived."
FORMULA = "formula."
COMPARISONS = (Less, LessEqual, Equal)
INDEXING = (At, Scatter, Scan, ArgTop)
SIZE_LIMIT = 2**63  # Sizes are int64.
NOT_REAL = (S.NaN, S.ComplexInfinity, S.ImaginaryUnit)
_KINDS = {"float": "real", "signed": "integer", "unsigned": "integer", "bool": "bool"}


@dataclass(frozen=True)
class Program:
    """The two backwards keep their names apart from the forward's and each other's by a prefix.

    The forward and the formula stand as their authors wrote them, and have a value only where the text has.
    A cast to a float type is left out.
    """

    variant: Variant
    definitions: Mapping[str, Expr]
    _needed: dict[Expr, list[Expr]] = field(default_factory=dict, init=False)
    _signs: dict[Expr, signs.Signs] = field(default_factory=dict, init=False)
    _axes: dict[Expr, Axes] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, variant: Variant, derived: Sequence[Statement], formula: Sequence[Statement] = ()
    ) -> "Program":
        definitions = (
            _prefixed("", variant.forward) | _prefixed(DERIVED, derived) | _prefixed(FORMULA, formula)
        )
        for tensor in (*variant.outputs, *variant.saved):
            definitions[tensor.name] = _stored(definitions[tensor.name], tensor)
        program = cls(variant, definitions)
        if all(map(program._is_pick, program.indexing)):
            # As sums they can be tried along axes that are too long to store.
            return replace(program, definitions={name: _masked(expr) for name, expr in definitions.items()})
        return program

    def _is_pick(self, node: Expr) -> bool:
        """Whether it reads at a constant or at a label, and so needs no order among the elements."""
        if not isinstance(node, At) or not self.axes(node.index).isdisjoint(node.axes):
            return False
        return not any(
            part.is_Symbol and part.name in self.variant.loops for part in self.nodes([node.index])
        )

    @cached_property
    def indexing(self) -> list[Expr]:
        """The reads, scatters, scans and ranks."""
        return [node for node in self.all_nodes if isinstance(node, INDEXING)]

    @cached_property
    def moving_nodes(self) -> list[Expr]:
        """Those of the forward that the gradient does not take for constants."""
        reached = set(self.outputs)
        for node in reversed(self.forward_nodes):
            if node in reached and not isinstance(node, StopGradient):
                reached.update(self.operands(node))
        return [node for node in self.forward_nodes if node in reached]

    def axes(self, node: Expr) -> Axes:
        """Those along which it varies as it is written, which may be more than it has once folded."""
        if node not in self._axes:
            for part in self.nodes([node]) if self._axes else (*self.all_nodes, *self.nodes([node])):
                if part not in self._axes:
                    self._axes[part] = self._own_axes(part)
        return self._axes[node]

    def _own_axes(self, node: Expr) -> Axes:
        if node.is_Symbol and node.name not in self.definitions:
            return self.variant.scope[node.name]
        operands = [self._axes[operand] for operand in self.operands(node)]
        return node.result_axes(*operands) if isinstance(node, AxisNode) else frozenset().union(*operands)

    def element_type(self, name: str) -> ElementType:
        """A tensor of the call's type counts as float64."""
        if name in self.params:
            return PARAM_TYPES[self.params[name].type]
        return ELEMENT_TYPES[self.variant.tensors[name].dtype or "float64"]

    def kind(self, name: str) -> str:
        """`real`, `integer` or `bool`."""
        return _KINDS[self.element_type(name).kind]

    def integer_range(self, name: str) -> range | None:
        """The values of a param or a tensor of an integer type."""
        row = self.element_type(name)
        return range(row.limits[0], row.limits[1] + 1) if self.kind(name) == "integer" else None

    @cached_property
    def outputs(self) -> tuple[Expr, ...]:
        return tuple(map(Symbol, self.variant.upstream))

    @cached_property
    def forward_nodes(self) -> list[Expr]:
        """All that the outputs depend on, operands first."""
        return list(self.nodes(self.outputs))

    @cached_property
    def unconditional(self) -> list[Expr]:
        """The nodes of the forward without whose value, at every index, it has none. Operands come first."""
        always = set(self.outputs)
        for node in reversed(self.forward_nodes):
            if node in always and not isinstance(node, Select | Condition | At | Scatter | ArgTop):
                always.update(self.operands(node))
        return [node for node in self.forward_nodes if node in always]

    @cached_property
    def all_nodes(self) -> list[Expr]:
        return list(self.nodes(map(Symbol, self.definitions)))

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
        """Those of computed axes, of a split's sized part and of a run named twice, after all they read."""
        tied: dict[str, Expr] = {}
        first_with_run: dict[object, str] = {}
        for axis in self.variant.axes:
            if axis.split:
                size = axis.split.size
                tied[axis.split.sized] = (Symbol(size.param) if size.param else 0) + Integer(size.offset)
                if axis.size is not None and not axis.clip:
                    (other,) = set(axis.loops) - {axis.split.sized}
                    tied[other] = Group(axis.size) / Group(tied[axis.split.sized])
            elif axis.size is not None and not axis.clip:
                tied[axis.name] = axis.size
            elif not axis.clip and first_with_run.setdefault(axis.run, axis.name) != axis.name:
                tied[axis.name] = Size(Symbol(first_with_run[axis.run]))
        return tied

    @cached_property
    def labels(self) -> dict[str, str]:
        """The integer inputs that the forward matches with an index, each with that axis."""
        integers = set(filter(self.integer_range, self.tensors))
        pairs = [
            node.args if isinstance(node, Equal) else node.args[1:]
            for node in self.forward_nodes
            if isinstance(node, Equal) or (self._is_pick(node) and len(node.axes) == 1)
        ]
        return {
            label.name: index.name
            for pair in pairs
            if all(side.is_Symbol for side in pair)
            for label, index in (pair, pair[::-1])
            if label.name in integers and index.name in self.variant.loops
        }

    @cached_property
    def admitted(self) -> Expr:
        """The condition that every label is a valid index, or a value that the forward tests for.

        Only a formula may rely on it.
        """
        if not any(name.startswith(FORMULA) for name in self.definitions):
            return S.One
        conditions = [self._admitted_label(label, axis) for label, axis in self.labels.items()]
        return reduce(Both, conditions) if conditions else S.One

    def _admitted_label(self, name: str, axis: str) -> Expr:
        label, size = Symbol(name), Size(Symbol(axis))
        choices = [Both(LessEqual(S.Zero, label), Less(label, size))]
        for node in self.forward_nodes:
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
        for axis, size in reversed(self.tied_sizes.items()):
            if axis in names:
                names.update(symbol.name for symbol in size.free_symbols)
        return frozenset(names)

    def evident_signs(self, node: Expr) -> signs.Signs:
        """Those that the way it is written shows, and that multiplying it out would hide."""
        if node not in self._signs:
            self._signs[node] = self._evident_signs(node)
        return self._signs[node]

    def _evident_signs(self, node: Expr) -> signs.Signs:
        if node.is_Symbol and node.name in self.params:
            return signs.ASSUMED[self.params[node.name].assume]
        if node.is_Symbol and node.name in self.definitions and node.name not in self.truncated:
            return self.evident_signs(self.definitions[node.name])
        found = signs.of_node(node, self.evident_signs)
        # As exp(-oo) is.
        return found | signs.ZERO if node.func in FUNCTIONS and self._has_infinity else found

    @cached_property
    def _has_infinity(self) -> bool:
        return any(expr.has(S.Infinity, S.NegativeInfinity) for expr in self.definitions.values())

    def needed_by(self, name: Expr) -> list[Expr]:
        """The defined names that this one depends on, each after those that it reads, and then itself."""
        if name not in self._needed:
            found = self.nodes([name])
            self._needed[name] = [node for node in found if node.is_Symbol and node.name in self.definitions]
        return self._needed[name]

    def operands(self, node: Expr) -> tuple[Expr, ...]:
        if node.is_Symbol and node.name in self.definitions:
            return (self.definitions[node.name],)
        return operands_of(node)


def domain_of(node: Expr) -> tuple[Expr, signs.Signs] | None:
    """A value that must have one of these signs for the node to have any."""
    if node.is_Pow and node.exp.is_Rational:
        needed = signs.ANY if node.exp.is_Integer else signs.NONNEGATIVE
        return node.base, needed - signs.ZERO if node.exp < 0 else needed
    if node.is_Pow:
        return node.base, signs.ANY
    function = FUNCTIONS.get(node.func)
    if function is None or function.domain is None:
        return None
    return function.domain(*node.args), signs.NONNEGATIVE if function.has_value_at_edge else signs.POSITIVE


def _prefixed(prefix: str, statements: Sequence[Statement]) -> dict[str, Expr]:
    renamed: dict[Expr, Expr] = {}

    def restated(expr: Expr) -> Expr:
        """SymPy folds nothing."""
        if isinstance(expr, Cast):
            return Group(restated(expr.args[0]))
        arguments = list(map(restated, expr.args))
        return expr.func(*arguments, evaluate=False) if arguments else renamed.get(expr, expr)

    definitions = {}
    for line in statements:
        definitions[prefix + line.name] = restated(line.expr if line.written is None else line.written)
        renamed[Symbol(line.name)] = Symbol(prefix + line.name)
    return definitions


def _masked(expr: Expr) -> Expr:
    """With each `At` as the sum of the one element whose index is asked for."""
    if not expr.has(At):
        return expr
    arguments = list(map(_masked, expr.args))
    if isinstance(expr, At):
        body, index, *_ = arguments
        return SumOver.of(Select(Equal(flat_index(expr.axes), index), body, 0), frozenset(expr.axes))
    return expr.func(*arguments, evaluate=False)


def _stored(value: Expr, tensor: Tensor) -> Expr:
    """A store to an integer saturates, though a count along axes is taken to fit in 32 bits."""
    if tensor.dtype == "bool":
        return Select(value, 1, 0)
    if tensor.is_float or ((row := ELEMENT_TYPES[str(tensor.dtype)]).bytes >= 4 and value.has(AxisNode)):
        return value
    return Minimum(Maximum(value, row.limits[0]), row.limits[1])
