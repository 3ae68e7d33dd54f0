"""Takes a gradient that reads by index apart into the paths from one element of an upstream gradient.

A gradient is linear in the upstream ones, so two are equal if they are wherever one upstream element is 1 and
all others are 0. That element pins most indices that are summed over, and their sums go. This is why no rule
for changing a sum's variable is needed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from sympy import Add, Expr, Function, Integer, Mul, S, Symbol, expand_mul

from opsmith.ir import forms
from opsmith.ir.algebra import size_of
from opsmith.ir.expr import AxisNode, Both, Condition, Equal, Group, LessEqual, Negation, Select, Size
from opsmith.ir.functions import FloorDivide, Remainder, StopGradient
from opsmith.verify.budget import spend
from opsmith.verify.program import Program, domain_of
from opsmith.verify.symbolic.atoms import HERE, SUMMED, THERE, UNBOUNDED, loop_of
from opsmith.verify.symbolic.case import Unsupported

STEP = Symbol(UNBOUNDED)
STEPS_PER_PATH = 20
# Chains are cut back to these offsets from their ends, so that equal ones have equal ends.
_FIRST_OFFSET, _LAST_OFFSET, _MOST_CUT = 2, -1, 3

Places = Mapping[str, Expr]


class Placed(Function):
    """`Placed(n, *indices)`: the n-th of `Paths.placed`, with these indices for its axes in sorted order."""


class InRange(Function):
    """`InRange(index, size)`: whether an axis of that size has the index."""


class Chain(Function):
    """`Chain(factor, first, last)`: the product of the factor for `STEP` from `first` to `last`."""


@dataclass(frozen=True)
class Path:
    """The sum, over `summed`, of the product of `factors` where the `guards` hold.

    Each of `equations` is 0 wherever that product is not. A path from no upstream tensor is a constant term.
    """

    upstream: str | None = None
    summed: tuple[Symbol, ...] = ()
    guards: tuple[Expr, ...] = ()
    factors: tuple[Expr, ...] = ()
    equations: tuple[Expr, ...] = ()

    def __add__(self, other: "Path") -> "Path":
        parts = zip(self._parts, other._parts, strict=True)
        return Path(self.upstream or other.upstream, *(own + more for own, more in parts))

    @property
    def _parts(self) -> tuple[tuple[Expr, ...], ...]:
        return self.summed, self.guards, self.factors, self.equations

    def where(self, values: Mapping[Expr, Expr]) -> "Path":
        return Path(self.upstream, *(tuple(e.xreplace(values) for e in part) for part in self._parts))


class Paths:
    """`partial` collects the factors that may lack a value, with the conditions under which they are read.

    Such a factor spoils a gradient even where it is multiplied by 0, and there no path shows it.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._numbers: dict[Expr, int] = {}
        self._serial = count()
        self.placed: list[Expr] = []
        self.partial: dict[Expr, None] = {}
        self._upstream = {name for name, tensor in program.tensors.items() if name != tensor.name}
        self._linear = set(map(Symbol, self._upstream))
        for node in program.all_nodes:
            if not self._linear.isdisjoint(program.operands(node)):
                self._linear.add(node)

    def of(self, gradient: Expr, loops: Sequence[str]) -> list[Path]:
        places = {loop: Symbol(loop + HERE) for loop in loops}
        return [self._with_chains_cut(self._solved(path)) for path in self._paths(gradient, places, ())]

    def _place(self, expr: Expr, places: Places) -> Expr:
        if expr not in self._numbers:
            self._numbers[expr] = len(self.placed)
            self.placed.append(expr)
        # A line may be written with an axis that cancels out of it, as in `x + t - t`.
        indices = (places.get(loop, S.Zero) for loop in sorted(self._program.axes(expr)))
        return Placed(Integer(self._numbers[expr]), *indices)

    def _paths(self, expr: Expr, places: Places, given: tuple[Expr, ...]) -> Iterator[Path]:
        program = self._program
        spend(STEPS_PER_PATH)
        if expr not in self._linear:
            if expr != 0:
                yield self._factor(expr, places, given)
        elif expr.is_Symbol and expr.name in self._upstream:
            ends = [(places[loop], Symbol(loop + THERE)) for loop in program.tensors[expr.name].loops]
            yield sum((_equality(*pair) for pair in ends), Path(expr.name))
        elif expr.is_Symbol or expr.is_Add or isinstance(expr, Group | StopGradient):
            for operand in program.operands(expr):
                yield from self._paths(operand, places, given)
        elif expr.is_Mul and len(inner := [factor for factor in expr.args if factor in self._linear]) == 1:
            others = (self._factor(factor, places, given) for factor in expr.args if factor != inner[0])
            weight = sum(others, Path())
            yield from (path + weight for path in self._paths(inner[0], places, given))
        elif isinstance(expr, Select) and expr.args[0] not in self._linear:
            for test, branch in zip((expr.args[0], Negation(expr.args[0])), expr.args[1:], strict=True):
                guard = Path(guards=(self._place(test, places),), equations=self._equations(test, places))
                yield from (guard + path for path in self._paths(branch, places, (*given, test)))
        elif isinstance(expr, forms.Form) and self._linear.isdisjoint(expr.operands[1:]):
            step, inside = self._through(expr, places)
            given = tuple(test for test in given if program.axes(test).isdisjoint(expr.axes))
            for operand in expr.operands[1:]:
                self._factor(operand, places, given)
            yield from (step + path for path in self._paths(expr.body, inside, given))
        else:
            raise Unsupported("it is not written as linear in the upstream gradients")

    def _through(self, form: forms.Form, places: Places) -> tuple[Path, Places]:
        """What a form adds to a path, and where it reads its body."""
        if isinstance(form, forms.Read):
            loops, index = form.axes, self._index(form.index, places)
            guard = InRange(self._place(form.index, places), size_of(loops))
            return Path(guards=(guard,)), {**places, **_unflattened(index, loops)}
        loops = form.sources if isinstance(form, forms.Scatter) else form.axes
        fresh = {loop: Symbol(f"{loop}{SUMMED}{next(self._serial)}") for loop in loops}
        inside, path = {**places, **fresh}, Path(summed=tuple(fresh.values()))
        if isinstance(form, forms.SumOver):
            return path, inside
        if isinstance(form, forms.Scatter):
            target = _flattened(places, form.targets)
            test, index = Equal(self._place(form.index, inside), target), self._index(form.index, inside)
            return path + Path(guards=(test,), equations=(index - target,)), inside
        if not isinstance(form, forms.Scan):
            raise Unsupported(f"an upstream gradient goes through {form.spelling}")
        source, target = _flattened(inside, loops), _flattened(places, loops)
        path += Path(guards=(LessEqual(source, target),))
        if form.factor != 1:
            path += Path(factors=(self._chain(form, places, source + 1, target),))
        return path, inside

    def _chain(self, scan: forms.Scan, places: Places, first: Expr, last: Expr) -> Expr:
        """It counts as the first tensor in the factor is indexed, whichever way the scan runs."""
        step = STEP
        for index in self._indices_read(scan.factor, {**places, **_unflattened(STEP, scan.axes)}):
            if (slope := index.coeff(STEP)) in (1, -1) and not (rest := index - slope * STEP).has(STEP):
                step = expand_mul(slope * (STEP - rest))
                first, last = [slope * end + rest for end in (first, last)][:: int(slope)]
                break
        return Chain(self._place(scan.factor, {**places, **_unflattened(step, scan.axes)}), first, last)

    def _indices_read(self, expr: Expr, places: Places) -> Iterator[Expr]:
        spend(1)
        moving = [places[loop] for loop in sorted(self._program.axes(expr) & places.keys())]
        if not any(index.has(STEP) for index in moving):
            return
        if isinstance(expr, forms.Read):
            inside = _unflattened(self._index(expr.index, places), expr.axes)
            yield from self._indices_read(expr.body, {**places, **inside})
        elif isinstance(expr, AxisNode) or (expr.is_Symbol and expr.name in self._program.tensors):
            yield from moving
        else:
            for operand in self._program.operands(expr):
                yield from self._indices_read(operand, places)

    def _factor(self, expr: Expr, places: Places, given: tuple[Expr, ...]) -> Path:
        if self._may_lack_value(expr):
            read = Mul(S.Zero, expr, evaluate=False)
            for test in reversed(given):
                read = Select(test, read, S.Zero, evaluate=False)
            self.partial[read] = None
        placed, equations = self._place(expr, places), self._equations(expr, places)
        return Path(factors=(placed,), equations=equations)

    def _may_lack_value(self, expr: Expr) -> bool:
        seen, pending = set(self._program.unconditional), [expr]
        while pending:
            if (node := pending.pop()) in seen or isinstance(node, Condition):
                continue
            if domain_of(node) or (node.is_Atom and node.is_number and not node.is_real):
                return True
            seen.add(node)
            pending += self._program.operands(node)
        return False

    def _equations(self, expr: Expr, places: Places) -> tuple[Expr, ...]:
        """Differences that are 0 wherever the expression is not."""
        spend(1)
        if isinstance(expr, Equal):
            return (self._index(expr.args[0], places) - self._index(expr.args[1], places),)
        if isinstance(expr, Select):
            parts = expr.args[:2] if expr.args[2] == 0 else ()
        else:
            is_product = expr.is_Symbol or expr.is_Mul or isinstance(expr, Both | Group)
            parts = self._program.operands(expr) if is_product else ()
        return tuple(equation for part in parts for equation in self._equations(part, places))

    def _index(self, expr: Expr, places: Places) -> Expr:
        """As a polynomial in the indices, as far as it is one."""
        spend(1)
        program = self._program
        if expr.is_Rational or isinstance(expr, Size):
            return expr
        if expr.is_Symbol and expr.name in places:
            return places[expr.name]
        is_line = expr.is_Symbol and expr.name in program.definitions and expr.name not in program.truncated
        if is_line or isinstance(expr, Group):
            return self._index(program.operands(expr)[0], places)
        if expr.is_Add or expr.is_Mul:
            return expand_mul(expr.func(*(self._index(part, places) for part in expr.args)))
        if isinstance(expr, FloorDivide | Remainder):
            return expr.func(*(self._index(part, places) for part in expr.args), evaluate=False)
        return self._place(expr, places)

    def _solved(self, path: Path) -> Path:
        """Without the sums that have one term. Those that stay are numbered from 0 for each loop."""
        while found := next(_solutions(path), None):
            index, value = found
            guard = InRange(value, Size(Symbol(loop_of(index.name))))
            summed = tuple(other for other in path.summed if other != index)
            path = Path(guards=(guard,)) + replace(path, summed=summed).where({index: value})
        loops = [loop_of(index.name) for index in path.summed]
        names = [Symbol(f"{loop}{SUMMED}{loops[:i].count(loop)}") for i, loop in enumerate(loops)]
        guards = tuple(sorted(path.guards, key=lambda guard: _precedence(guard, path.summed)))
        return replace(path, guards=guards).where(dict(zip(path.summed, names, strict=True)))

    def _with_chains_cut(self, path: Path) -> Path:
        factors = (_cut(*own.args) if isinstance(own, Chain) else own for own in path.factors)
        return replace(path, factors=tuple(factors))


def _equality(left: Expr, right: Expr) -> Path:
    return Path(guards=(Equal(left, right, evaluate=False),), equations=(left - right,))


def _precedence(guard: Expr, summed: Sequence[Symbol]) -> int:
    """Equal indices come first, since most cases end there."""
    return 2 if not isinstance(guard, Equal) or guard.has(FloorDivide, Remainder) else guard.has(*summed)


def _solutions(path: Path) -> Iterator[tuple[Symbol, Expr]]:
    equations = [*map(expand_mul, path.equations)]
    # A dividend follows from its quotient and its remainder.
    for quotient, whole in _known(equations, FloorDivide):
        for remainder, rest in _known(equations, Remainder):
            dividend, divisor = quotient.args
            if expand_mul(dividend - remainder.args[0]) == 0 and divisor == remainder.args[1]:
                equations.append(expand_mul(dividend - divisor * whole - rest))
    for equation in sorted(equations, key=lambda own: len(own.free_symbols & {*path.summed})):
        for index in reversed(path.summed):
            if (value := _solution(equation, index)) is not None:
                yield index, value


def _known(equations: Sequence[Expr], kind: type) -> list[tuple[Expr, Expr]]:
    terms = [(own, term.as_coeff_Mul()[1]) for own in equations for term in Add.make_args(own)]
    found = [(term, _solution(own, term)) for own, term in terms if isinstance(term, kind)]
    return [(term, value) for term, value in found if value is not None]


def _solution(equation: Expr, unknown: Expr) -> Expr | None:
    for sign in (1, -1):
        if not (value := unknown - sign * equation).has(unknown):
            return value
    return None


def _cut(factor: Expr, first: Expr, last: Expr) -> Expr:
    first, last = expand_mul(first), expand_mul(last)
    if 0 < _FIRST_OFFSET - first.as_coeff_Add()[0] <= _MOST_CUT:
        end, rest = first, _cut(factor, first + 1, last)
    elif 0 < last.as_coeff_Add()[0] - _LAST_OFFSET <= _MOST_CUT:
        end, rest = last, _cut(factor, first, last - 1)
    else:
        return Select(LessEqual(first, last), Chain(factor, first, last), S.One)
    return Select(LessEqual(first, last), factor.xreplace({STEP: end}) * rest, S.One)


def _flattened(places: Places, loops: Sequence[str]) -> Expr:
    return Add(*(expand_mul(places[loop] * size_of(loops[i + 1 :])) for i, loop in enumerate(loops)))


def _unflattened(index: Expr, loops: Sequence[str]) -> dict[str, Expr]:
    places = {}
    for loop in reversed(loops[1:]):
        size = size_of([loop])
        places[loop], index = Remainder(index, size, evaluate=False), FloorDivide(index, size, evaluate=False)
    return places | {loops[0]: index}
