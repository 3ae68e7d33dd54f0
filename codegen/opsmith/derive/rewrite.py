"""Rewrites an expression in terms of the tensors that the backward may read.

A bounded best-first search applies identities and inlines names. It minimises, in this order, the reads of
what is not there, the reductions to repeat, and the saved values to compute again.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Expr, S, Symbol, log

from opsmith.derive.graph import Graph
from opsmith.derive.identities import Identity, base_of, identities_of
from opsmith.derive.signs import is_nonzero
from opsmith.derive.substitute import applied, inlined
from opsmith.ir.algebra import names_read, node_count, nodes_of
from opsmith.ir.expr import Equal, Select

# A search's effort is the number of nodes in all the forms that it tries.
EFFORT_TO_BE_READABLE = 8_000
EFFORT_TO_BE_CHEAPER = 1_000
INLINING_DEPTH = 3


@dataclass(frozen=True)
class _Need:
    """What computing a name takes: inputs that are not readable, and reductions, one bit for each."""

    lacking: frozenset[str] = frozenset()
    reductions: int = 0


@dataclass(frozen=True)
class Rewriting:
    """`divisors` holds the new divisors that may be 0, each of which would turn a value into NaN."""

    expr: Expr
    used: tuple[Identity, ...] = ()
    divisors: tuple[Expr, ...] = ()


class Rewriter:
    """`definitions` says how the backward computes each name of the forward that it may not read."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.definitions: dict[str, Expr] = {}
        self._identities: defaultdict[Expr, list[Identity]] = defaultdict(list)
        for identity in identities_of(graph):
            self._identities[identity.base].append(identity)
        self._near = self._names_near_identities()
        self._found: dict[Expr, Rewriting] = {}
        hidden = [
            name for name in (*graph.statements, *graph.variant.tensors) if name not in graph.variant.reads
        ]
        self._needs = {name: _Need(frozenset([name])) for name in hidden if name not in graph.gradients}
        # In order, so that a definition that leant on a later name would be seen to lack it.
        for name, statement in graph.statements.items():
            if name in self._needs:
                best = self._search(statement.expr, EFFORT_TO_BE_CHEAPER)[0].expr
                self.definitions[name] = expr = statement.expr if self.lacking(best) else best
                own_bit = graph.is_staged(expr) << graph.position[name]
                self._needs[name] = _Need(self.lacking(expr), self._reductions(expr) | own_bit)

    def rewritten(self, expr: Expr) -> Rewriting:
        """The best form found, which may still lack a tensor."""
        if expr not in self._found:
            best, dividing = self._search(
                expr, EFFORT_TO_BE_READABLE if self.lacking(expr) else EFFORT_TO_BE_CHEAPER
            )
            if self.lacking(best.expr) and dividing:
                best = self._split_at_zero(expr, dividing) or Rewriting(best.expr, (), dividing.divisors)
            self._found[expr] = best
        return self._found[expr]

    def lacking(self, expr: Expr) -> frozenset[str]:
        return frozenset().union(*(need.lacking for need in self._needs_of(expr)))

    def could_improve(self, expr: Expr) -> bool:
        return any(self._cost(expr)) and not self._near.isdisjoint(names_read(expr))

    def _needs_of(self, expr: Expr) -> list[_Need]:
        return [self._needs[name] for name in names_read(expr) if name in self._needs]

    def _reductions(self, expr: Expr) -> int:
        bits = 0
        for need in self._needs_of(expr):
            bits |= need.reductions
        return bits

    def _cost(self, expr: Expr) -> tuple[int, int, int]:
        unreadable = sum(bool(need.lacking) for need in self._needs_of(expr))
        saved = sum(identity.is_saved for identity in self._matches(expr))
        return unreadable, self._reductions(expr).bit_count(), saved

    def _matches(self, expr: Expr) -> list[Identity]:
        return [
            identity
            for node in nodes_of(expr)
            for identity in self._identities.get(base_of(node), ())
            if identity.applied_to(node) is not None
        ]

    def _names_near_identities(self) -> set[str]:
        """The names in an identity, and those a few definitions away: no other is worth inlining."""
        identities = [identity for same_base in self._identities.values() for identity in same_base]
        near = {name for identity in identities for name in names_read(identity.hidden)}
        for _ in range(INLINING_DEPTH):
            near |= {user for name in near for user in self.graph.users[name]}
        return near

    def _search(self, start: Expr, effort: int) -> tuple[Rewriting, Rewriting | None]:
        """The best safe form, and the first readable one that takes a division."""
        best, dividing = Rewriting(start), None
        if not self.could_improve(start):
            return best, dividing
        best_rank = (self._cost(start), 0)
        queue = [(best_rank, 0, best)]
        seen = {start}
        while queue and effort > 0 and any(best_rank[0]):
            for option in self._moves(heapq.heappop(queue)[2], start):
                effort -= node_count(option.expr)
                if option.expr in seen:
                    continue
                seen.add(option.expr)
                rank = (self._cost(option.expr), node_count(option.expr))
                heapq.heappush(queue, (rank, len(seen), option))
                if option.divisors:
                    dividing = dividing or (None if self.lacking(option.expr) else option)
                elif rank < best_rank:
                    best, best_rank = option, rank
        return best, dividing

    def _moves(self, state: Rewriting, start: Expr) -> Iterator[Rewriting]:
        for identity in dict.fromkeys(self._matches(state.expr)):
            if identity not in state.used:
                yield self._state(applied(identity, state.expr, self.graph), (*state.used, identity), start)
        for name in dict.fromkeys(names_read(state.expr)):
            definition = self.graph.definition(Symbol(name)) if name in self._needs else None
            if definition is not None and name in self._near and not self.graph.is_staged(definition):
                yield self._state(inlined(state.expr, {name: definition}, self.graph), state.used, start)

    def _state(self, expr: Expr, used: tuple[Identity, ...], start: Expr) -> Rewriting:
        if not any(identity.divides for identity in used):
            return Rewriting(expr, used)
        old = self._divisors(start)
        return Rewriting(expr, used, tuple(base for base in self._divisors(expr) if base not in old))

    def _divisors(self, expr: Expr) -> list[Expr]:
        """The divisors that may be 0. A logarithm counts as one, since its argument may have underflowed."""
        bases = [node.base for node in nodes_of(expr) if node.is_Pow and node.exp.is_negative]
        logarithms = [node for node in nodes_of(expr) if isinstance(node, log)]
        return [base for base in dict.fromkeys(bases) if not is_nonzero(base, self.graph)] + logarithms

    def _split_at_zero(self, start: Expr, dividing: Rewriting) -> Rewriting | None:
        """A form that divides by params is exact if the case in which one is 0 can be given beside it."""
        params = {Symbol(param.name) for param in self.graph.variant.params}
        expr = dividing.expr
        for divisor in dividing.divisors:
            at_zero = inlined(start, {divisor.name: S.Zero}, self.graph) if divisor in params else start
            if self.lacking(at_zero):
                return None
            expr = Select(Equal(divisor, 0), at_zero, expr)
        return Rewriting(expr, dividing.used)
