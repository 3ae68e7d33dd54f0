"""What the readable results say about the values behind them.

Undoing a definition one operation at a time gives a chain of identities: from `rstd = 1/sqrt(var + eps)`
follow `(var + eps)**(-1/2) = rstd` and `var = rstd**-2 - eps`.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from sympy import Add, Expr, S, Symbol

from opsmith.derive.graph import Graph
from opsmith.derive.signs import comparison_of, is_nonzero, sign_test, signs_of
from opsmith.derive.terms import Guard, guard, opposite
from opsmith.dtypes import ELEMENT_TYPES
from opsmith.ir.algebra import as_power, names_read, quotient, ungroup
from opsmith.ir.expr import Select, group
from opsmith.ir.forms import flipped, is_flip
from opsmith.ir.functions import FUNCTIONS
from opsmith.spec.model import Tensor

MOST_STEPS_FROM_A_RESULT = 60


@dataclass(frozen=True)
class Identity:
    """`hidden = value` where the guards are met.

    `divides` says that finding it took a division by something that may be 0. `is_saved` says that the spec
    keeps just this value for the backward, which must therefore not compute it again.
    """

    hidden: Expr
    value: Expr
    guards: tuple[Guard, ...] = ()
    divides: bool = False
    is_saved: bool = False

    @property
    def base(self) -> Expr:
        return base_of(self.hidden)

    def changed(self, change: Callable[[Expr], Expr]) -> "Identity":
        guards = tuple((change(condition), holds) for condition, holds in self.guards)
        return replace(self, hidden=change(self.hidden), value=change(self.value), guards=guards)

    def applied_to(self, expr: Expr) -> Expr | None:
        """The value of an expression with the same base, if that is a whole power of `hidden`."""
        exponent, own = as_power(expr)[1], as_power(self.hidden)[1]
        times = exponent / own
        if not times.is_Integer:
            times = next((k for k in (-1, 2, -2) if exponent == k * own), None)
        return None if times is None else group(self.value) ** times


def base_of(expr: Expr) -> Expr:
    return ungroup(as_power(expr)[0])


def identities_of(graph: Graph) -> list[Identity]:
    variant = graph.variant
    saved = {tensor.name for tensor in variant.saved}
    found = []
    for name in variant.reads:
        if name not in graph.definitions or _is_quantised(variant.tensors[name]):
            continue
        queue = deque([Identity(ungroup(graph.definitions[name]), Symbol(name), is_saved=name in saved)])
        for _ in range(MOST_STEPS_FROM_A_RESULT):
            if queue:
                identity = queue.popleft()
                queue += _consequences(identity, graph)
                found.append(identity)
                if (function := FUNCTIONS.get(identity.hidden.func)) and function.from_result:
                    for factor, value in function.from_result(*identity.hidden.args, identity.value):
                        found.append(replace(identity, hidden=ungroup(factor), value=value))
    return [identity for identity in found if _is_usable(identity, graph)]


def _is_quantised(tensor: Tensor) -> bool:
    """Whether it keeps too few digits to stand for the value that was stored in it."""
    return tensor.dtype is not None and ELEMENT_TYPES[tensor.dtype].is_narrow_float


def _is_usable(identity: Identity, graph: Graph) -> bool:
    hidden = identity.hidden
    if hidden.is_Mul or graph.is_staged(hidden) or not _reads_a_tensor(hidden, graph):
        return False
    if identity.is_saved and hidden.is_Symbol and hidden.name in graph.variant.reads:
        return False
    return graph.axes(identity.value) <= graph.axes(hidden)


def _reads_a_tensor(expr: Expr, graph: Graph) -> bool:
    return any(name in graph.statements or name in graph.variant.tensors for name in names_read(expr))


def _consequences(known: Identity, graph: Graph) -> Iterator[Identity]:
    hidden, value = known.hidden, known.value

    def inner(other: Expr, equal: Expr, divides: bool = False) -> Identity:
        return Identity(ungroup(other), equal, known.guards, known.divides or divides)

    if hidden.is_Symbol:
        if hidden.name not in graph.variant.reads and (definition := graph.definition(hidden)) is not None:
            yield replace(known, hidden=ungroup(definition))
    elif hidden.is_Add:
        for term in hidden.args:
            if _reads_a_tensor(term, graph):
                yield inner(term, group(Add(group(value), -(hidden - term))))
    elif hidden.is_Mul and (mask := next(filter(graph.is_condition, hidden.args), None)) is not None:
        yield replace(known, hidden=Select(mask, quotient(hidden, mask), 0))
    elif hidden.is_Mul:
        for factor in hidden.args:
            if _reads_a_tensor(factor, graph):
                rest = quotient(hidden, factor)
                yield inner(factor, group(value) / rest, not is_nonzero(rest, graph))
    elif hidden.is_Pow:
        if (1 / hidden.exp).is_Integer:
            yield inner(hidden.base, group(value) ** (1 / hidden.exp))
    elif is_flip(hidden):
        yield from () if known.guards else [inner(hidden.body, flipped(ungroup(value), hidden.axes))]
    elif isinstance(hidden, Select):
        yield from _branches(known, graph)
    elif hidden.func in FUNCTIONS and (inverse := FUNCTIONS[hidden.func].inverse):
        # The result may have underflowed out of the inverse's domain.
        is_partial = FUNCTIONS[inverse].domain is not None
        if not (is_partial and known.divides):
            yield inner(hidden.args[0], inverse(ungroup(value)), is_partial)


def _branches(known: Identity, graph: Graph) -> Iterator[Identity]:
    """Each branch equals the result where it is taken, and the result's sign may tell which that was."""
    condition, chosen, otherwise = known.hidden.args
    taken = guard(condition, True)
    sides = [(chosen, (*known.guards, taken)), (otherwise, (*known.guards, opposite(taken)))]
    for side, guards in sides:
        yield Identity(ungroup(side), known.value, guards, known.divides)
    comparison = comparison_of(taken[0], graph)
    if comparison is None:
        return
    for pivot in dict.fromkeys([S.Zero, *(a for a in comparison.args if not _reads_a_tensor(a, graph))]):
        signs = [signs_of(side, graph, guards, pivot) for side, guards in sides]
        test = sign_test(known.value, pivot, *(signs if taken[1] else reversed(signs)))
        if test is not None:
            yield Identity(taken[0], test, known.guards, known.divides)
            return
