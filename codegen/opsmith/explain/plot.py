"""A pointwise op's function and derivative as curves, computed from the forward and the derived backward."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby, islice, pairwise

from sympy import Expr, Symbol

from opsmith.derive import Derivation
from opsmith.ir.forms import Form
from opsmith.ir.functions import JUMPING
from opsmith.spec.model import Param, Tensor, gradient_name
from opsmith.verify.numeric.arithmetic import NAN, Arithmetic, OutOfRange, Real, to_float
from opsmith.verify.numeric.evaluate import BRANCHES, Evaluation
from opsmith.verify.numeric.points import Point, Values
from opsmith.verify.numeric.roots import RootFinder
from opsmith.verify.program import DERIVED, Program

Sample = tuple[float, float]

MOST_PLOTS = 4
SAMPLES = 160
BITS = 100
REACH = 4
FARTHEST_KINK = 64
MOST_JUMPS = 40
BESIDE_A_KINK = Fraction(1, 10**9)
# Neither 0 nor 1, which would hide what a value does.
WITHOUT_A_DEFAULT = Fraction(1, 2)


@dataclass(frozen=True)
class Curve:
    """`pieces` are smooth, `at_kinks` the values between them, and `jumps` the limits not taken."""

    label: str
    pieces: tuple[tuple[Sample, ...], ...]
    at_kinks: tuple[Sample, ...]
    jumps: tuple[Sample, ...] = ()


@dataclass(frozen=True)
class Plot:
    """Both curves over `-reach <= variable <= reach`, with the other names `held` at fixed values."""

    variable: str
    reach: int
    function: Curve
    derivative: Curve
    held: Mapping[str, float]


def plots_of(derivation: Derivation, chosen: Mapping[str, Fraction]) -> list[Plot]:
    """One plot for each output against each input that takes a gradient, if the op is pointwise."""
    variant = derivation.variant
    if any(line.expr.has(Form) for line in variant.forward):
        return []
    program = Program.of(variant, derivation.backward)
    plots = (
        _Sampler(program, output, name, chosen).plot()
        for output in variant.upstream
        for name in variant.wrt
        if variant.scope[name] == variant.scope[output] and Symbol(name) in program.nodes([Symbol(output)])
    )
    return list(islice((plot for plot in plots if plot.function.pieces), MOST_PLOTS))


class _Sampler:
    """One element of one output, as a function of one input."""

    def __init__(self, program: Program, output: str, variable: str, chosen: Mapping[str, Fraction]) -> None:
        self.program, self.output, self.variable = program, output, variable
        variant = program.variant
        nodes = list(program.nodes([Symbol(output)]))
        self.jumps = [node for node in nodes if isinstance(node, JUMPING)]
        self.branches = [node for node in nodes if isinstance(node, BRANCHES) and node not in self.jumps]
        self.values = {gradient_name(name): Fraction(name == output) for name in variant.upstream}
        declared: list[Param | Tensor] = [*variant.params, *variant.inputs]
        for given in declared:
            fallback = WITHOUT_A_DEFAULT if given.is_float else Fraction(1)
            default = fallback if given.default is None else Fraction(str(float(given.default)))
            self.values[given.name] = chosen.get(given.name, default)
        self.held = {
            name: float(v) for name, v in self.values.items() if name != variable and Symbol(name) in nodes
        }

    def plot(self) -> Plot:
        grid = [Fraction(k, 2) for k in range(-2 * FARTHEST_KINK, 2 * FARTHEST_KINK + 1)]
        kinks = RootFinder(lambda x: self._evaluated(x, self.branches), BITS, is_integer=False).roots(grid)
        reach = max([REACH, *(math.ceil(1.25 * abs(kink)) for kink in kinks)])
        kinks = sorted({*kinks, *self._jumps_within(reach)})
        function = self._curve(self.output, self.output, kinks, reach)
        gradient = DERIVED + gradient_name(self.variable)
        derivative = self._curve(f"∂{self.output}/∂{self.variable}", gradient, kinks, reach)
        return Plot(self.variable, reach, function, derivative, self.held)

    def _jumps_within(self, reach: int) -> list[Fraction]:
        """None of a staircase so fine that it looks like a line."""
        finder = RootFinder(lambda x: self._evaluated(x, self.jumps), BITS, is_integer=False)
        grid = [Fraction(reach * (2 * k - SAMPLES), SAMPLES) for k in range(SAMPLES + 1) if self.jumps]
        found = {x for pair in pairwise(grid) for x in finder.roots(pair) if abs(x) < reach}
        return list(found) if len(found) <= MOST_JUMPS else []

    def _evaluated(self, position: Fraction, nodes: list[Expr]) -> list[Real]:
        ones = dict.fromkeys(self.program.variant.loops, 1)
        values: Values = {name: (value,) for name, value in (self.values | {self.variable: position}).items()}
        at = Evaluation(self.program, Point(ones, dict.fromkeys(ones, (0,)), values), Arithmetic(BITS))
        try:
            return [at.margin(node).items[0] for node in nodes]
        except OutOfRange:
            return [NAN] * len(nodes)

    def _sample(self, name: str, position: Fraction) -> Sample:
        output, value = map(to_float, self._evaluated(position, [Symbol(self.output), Symbol(name)]))
        return float(position), value if math.isfinite(output) else math.nan

    def _curve(self, label: str, name: str, kinks: list[Fraction], reach: int) -> Curve:
        grid = [Fraction(reach * (2 * k - SAMPLES), SAMPLES) for k in range(SAMPLES + 1)]
        pieces: list[tuple[Sample, ...]] = []
        for start, stop in pairwise([grid[0], *kinks, grid[-1]]):
            positions = [start + BESIDE_A_KINK, *(x for x in grid if start < x < stop), stop - BESIDE_A_KINK]
            runs = groupby((self._sample(name, position) for position in positions), _is_finite)
            pieces += [tuple(run) for is_finite, run in runs if is_finite]
        return Curve(label, tuple(pieces), tuple(filter(_is_finite, (self._sample(name, x) for x in kinks))))


def _is_finite(sample: Sample) -> bool:
    return math.isfinite(sample[1])
