"""Reverse mode: one pass over the statements, last first, that gives every name its adjoint."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from sympy import Expr, Mul, S, Symbol

from opsmith.derive.axis_rules import summed
from opsmith.derive.factor import combined
from opsmith.derive.graph import Graph
from opsmith.derive.guards import corrections_of
from opsmith.derive.moves import with_scatters_merged
from opsmith.derive.pullback import Contribution, pull_back
from opsmith.derive.terms import Term, collected, condition_of, is_everywhere, shared_guards
from opsmith.derive.vanish import IDENTITY_SPANS, is_zero, vanishes
from opsmith.ir.algebra import names_read, node_count, nodes_of
from opsmith.ir.expr import Axes, Either
from opsmith.ir.forms import MaxOver, SumOver
from opsmith.spec.model import Statement, gradient_name

# An adjoint past these limits gets a name, which keeps the whole linear in the number of statements.
MOST_TERMS = 6
MOST_PENDING_TERMS = 16
MOST_NODES = 100
MOST_GUARD_NODES = 30


@dataclass(frozen=True)
class Adjoint:
    """A gradient, or a named adjoint on the way to one. It may read any name of the forward."""

    name: str
    terms: tuple[Term, ...]


class ReverseMode:
    """`adjoints` lists each after those that it reads. `vanished` has the sums that were shown to be 0,
    and `shifts` the maxima that were shown not to change any output.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.adjoints: list[Adjoint] = []
        self.vanished: list[Expr] = []
        self.shifts: list[Statement] = []
        self._pending: defaultdict[str, dict[Axes, list[Term]]] = defaultdict(dict)
        self._named_at: defaultdict[str, list[Adjoint]] = defaultdict(list)
        self._corrections = corrections_of(graph.statements.values(), graph)
        variant = graph.variant
        for name in variant.upstream:
            self._receive(Contribution(name, [Term(Symbol(gradient_name(name)))], frozenset()))
        for statement in reversed(graph.statements.values()):
            if statement.name in graph.active:
                self._step(statement)
        self.adjoints += [Adjoint(gradient_name(name), tuple(self._total(name))) for name in variant.wrt]

    def _step(self, statement: Statement) -> None:
        is_reached = statement.name in self._pending
        terms = self._total(statement.name)
        if is_reached and isinstance(statement.expr, MaxOver) and self._is_shift(statement, terms):
            self.shifts.append(statement)
            return
        keep_small = partial(self._kept_small, statement.name)
        keep_once = partial(self._named, statement.name, "_carried")
        adjoint = self._merged(statement, terms)
        for contribution in pull_back(
            statement, adjoint, self.graph, self._corrections, keep_small, keep_once
        ):
            self._receive(contribution)

    def _receive(self, contribution: Contribution) -> None:
        name, over = contribution.name, contribution.over
        pending = self._pending[name].setdefault(over, [])
        pending += contribution.terms
        if len(pending) > MOST_PENDING_TERMS:
            pending[:] = self._named(name, "_part", pending)

    def _total(self, name: str) -> list[Term]:
        terms = []
        for over, pending in self._pending.pop(name, {}).items():
            for term in summed(pending, over, self.graph):
                factors = [self._shortened(factor, name) for factor in Mul.make_args(term.value)]
                terms.append(Term(Mul(*factors), term.guards))
        return with_scatters_merged(terms, self.graph)

    def _shortened(self, factor: Expr, owner: str) -> Expr:
        """A sum as 0 if it vanishes, and as a name if it is long or the forward has one for it."""
        if not isinstance(factor, SumOver):
            return factor
        if self.graph.carries_gradient(factor):
            is_long = node_count(factor) > MOST_NODES // 2
            return self._named(owner, "_sum", [Term(factor)])[0].value if is_long else factor
        if is_zero(factor, self.graph):
            self.vanished.append(factor)
            return S.Zero
        return self.graph.reductions.get(factor, factor)

    def _is_shift(self, maximum: Statement, terms: list[Term]) -> bool:
        """Whether the adjoint of a maximum is 0, as that of a softmax's shift is."""
        graph = self.graph
        adjoint = combined(terms, graph)
        definitions = self._adjoint_definitions(maximum.name)
        frontier = set(graph.users[maximum.name])
        for _ in range(IDENTITY_SPANS[-1]):
            if not frontier:
                break
            earliest = min(frontier, key=graph.position.__getitem__)
            frontier = frontier.union(graph.users[earliest]) - {earliest}
            if earliest in graph.definitions:
                definitions[earliest] = graph.definitions[earliest]
            definitions |= self._adjoint_definitions(earliest)
            if vanishes(adjoint, definitions, graph):
                return True
        return False

    def _adjoint_definitions(self, owner: str) -> dict[str, Expr]:
        return {named.name: combined(named.terms, self.graph) for named in self._named_at[owner]}

    def _merged(self, statement: Statement, terms: list[Term]) -> list[Term]:
        """The adjoint under one name, but for the terms that are better kept apart."""
        if len(terms) <= MOST_TERMS and all(node_count(term.expr) <= MOST_NODES for term in terms):
            if len(terms) < 2 or not _is_one_region(terms):
                return terms
            if self._subtracts_a_statistic(statement):
                direct = [term for term in terms if self._gradient_axes(term) == statement.axes]
                others = [term for term in terms if term not in direct]
                if len(direct) < 2:
                    return terms
                if others:
                    return self._named(statement.name, "_direct", direct) + others
        return self._named(statement.name, "", terms)

    def _subtracts_a_statistic(self, statement: Statement) -> bool:
        """Whether the adjoint is about to be summed for a row's statistic, where some terms may vanish."""
        graph = self.graph
        return any(
            graph.axes(term) < graph.axes(node) and not graph.statements.keys().isdisjoint(names_read(term))
            for node in nodes_of(statement.expr)
            if node.is_Add and graph.axes(node) == statement.axes
            for term in filter(graph.is_active, node.args)
        )

    def _gradient_axes(self, term: Term) -> Axes:
        return self.graph.axes(Mul(*filter(self.graph.carries_gradient, Mul.make_args(term.value))))

    def _kept_small(self, owner: str, terms: list[Term]) -> list[Term]:
        if len(terms) <= 2 * MOST_TERMS and all(node_count(term.expr) <= 3 * MOST_NODES for term in terms):
            return terms
        return self._named(owner, "_inner", terms)

    def _named(self, owner: str, suffix: str, terms: Sequence[Term]) -> list[Term]:
        """One term that stands for several. It keeps a guard for where any of them applies."""
        graph = self.graph
        terms = collected(terms)
        if not terms:
            return []
        wanted = gradient_name(owner) + (suffix or ("_total" if owner in graph.variant.upstream else ""))
        name = graph.declare(wanted, frozenset().union(*(graph.axes(term.expr) for term in terms)))
        graph.gradients.add(name.name)
        self.adjoints.append(Adjoint(name.name, tuple(terms)))
        self._named_at[owner].append(self.adjoints[-1])
        guards = shared_guards(terms)
        if not _is_one_region(terms):
            regions = dict.fromkeys(condition_of(term.without(guards).guards) for term in terms)
            guards += ((reduce(Either, regions), True),)
        if guards and node_count(condition := condition_of(guards)) > MOST_GUARD_NODES:
            flag = graph.declare(f"{name}_flows", graph.axes(condition))
            self.adjoints.append(Adjoint(flag.name, (Term(condition),)))
            guards = ((flag, True),)
        return [Term(name, guards)]


def _is_one_region(terms: Sequence[Term]) -> bool:
    """Whether the guards that all terms share say exactly where their sum applies."""
    shared = shared_guards(terms)
    return is_everywhere([term.without(shared) for term in terms])
