"""Lowers a pass's statements to a graph in which each reduction is a node of its own."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from sympy import Expr, Symbol

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.ir import expr as nodes
from opsmith.ir.algebra import lowered, reachable, rebuilt
from opsmith.ir.expr import Axes
from opsmith.ir.forms import MAXIMUM, Form, Monoid, hoisted
from opsmith.ir.printing import to_text
from opsmith.plan.exactness import Relaxer, is_flag
from opsmith.plan.model import Number, Scalar, Source
from opsmith.plan.numbers import FLOAT_INTEGERS, Saturate, is_whole, number_of, stored_as
from opsmith.plan.pairs import components, unrolled
from opsmith.spec.model import Spec, Statement, Tensor, Variant


@dataclass(frozen=True)
class Stored:
    """A tensor, or one half of it. `pair_bit` is that of its innermost loop, if that is a pair."""

    tensor: Tensor
    source: Source
    axes: Axes
    pair_bit: int

    @property
    def loops(self) -> list[str]:
        """`axes`, in the tensor's order."""
        return [loop for loop in self.tensor.loops if loop in self.axes]


@dataclass(frozen=True)
class Node:
    """`expr`, or its reduction `over` some axes. `axes` are those along which the value really varies."""

    name: str
    expr: Expr
    axes: Axes
    reads: tuple[str, ...]
    formula: str
    over: Axes = frozenset()
    monoid: Monoid | None = None


@dataclass
class Graph:
    """`nodes` are in an order in which they can be computed. Any other name is an input, index or scalar.

    `repeatable` says that a value has to round alike in every sweep that computes it.
    """

    spec: Spec
    variant: Variant
    inputs: dict[str, Stored]
    results: dict[str, Stored]
    scalars: dict[str, Scalar]
    scope: dict[str, Axes]
    numbers: dict[str, Number]
    nodes: dict[str, Node] = field(default_factory=dict)
    repeatable: bool = False

    @property
    def is_wide(self) -> bool:
        """Whether it computes in double in any call: for a float64 tensor, or to carry 64-bit integers."""
        return (
            any(tensor.dtype == "float64" for tensor in self.variant.tensors.values())
            or any(stored.tensor.dtype == "int64" for stored in self.results.values())
            or any(node.over and self.numbers[node.name] is Number.INTEGER for node in self.nodes.values())
            or any(self._rounds(store) for node in self.nodes.values() for store in node.expr.atoms(Saturate))
        )

    def _rounds(self, store: Expr) -> bool:
        """Whether a float32 would lose digits between an integer tensor and this store, as in n = k / 2."""
        value, _, largest = store.args
        if largest < FLOAT_INTEGERS or is_whole(value, numbers=self.numbers):
            return False
        roots = nodes.names_in(value)
        read = roots.union(*(node.reads for node in self.needed_by(roots)))
        tensors = (self.inputs[name].tensor for name in read if name in self.inputs)
        return any(not t.is_float and ELEMENT_TYPES[str(t.dtype)].limits[1] > FLOAT_INTEGERS for t in tensors)

    def fresh(self, stem: str) -> str:
        name, count = stem, 1
        while name in self.scope or name in self.results:
            count += 1
            name = f"{stem}{count}"
        return name

    def add(
        self, name: str, expr: Expr, formula: str, over: Axes = frozenset(), monoid: Monoid | None = None
    ) -> Node:
        axes = nodes.axes_of(expr, self.scope) - over
        node = Node(name, expr, axes, tuple(sorted(nodes.names_in(expr))), formula, over, monoid)
        self.nodes[name] = node
        self.scope[name] = axes
        number = number_of(expr, self.numbers)
        self.numbers[name] = Number.INTEGER if over and number is Number.TRUTH else number
        return node

    def copy(self) -> "Graph":
        return replace(self, scope=dict(self.scope), numbers=dict(self.numbers), nodes=dict(self.nodes))

    def needed_by(self, roots: Iterable[str]) -> list[Node]:
        """The nodes that the roots are computed from, themselves included."""
        wanted = reachable(roots, {name: node.reads for name, node in self.nodes.items()})
        return [node for node in self.nodes.values() if node.name in wanted]


def lower(spec: Spec, variant: Variant, program: Variant) -> Graph:
    """`program` is one of the variant's passes."""
    inputs = _stored(spec, variant, program.inputs)
    scalars = {
        param.name: Scalar(param.name, "real_param" if param.is_float else "integer_param", position)
        for position, param in enumerate(spec.params)
    } | {
        f"{loop}.size": Scalar(f"{loop}.size", "size", position)
        for position, loop in enumerate(variant.loops)
    }
    graph = Graph(
        spec,
        variant,
        inputs,
        _stored(spec, variant, program.results),
        scalars,
        scope={loop: frozenset([loop]) for loop in variant.loops}
        | {name: frozenset() for name in scalars}
        | {name: stored.axes for name, stored in inputs.items()},
        numbers=dict.fromkeys(variant.loops, Number.INTEGER)
        | {name: Number.REAL if s.kind == "real_param" else Number.INTEGER for name, s in scalars.items()}
        | {name: Number.REAL if s.tensor.is_float else Number.INTEGER for name, s in inputs.items()},
    )
    formulas = {line.name: _formula(line) for line in program.forward}
    statements = unrolled(variant, [replace(line, expr=lowered(line.expr)) for line in program.forward])
    # Names are reserved first, so that no hoisted reduction takes that of a later statement.
    graph.scope.update({statement.name: statement.axes for statement in statements})
    reductions: dict[Expr, Expr] = {}
    for statement in statements:
        expr = _with_sizes_named(statement.expr)
        if statement.dtype and not statement.is_float:
            expr = stored_as(expr, ELEMENT_TYPES[statement.dtype])
        _add_line(graph, statement.name, expr, formulas[statement.name.partition("[")[0]], reductions)
    graph.nodes = {node.name: node for node in graph.needed_by(graph.results)}
    _relax(graph)
    graph.repeatable = _seeks_maximum(graph) or _counts_equals(graph)
    return graph


def _formula(line: Statement) -> str:
    computed, rules = f"{line.name} = {to_text(line.expr)}", ", ".join(line.rewrites)
    if not rules or line.is_shift:
        return line.text or computed
    return (
        f"{line.text}, rewritten ({rules}) as {computed}" if line.text else f"{computed}, rewritten ({rules})"
    )


def _with_sizes_named(expr: Expr) -> Expr:
    return (
        Symbol(f"{expr.axes[0]}.size") if isinstance(expr, nodes.Size) else rebuilt(expr, _with_sizes_named)
    )


def _add_line(graph: Graph, name: str, expr: Expr, formula: str, reductions: dict[Expr, Expr]) -> None:
    def add(reduction: Form, is_whole: bool) -> Expr:
        own = name if is_whole else graph.fresh(f"{name}_{reduction.stem}")
        graph.add(own, reduction.body, formula, frozenset(reduction.axes), reduction.monoid)
        return Symbol(own)

    expr = hoisted(expr, reductions, add)
    if name not in graph.nodes:
        graph.add(name, expr, formula)


def _relax(graph: Graph) -> None:
    flags = {name for name, stored in graph.inputs.items() if stored.tensor.dtype == "bool"}
    for node in graph.nodes.values():
        if not node.over and is_flag(node.expr, flags):
            flags.add(node.name)
    relaxer = Relaxer(graph.numbers, flags)
    relaxed = {
        name: relaxer.term(name, node.expr, node.monoid) if node.monoid else relaxer.line(name, node.expr)
        for name, node in reversed(graph.nodes.items())
    }
    for name, node in graph.nodes.items():
        graph.add(name, relaxed[name], node.formula, node.over, node.monoid)


def _seeks_maximum(graph: Graph) -> bool:
    """Whether computed values are compared with their maximum, which one of them must equal."""
    maxima: set[Expr] = set()
    for node in graph.nodes.values():
        if any(not maxima.isdisjoint(test.args) for test in node.expr.atoms(nodes.Condition)):
            return True
        is_rounded = node.monoid is MAXIMUM and graph.numbers[node.name] is Number.REAL
        if node.expr in maxima or (is_rounded and str(node.expr) not in graph.inputs):
            maxima.add(Symbol(node.name))
    return False


def _counts_equals(graph: Graph) -> bool:
    """Whether a reduction tests computed elements for equality, as a count of zeros does."""
    return any(
        str(side) not in graph.inputs and not is_whole(side, numbers=graph.numbers)
        for node in graph.nodes.values()
        for test in node.expr.atoms(nodes.Equal)
        for side in test.args
        if nodes.axes_of(side, graph.scope) & node.over
    )


def _stored(spec: Spec, variant: Variant, tensors: Iterable[Tensor]) -> dict[str, Stored]:
    bits = {loop: 1 << variant.loops.index(loop) for loop in variant.pair_loops}
    stored = {}
    for tensor in tensors:
        pair_bit = bits.get(tensor.loops[-1], 0) if tensor.loops else 0
        for half, sides in components(variant, tensor.name, tensor.loops):
            second_sides = sum(bits[loop] * side for loop, side in sides.items())
            source = Source("tensor", spec.slots.index(tensor.name), second_sides)
            stored[half] = Stored(tensor, source, frozenset(tensor.loops).difference(bits), pair_bit)
    return stored
