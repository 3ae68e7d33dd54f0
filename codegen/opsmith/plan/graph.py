"""A pass as a graph, in which each reduction, scan and table is a node of its own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from sympy import Expr, Mul, Symbol

from opsmith.dtypes import ELEMENT_TYPES
from opsmith.ir import expr as nodes
from opsmith.ir.algebra import reachable
from opsmith.ir.expr import Axes
from opsmith.ir.forms import Monoid
from opsmith.ir.functions import Saturate
from opsmith.plan.model import Number, Scalar, Source
from opsmith.plan.numbers import FLOAT_INTEGERS, is_whole, number_of
from opsmith.spec.model import Spec, Tensor, Variant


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
class Scan:
    """The node's expression is a `Step`, which is taken along these axes."""

    along: Axes
    backwards: bool = False


@dataclass(frozen=True)
class Array:
    """One kernel writes the node to the workspace, and later ones read it. It is never computed twice."""


@dataclass(frozen=True)
class Keys(Array):
    """An array that is then sorted along some axes. Integers `below` the size of others fit 32 bits."""

    along: Axes
    below: Axes | None = None


@dataclass(frozen=True)
class Order:
    """The node's expression names some `Keys`, and it holds the index from which each rank came."""


@dataclass(frozen=True)
class Table:
    """The node's expression names an array, which is read with an index for each group of axes."""

    groups: tuple[tuple[str, ...], ...]

    @property
    def indexed(self) -> Axes:
        return frozenset().union(*self.groups)


@dataclass(frozen=True)
class AcrossPlaces:
    """The threads of a team compute the node together (teams.py)."""


Kind = Scan | Array | Order | Table | AcrossPlaces


@dataclass(frozen=True)
class Node:
    """`expr`, its reduction `over` some axes, or what its `kind` says. It varies along `axes`."""

    name: str
    expr: Expr
    axes: Axes
    reads: tuple[str, ...]
    formula: str
    over: Axes = frozenset()
    monoid: Monoid | None = None
    kind: Kind | None = None

    @property
    def is_pointwise(self) -> bool:
        return not (self.over or self.kind)


@dataclass
class Graph:
    """`nodes` are in an order in which they can be computed. Any other name is an input, index or scalar.

    `offsets` gives the table that each offset belongs to.
    `counted` names the integers that are at most an axis's size, which the launcher holds to 32 bits.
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
    offsets: dict[str, str] = field(default_factory=dict)
    counted: set[str] = field(default_factory=set)
    repeatable: bool = False

    @property
    def is_wide(self) -> bool:
        """Whether it computes in double in any call: for a float64 tensor, or to carry 64-bit integers."""
        return (
            any(tensor.dtype == "float64" for tensor in self.variant.tensors.values())
            or any(stored.tensor.dtype == "int64" for stored in self.results.values())
            or any(map(self._carries_long_integers, self.nodes.values()))
            or any(self._rounds(store) for node in self.nodes.values() for store in node.expr.atoms(Saturate))
        )

    def _carries_long_integers(self, node: Node) -> bool:
        if self.numbers[node.name] is not Number.INTEGER or node.name in self.counted:
            return False
        if isinstance(node.kind, Keys):
            return node.kind.below is None
        is_store = isinstance(node.expr, Saturate)  # It has its tensor's range.
        return (
            bool(node.over) or isinstance(node.kind, Scan) or (isinstance(node.kind, Array) and not is_store)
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

    def add_by_rows(self, node: Node, columns: Axes) -> None:
        """Adds a reduction as two: one along `columns`, and one of those totals over its other axes."""
        total = self.add(self.fresh(f"{node.name}_of_row"), node.expr, node.formula, columns, node.monoid)
        self.add(node.name, Symbol(total.name), node.formula, node.over - columns, node.monoid)

    def put(self, node: Node) -> Node:
        """Adds or replaces a node. An array or a scan keeps its axes, which its expression may lack."""
        added = self.add(node.name, node.expr, node.formula, node.over, node.monoid)
        if node.kind:
            self.nodes[node.name] = replace(added, axes=node.axes, kind=node.kind)
            self.scope[node.name] = node.axes
        if isinstance(node.kind, Order) or (node.kind and self.numbers[node.name] is Number.TRUTH):
            self.numbers[node.name] = Number.INTEGER
        return self.nodes[node.name]

    def name(self, stem: str, expr: Expr, kind: Kind | None = None, axes: Axes = frozenset()) -> Symbol:
        """A new node, which has `axes` if it has a `kind`."""
        return Symbol(self.put(Node(self.fresh(stem), expr, axes, (), "", kind=kind)).name)

    def store(self, name: str) -> Node:
        return self.put(replace(self.nodes[name], kind=Array()))

    def add_offset(self, name: str, table: str, axes: Axes) -> None:
        self.offsets[name], self.scope[name], self.numbers[name] = table, axes, Number.INTEGER

    def mask(self, loops: Iterable[str]) -> int:
        return sum(1 << self.variant.loops.index(loop) for loop in loops)

    def size(self, loops: Iterable[str]) -> Expr:
        return Mul(*(Symbol(f"{loop}.size") for loop in loops))

    def count(self, loops: Sequence[str]) -> Symbol:
        """Their size, which a call in float32 arithmetic is refused for unless it fits 32 bits."""
        name = f"{'.'.join(loops)}.count"
        self.scalars[name] = Scalar(name, "count", self.mask(loops))
        self.scope[name], self.numbers[name] = frozenset(), Number.INTEGER
        return Symbol(name)

    def kind_of(self, name: str) -> Kind | None:
        return self.nodes[name].kind if name in self.nodes else None

    def copy(self) -> "Graph":
        return replace(self, scope=dict(self.scope), numbers=dict(self.numbers), nodes=dict(self.nodes))

    def needed_by(self, roots: Iterable[str]) -> list[Node]:
        """The nodes that the roots are computed from, themselves included."""
        wanted = reachable(roots, {name: node.reads for name, node in self.nodes.items()})
        return [node for node in self.nodes.values() if node.name in wanted]
