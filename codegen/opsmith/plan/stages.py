"""Orders one kernel's nodes into stages, with all that is constant along the row taken out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sympy import Expr, Mul, Symbol

from opsmith.errors import SpecError
from opsmith.ir.algebra import reachable, rebuilt
from opsmith.ir.expr import Axes, Group, axes_of
from opsmith.plan.graph import Graph, Node, Scan, Table
from opsmith.plan.model import Line, Scans, Stage, Term
from opsmith.plan.shifts import with_shifts
from opsmith.plan.tables import Load, Shifted, Step

# Each takes registers, and room in shared memory.
MAX_TERMS = 64
# Each sweep repeats the lines that lead up to it, so a kernel grows with the square of this.
MAX_STAGES = 64


class Stages:
    """`given` names the nodes that the kernel reads and does not compute."""

    def __init__(self, graph: Graph, rows: Axes, roots: Sequence[str], given: Collection[str]) -> None:
        self._graph = graph.copy()
        self._rows = rows
        self._hoisted: dict[Expr, Symbol] = {}
        self._nodes: dict[str, Node] = {}
        # How many sweeps must be over before a node is known.
        self._after: dict[str, int] = {}
        self._terms: defaultdict[int, list[Node]] = defaultdict(list)
        self._position = {name: position for position, name in enumerate(graph.nodes)}
        own = {
            n: node for n, node in graph.nodes.items() if n not in given and not isinstance(node.kind, Table)
        }
        for name in self._closure(roots, own):
            if own[name].expr.has(Load):
                own[name] = self._graph.put(replace(own[name], expr=with_shifts(graph, rows, own[name].expr)))
        for name in self._closure(roots, own):
            self._add(own[name])
        self._position = {name: position for position, name in enumerate(self._nodes)}
        self._scans = [node for node in self._nodes.values() if isinstance(node.kind, Scan)]
        self._element_nodes = {
            name: node for name, node in self._nodes.items() if not (node.axes <= rows or node in self._scans)
        }
        if len(self._terms) > MAX_STAGES:
            raise SpecError(
                f"{graph.variant.label} has more than {MAX_STAGES} reductions that wait for one another",
                graph.variant.location,
                "split it into two ops",
            )

    @property
    def reads(self) -> set[str]:
        """The names that come from outside the kernel."""
        return {name for node in self._nodes.values() for name in node.reads if name not in self._nodes}

    def places_in(self, table: str, position: int) -> Axes:
        """The loops that the table's shifted indices at this position move with."""
        loads = (load for node in self._nodes.values() for load in node.expr.atoms(Load))
        indices = (load.indices[position] for load in loads if load.table.name == table)
        return frozenset(index.args[1].name for index in indices if isinstance(index, Shifted))

    @property
    def reductions(self) -> list[Node]:
        return [node for node in self._nodes.values() if node.over]

    def stages(self) -> tuple[Stage, ...]:
        return tuple(
            Stage(
                self.element_lines(name for node in terms for name in node.reads),
                tuple(map(self._term, terms)),
                self.row_lines(after=stage + 1),
                across_rows=terms[0].over <= self._rows,
            )
            for stage, terms in sorted(self._terms.items())
        )

    def scans(self, backwards: bool) -> Scans:
        lines = self.element_lines(name for node in self._scans for name in node.reads)
        return Scans(lines, tuple(map(self._line, self._scans)), backwards)

    def row_lines(self, after: int) -> tuple[Line, ...]:
        known = (node for node in self._nodes.values() if self._after[node.name] == after)
        return tuple(self._line(node) for node in known if not node.over and node.axes <= self._rows)

    def element_lines(self, wanted: Iterable[str]) -> tuple[Line, ...]:
        return tuple(self._line(self._nodes[name]) for name in self._closure(wanted, self._element_nodes))

    def known_in_first_sweep(self, names: Iterable[str]) -> bool:
        return not any(self._after.get(name) for name in names)

    def known_in_last_sweep(self, names: Iterable[str]) -> bool:
        return all(self._after.get(name, 0) < len(self._terms) for name in names)

    def _line(self, node: Node) -> Line:
        return Line(node.name, node.expr, self._graph.numbers[node.name], node.formula)

    def _term(self, node: Node) -> Term:
        assert node.monoid
        return Term(node.name, node.expr, node.monoid, self._graph.numbers[node.name], node.formula)

    def _closure(self, roots: Iterable[str], among: dict[str, Node]) -> list[str]:
        found = reachable(roots, {name: node.reads for name, node in among.items()})
        return sorted(found, key=self._position.__getitem__)

    def _add(self, node: Node) -> None:
        if (node.over or not node.axes <= self._rows) and not self._graph.repeatable:
            node = self._graph.put(replace(node, expr=self._hoist(node.expr, node.name)))
        after = max((self._after.get(name, 0) for name in node.reads), default=0)
        if node.over:
            while not self._may_join(node, self._terms[after]):
                after += 1
            self._terms[after].append(node)
            after += 1
        self._nodes[node.name] = node
        self._after[node.name] = after

    def _may_join(self, node: Node, terms: Sequence[Node]) -> bool:
        is_across_rows = node.over <= self._rows
        return len(terms) < MAX_TERMS and all((term.over <= self._rows) == is_across_rows for term in terms)

    def _hoist(self, expr: Expr, owner: str) -> Expr:
        """Names the parts of `expr` that are constant along the row. A division becomes a product so."""
        if isinstance(expr, Shifted):
            return expr
        if self._is_constant(expr) and not isinstance(expr, Step):
            return self._named(expr, f"{owner}_part")
        if expr.is_Mul:
            constant = Mul(*filter(self._is_constant, expr.args))
            varying = [self._hoist(factor, owner) for factor in expr.args if not self._is_constant(factor)]
            return Mul(self._named(constant, f"{owner}_scale"), *varying)
        return rebuilt(expr, lambda operand: self._hoist(operand, owner))

    def _is_constant(self, expr: Expr) -> bool:
        return axes_of(expr, self._graph.scope) <= self._rows

    def _named(self, expr: Expr, stem: str) -> Expr:
        if not expr.free_symbols or expr.is_Symbol or (-expr).is_Symbol:
            return expr
        # So that a compiler sees what sigmoid(a * x) and sigmoid(-a * x) have in common.
        if -expr in self._hoisted:
            return -self._hoisted[-expr]
        if expr not in self._hoisted:
            name = self._graph.fresh(stem)
            self._add(self._graph.add(name, expr.args[0] if isinstance(expr, Group) else expr, ""))
            self._hoisted[expr] = Symbol(name)
        return self._hoisted[expr]
