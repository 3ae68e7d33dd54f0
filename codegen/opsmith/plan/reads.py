"""Reads an expression at other indices, by moving them down to the arrays that it is computed from."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from sympy import Add, Expr, S, Symbol, expand_mul

from opsmith.errors import SpecError
from opsmith.ir.algebra import map_operands, reachable, ungroup
from opsmith.ir.expr import Both, Equal, Select, names_in
from opsmith.ir.functions import FloorDivide, Remainder
from opsmith.plan.graph import Graph, Node, Table
from opsmith.plan.numbers import as_index, is_whole
from opsmith.plan.strides import is_positive_whole
from opsmith.plan.tables import Load, SegmentSum, Within

# Reads of lines that are themselves read at several indices multiply.
MAX_MOVED_LINES = 5000

Loops = tuple[str, ...]
Indices = Mapping[str, Expr]


class Reader:
    """With `by_index`, a read that comes back to its own element still goes through a table."""

    def __init__(self, graph: Graph, by_index: bool = False) -> None:
        self._graph, self._by_index = graph, by_index
        self._tables: dict[tuple[str, tuple[Loops, ...]], tuple[Symbol, Expr]] = {}
        self._moved: dict[tuple[str, frozenset[tuple[str, Expr]]], Expr] = {}
        self._named: dict[Expr, Expr] = {}

    def read(self, body: Expr, loops: Sequence[str], index: Expr) -> Expr:
        """`body` at a row-major index over the loops, or 0 where there is none."""
        whole = self.whole(index, loops[0])
        tests = [] if is_whole(index, numbers=self._graph.numbers) else [Equal(whole, index)]
        indices = {}
        for loop in reversed(loops[1:]):
            size = self._graph.size([loop])
            indices[loop] = self._index(Remainder(whole, size), loop)
            whole = self._index(FloorDivide(whole, size), loops[0])
        indices[loops[0]] = whole
        tests += self._tests({(loop,): indices[loop] for loop in loops})
        value = self.moved(body, indices)
        load = self._definition(value)
        is_checked = isinstance(load, Load) and set(tests) <= load.is_there.atoms(Within)
        return value if is_checked else Select(_all(tests), value, S.Zero)

    def whole(self, index: Expr, loop: str) -> Expr:
        """An index in integers, and in a normal form, so that equal reads are seen to be equal."""
        return self._index(as_index(index, self._graph.numbers), loop)

    def table(self, array: str, groups: tuple[Loops, ...]) -> tuple[Symbol, Expr]:
        """The table and its offset."""
        if (array, groups) not in self._tables:
            graph, kind = self._graph, Table(groups)
            table, offset = graph.name(f"{array}.table", Symbol(array), kind), S.Zero
            if others := graph.scope[array] - kind.indexed:
                offset = Symbol(graph.fresh(f"{array}.offset"))
                graph.add_offset(offset.name, table.name, others)
            self._tables[array, groups] = table, offset
        return self._tables[array, groups]

    def load(self, array: str, indices: Mapping[Loops, Expr]) -> Expr:
        moved = {
            loops: index
            for loops, index in sorted(indices.items())
            if self._by_index or (str(index),) != loops
        }
        if not moved:
            return Symbol(array)
        return Load(*self.table(array, tuple(moved)), _all(self._tests(moved)), *moved.values())

    def moved(self, expr: Expr, indices: Indices) -> Expr:
        """`expr` with these indices for its loops. Where one is out of range, the value is of no use."""
        nodes = self._graph.nodes
        varying = {n.name: n.reads for n in nodes.values() if _is_repeatable(n) and n.axes & indices.keys()}
        # In their order, so that a long chain of lines needs no deep recursion.
        needed = reachable(names_in(expr), varying)
        for name in [name for name in varying if name in needed]:
            self._moved_name(name, indices)
        return self._moved_expr(expr, indices)

    def _moved_expr(self, expr: Expr, indices: Indices) -> Expr:
        if expr.is_Symbol:
            return self._moved_name(expr.name, indices)
        if not isinstance(expr, Load):
            return self._divided_out(map_operands(expr, lambda operand: self._moved_expr(operand, indices)))
        node = self._graph.nodes[expr.table.name]
        assert isinstance(node.kind, Table)
        array = node.expr.name
        places: dict[tuple[str, ...], Expr] = {
            (loop,): indices[loop] for loop in self._graph.scope[array] - node.kind.indexed & indices.keys()
        }
        for loops, index in zip(node.kind.groups, expr.indices, strict=True):
            places[loops] = self._index(self._moved_expr(index, indices), loops[0])
        return self.load(array, places)

    def _divided_out(self, expr: Expr) -> Expr:
        """An index that has moved to a multiple of a stride needs no division by it."""
        if not isinstance(expr, FloorDivide | Remainder) or not is_positive_whole(
            expr.args[1], self._graph.variant
        ):
            return expr
        if not is_whole(expr, numbers=self._graph.numbers):
            return expr
        terms = [term / expr.args[1] for term in Add.make_args(self._index(expr.args[0], "multiple"))]
        if not all(is_whole(term, numbers=self._graph.numbers) for term in terms):
            return expr
        return Add(*terms) if isinstance(expr, FloorDivide) else S.Zero

    def _moved_name(self, name: str, indices: Indices) -> Expr:
        graph = self._graph
        own = {loop: index for loop, index in indices.items() if loop in graph.scope[name]}
        if all(index == Symbol(loop) for loop, index in own.items()):
            return Symbol(name)
        key = name, frozenset(own.items())
        if key in self._moved:
            return self._moved[key]
        if len(self._moved) > MAX_MOVED_LINES:
            cause = (
                f"the reads of {graph.variant.label} would compute more than {MAX_MOVED_LINES:,} lines again"
            )
            raise SpecError(cause, graph.variant.location, "split it into two ops")
        node = graph.nodes.get(name)
        if name in own:
            value = own[name]
        elif node and _is_repeatable(node):
            value = self._moved_expr(node.expr, own)
        else:
            if node and node.is_pointwise:
                graph.store(name)
            value = self.load(name, {(loop,): index for loop, index in own.items()})
        return self._moved.setdefault(key, self._name(f"{name}.at", value))

    def _name(self, stem: str, expr: Expr) -> Expr:
        expr = ungroup(expr)
        if not expr.is_Symbol and expr not in self._named:
            self._named[expr] = self._graph.name(stem, expr)
        return self._named.get(expr, expr)

    def _definition(self, expr: Expr) -> Expr:
        node = self._graph.nodes.get(expr.name) if expr.is_Symbol else None
        return self._definition(node.expr) if node and node.is_pointwise else expr

    def _index(self, expr: Expr, loop: str) -> Expr:
        """A polynomial in names."""
        opened = ungroup(self._definition(ungroup(expr)))
        if opened.is_Atom:
            return opened
        if opened.is_Add or opened.is_Mul:
            return expand_mul(opened.func(*(self._index(part, loop) for part in opened.args)))
        return expr if expr.is_Symbol else self._name(f"{loop}.at", expr)

    def _tests(self, indices: Mapping[Loops, Expr]) -> list[Expr]:
        tests = []
        for loops, index in indices.items():
            size = self._graph.size(loops)
            if len(loops) > 1 or Symbol(loops[0]) not in (index, size - 1 - index):
                tests.append(Within(index, size))
        return tests


def _is_repeatable(node: Node) -> bool:
    """Whether computing it again at another index takes constant time."""
    return node.is_pointwise and not isinstance(node.expr, SegmentSum)


def _all(tests: Iterable[Expr]) -> Expr:
    tests = list(tests)
    return reduce(Both, tests) if tests else S.One
