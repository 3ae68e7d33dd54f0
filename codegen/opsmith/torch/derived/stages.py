"""Cuts a program whose axes are sharded into stages, between which the ranks combine their partial sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sympy import Expr, Mul, S, Symbol

from opsmith.derive import stabilised
from opsmith.ir import forms
from opsmith.ir.algebra import reachable, rebuilt
from opsmith.ir.expr import Axes, Both, Less, LessEqual, Select, Size, Uniform, axes_of, group, names_in
from opsmith.ir.functions import FloorDivide, Remainder
from opsmith.plan.model import Number
from opsmith.plan.numbers import number_of
from opsmith.spec.model import Param, Statement, Tensor, Variant
from opsmith.torch.derived.programs import fresh_name, names_of


@dataclass(frozen=True)
class Exchange:
    """A value of which each rank has a part. `monoid` names what combines the parts along `axes`."""

    monoid: str
    axes: Axes


@dataclass(frozen=True)
class Stages:
    """Each of `programs` takes the inputs and all that has been exchanged. The last gives the results.

    `exchanges` has an item for each output of the others, and `shares` one for each result: the axes along
    which the ranks' values are yet to be added up.
    """

    programs: tuple[Variant, ...]
    exchanges: tuple[tuple[Exchange, ...], ...]
    shares: tuple[Axes, ...]


def can_shard(program: Variant, name: str) -> bool:
    """Whether nothing but reductions passes between the parts of an axis."""
    (axis,) = (axis for axis in program.axes if axis.name == name)
    sizes = (other.size for other in program.axes if other.size is not None)
    if axis.run is None or axis.split or axis.clip or any(size.has(Symbol(name)) for size in sizes):
        return False
    found = (form for line in program.forward for form in line.expr.atoms(forms.Form) if name in form.axes)
    return all(_has_parts(form, name, program) for form in found)


def _has_parts(form: forms.Form, axis: str, program: Variant) -> bool:
    if isinstance(form, forms.At):
        return axis not in axes_of(form.index, program.scope)
    if isinstance(form, forms.Scatter):
        return (axis in form.sources) != (axis in form.targets)
    return isinstance(form, forms.Reduce)


def staged(program: Variant, cuts: Sequence[str], real_type: str, may_share: bool) -> Stages:
    """`cuts` has the axis of each sharded dimension, inner dimensions first.

    The stages take further params: for each cut the `block`, `gap` and `start` of `_Cut`, and then the whole
    size of each axis. If `may_share`, a result that is a sum over the shards is left as each rank's share.
    """
    return _Stager(stabilised(program), cuts, real_type).stages(may_share)


@dataclass(frozen=True)
class _Cut:
    """Of every `block + gap` indices along the axis, a rank holds the `block` from `start` on."""

    axis: str
    block: Symbol
    gap: Symbol
    start: Symbol

    def whole_index(self, index: Expr) -> Expr:
        return group(index + FloorDivide(index, self.block) * self.gap + self.start)

    def own_index(self, index: Expr) -> Expr:
        """-1 for one that another rank holds."""
        period = self.block + self.gap
        inside = Remainder(index, period) - self.start
        is_held = Both(LessEqual(S.Zero, inside), Less(inside, self.block))
        return Select(is_held, FloorDivide(index, period) * self.block + inside, S.NegativeOne)


class _Stager:
    def __init__(self, program: Variant, cuts: Sequence[str], real_type: str) -> None:
        self._program, self._real_type = program, real_type
        self._taken, self._scope = names_of(program), dict(program.scope)
        self._params = list(program.params)
        given: list[Tensor | Param] = [*program.inputs, *program.params]
        self._numbers = dict.fromkeys(program.loops, Number.INTEGER) | {
            item.name: Number.REAL if item.is_float else Number.INTEGER for item in given
        }
        self._cuts = [
            _Cut(axis, *(self._param(f"{axis}_{part}") for part in ("block", "gap", "start")))
            for axis in cuts
        ]
        self._sizes = {axis: self._param(f"{axis}_whole") for axis in dict.fromkeys(cuts)}
        self._lines: dict[str, Statement] = {}
        self._exchanges: dict[str, Exchange] = {}
        self._known: dict[Expr, Expr] = {}
        for line in program.forward:
            self._add(replace(line, expr=self._on_shard(line.expr), text="", is_shift=False))

    def stages(self, may_share: bool) -> Stages:
        program, lines = self._program, self._lines
        shares = tuple(self._share(tensor.name) if may_share else frozenset() for tensor in program.outputs)
        reads = {name: names_in(line.expr) for name, line in lines.items()}
        needed = reachable([tensor.name for tensor in program.outputs], reads)
        waits: dict[str, int] = {}
        for name in (name for name in lines if name in needed):
            waits[name] = max((waits.get(n, 0) for n in reads[name]), default=0) + (name in self._exchanges)
        rounds = [
            tuple(self._statistic(name) for name in self._exchanges if waits.get(name) == count + 1)
            for count in range(max(waits.values()))
        ]
        programs, inputs = [], program.inputs
        for outputs in (*rounds, program.outputs):
            given = {tensor.name for tensor in inputs}
            own = reachable([t.name for t in outputs], {n: r for n, r in reads.items() if n not in given})
            forward = tuple(line for name, line in lines.items() if name in own)
            stage = replace(program, inputs=inputs, outputs=outputs, forward=forward, wrt=(), reads=())
            programs.append(replace(stage, params=tuple(self._params), rewrite=False))
            inputs += outputs
        exchanges = tuple(tuple(self._exchanges[tensor.name] for tensor in outputs) for outputs in rounds)
        return Stages(tuple(programs), exchanges, shares)

    def _share(self, result: str) -> Axes:
        """If a result is a multiple of a sum that nothing else reads, that sum is no longer exchanged."""
        line = self._lines[result]
        for factor in Mul.make_args(line.expr):
            exchange = self._exchanges.get(factor.name) if factor.is_Symbol else None
            if exchange is None or exchange.monoid != forms.SUM.cpp or not line.is_float:
                continue
            readers = [s for s in self._lines.values() if names_in(s.expr) & {factor.name, result}]
            is_linear = factor.name not in names_in(line.expr / factor)
            if readers == [line] and is_linear and exchange.axes.isdisjoint(line.axes):
                return self._exchanges.pop(factor.name).axes
        return frozenset()

    def _statistic(self, name: str) -> Tensor:
        loops = tuple(loop for loop in self._program.loops if loop in self._scope[name])
        dtype = self._real_type if self._numbers[name] is Number.REAL else "int64"
        return Tensor(name, loops, loops, dtype, False, None, "", self._program.location)

    def _on_shard(self, expr: Expr) -> Expr:
        """The value of an expression on the whole axes, from a rank's indices. Its exchanges get names."""
        if expr.is_Symbol:
            for cut in [cut for cut in self._cuts if cut.axis == expr.name]:
                expr = cut.whole_index(expr)
            return expr
        if isinstance(expr, Size):
            return self._sizes.get(expr.axes[0], expr)
        if isinstance(expr, Uniform):
            return self._on_shard(expr.lowered())
        expr = rebuilt(expr, self._on_shard)
        if not isinstance(expr, forms.Form):
            return expr
        indexed = expr.targets if isinstance(expr, forms.Scatter) else expr.axes
        if isinstance(expr, forms.At | forms.Scatter):
            index = expr.index
            for cut in [cut for cut in reversed(self._cuts) if cut.axis in indexed]:
                index = cut.own_index(index)
            expr = expr.func(expr.body, index, *expr.args[2:])
        combined = frozenset(expr.sources if isinstance(expr, forms.Scatter) else expr.axes)
        if combined.isdisjoint(self._sizes):
            return expr
        if expr not in self._known:
            name = self._fresh(f"{expr.stem}_of_shard")
            monoid = expr.monoid if isinstance(expr, forms.Reduce) else forms.SUM
            self._exchanges[name] = Exchange(monoid.cpp, combined.intersection(self._sizes))
            self._add(Statement(name, expr, axes_of(expr, self._scope)))
            self._known[expr] = Symbol(name)
        return self._known[expr]

    def _add(self, line: Statement) -> None:
        self._lines[line.name], self._scope[line.name] = line, line.axes
        is_whole = not line.is_float or (line.dtype is None and self._number(line.expr) is not Number.REAL)
        self._numbers[line.name] = Number.INTEGER if is_whole else Number.REAL

    def _number(self, expr: Expr) -> Number:
        def scalar(node: Expr) -> Expr:
            """An expression with the same kind of number, and no forms."""
            if isinstance(node, Size | forms.ArgTop):
                return Symbol(self._cuts[0].axis)
            if isinstance(node, forms.Recurrence):
                return scalar(node.body) * scalar(node.factor)
            return scalar(node.body) if isinstance(node, forms.Form) else rebuilt(node, scalar)

        return number_of(scalar(expr), self._numbers)

    def _param(self, wanted: str) -> Symbol:
        name = self._fresh(wanted)
        self._params.append(Param(name, "int64", None, None, "", self._program.location))
        self._scope[name], self._numbers[name] = frozenset(), Number.INTEGER
        return Symbol(name)

    def _fresh(self, wanted: str) -> str:
        self._taken.add(name := fresh_name(wanted, self._taken))
        return name
