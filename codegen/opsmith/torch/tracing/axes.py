"""Axis inference. Each dimension of an input starts as an axis, and those that meet in an op become one."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from torch.fx.experimental.symbolic_shapes import statically_known_true

from opsmith.torch.tracing.terms import REDUCTIONS, Term, walk

Size: TypeAlias = Any  # An int or a SymInt.


def example_of(size: Any) -> Any:
    """What a symbolic number is in the example. Asking adds no guard."""
    return size if isinstance(size, int | float) else size.node.hint


def known_equal(a: Size, b: Size) -> bool:
    return example_of(a) == example_of(b) and statically_known_true(a == b)


@dataclass(eq=False)
class Axis:
    """A dimension of an input, a part of one (it has a `whole`), or a computed one (it has a `formula`)."""

    size: Size
    formula: Term | None = None
    whole: "Axis | None" = None
    fixed: int | None = None  # The size of the part that a split gives.
    parts: tuple["Axis", ...] = ()
    merged_into: "Axis | None" = None
    label: str = ""  # A name for it, where the op that made it knows a good one.

    @property
    def root(self) -> "Axis":
        return self.merged_into.root if self.merged_into else self

    @property
    def loops(self) -> tuple["Axis", ...]:
        root = self.root
        return tuple(part.root for part in root.parts) or (root,)

    @property
    def is_run(self) -> bool:
        return self.formula is None and self.whole is None

    def depends_on(self, other: "Axis") -> bool:
        """Whether its size is declared in terms of the other's."""
        root = self.root
        if root is other:
            return True
        if root.formula is not None:
            return any(axis.depends_on(other) for term in walk([root.formula]) for axis in term.axes)
        return root.whole is not None and root.whole.depends_on(other)


def loops_of(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    return tuple(loop for axis in axes for loop in axis.loops)


def joined(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """The same loops, with the two parts of a split as their whole wherever they stand in order."""
    result: list[Axis] = []
    for loop in loops_of(axes):
        if result and loop.whole and loop.whole.loops == (result[-1], loop):
            result[-1] = loop.whole.root
        else:
            result.append(loop)
    return tuple(result)


def free_loops(roots: Iterable[Term]) -> dict[Term, frozenset[Axis]]:
    """The loops along which each term varies."""
    free: dict[Term, frozenset[Axis]] = {}
    for term in walk(roots):
        own, operands = frozenset(loops_of(term.axes)), [free[arg] for arg in term.args]
        together: frozenset[Axis] = frozenset().union(*operands)
        if term.op in REDUCTIONS:
            free[term] = together - own
        elif term.op in ("At", "ArgTop"):
            free[term] = (operands[0] - own).union(*operands[1:])
        elif term.op == "Scatter":
            free[term] = (together - set(term.axes[0].loops)).union(term.axes[1].loops)
        else:
            free[term] = frozenset() if term.op == "Size" else together | own
    return free


class Axes:
    """All axes of one trace."""

    def __init__(self) -> None:
        self.all: list[Axis] = []
        self._distinct: set[tuple[Axis, ...]] = set()

    def add(self, axis: Axis) -> Axis:
        self.all.append(axis)
        return axis

    def keep_distinct(self, axes: Iterable[Axis]) -> None:
        """These index one value, so no two of them may become one axis, whatever their sizes."""
        self._distinct.add(tuple(axes))

    def find(self, size: Size, taken: Iterable[Axis]) -> Axis | None:
        """An axis of this size that shares no loop with the taken ones."""
        busy = set(loops_of(taken))
        # Two inputs' dimensions can both be fixed at one number and still have nothing to do with each other.
        is_number = isinstance(size, int) or size.node.expr.is_number
        for axis in self.all:
            fits = known_equal(axis.size, size) and (axis.formula is not None or not is_number)
            if fits and busy.isdisjoint(axis.loops):
                return axis.root
        return None

    def split(self, axis: Axis, fixed: int, is_outer: bool) -> tuple[Axis, ...]:
        """The parts, or nothing if the language cannot split the axis so."""
        axis = axis.root
        if axis.parts:
            return axis.loops if axis.loops[not is_outer].fixed == fixed else ()
        pairs = {a.root for a in self.all if a.fixed == 2}
        if not axis.is_run or (fixed == 2 and len(pairs) >= 2) or axis.size % fixed != 0:
            return ()
        parts = Axis(fixed, whole=axis, fixed=fixed), Axis(axis.size // fixed, whole=axis)
        axis.parts = tuple(map(self.add, parts if is_outer else reversed(parts)))
        return axis.parts

    def unify(self, a: Axis, b: Axis) -> bool:
        """Makes two axes of equal size one, if that keeps the meaning of all that is built so far."""
        a, b = a.root, b.root
        if a is b:
            return True
        if a.whole and b.whole and a.fixed is None and b.fixed is None:
            return self.unify(a.whole, b.whole) and a.root is b.root
        if self._meet(a, b):
            return False
        if a.parts and b.parts:
            if [part.fixed for part in a.loops] != [part.fixed for part in b.loops]:
                return False
            for kept, merged in zip((a, *a.loops), (b, *b.loops), strict=True):
                merged.merged_into = kept
            return True
        for kept, merged in ((a, b), (b, a)):
            if merged.is_run and not merged.parts and not kept.depends_on(merged):
                merged.merged_into = kept
                return True
        return False

    def _meet(self, a: Axis, b: Axis) -> bool:
        groups = (set(loops_of(group)) for group in self._distinct)
        return any(not group.isdisjoint(a.loops) and not group.isdisjoint(b.loops) for group in groups)
