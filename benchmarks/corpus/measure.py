"""Holds our results and PyTorch's against the true ones. docs/accuracy.md defines the verdicts."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from corpus.edge_inputs import DOMAINS
from corpus.exact import Exact, Place
from corpus.formula import Arrays, Formula
from opsmith.errors import SpecWarning
from opsmith.loader import load_specs
from opsmith.verify import warnings_on

ACCURATE_UNITS, WRONG_UNITS, PYTORCH_FACTOR = 8, 1024, 4
ACCURATE, WARNED, SHORT, SILENT = (
    "as accurate",
    "worse, with a warning",
    "a little worse",
    "WRONG, NO WARNING",
)

_BITS = 1200
_NEARBY_SCALES = (0.997, 0.994, 0.991)
_EPSILON, _TINY, _LARGEST = 2.0**-23, 2.0**-126, float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Miss:
    """A result that is off by more than `ACCURATE_UNITS`. `has_squares` if no input's leaves the range."""

    units: float
    is_worse: bool
    has_squares: bool
    text: str

    @property
    def is_wrong(self) -> bool:
        return self.units > WRONG_UNITS


@dataclass(frozen=True)
class Measurement:
    misses: list[Miss]
    is_warned: bool

    def where_squares_fit(self) -> "Measurement":
        return Measurement([miss for miss in self.misses if miss.has_squares], self.is_warned)

    @property
    def verdict(self) -> str:
        worse = [miss for miss in self.misses if miss.is_worse]
        if not worse:
            return ACCURATE
        return WARNED if self.is_warned else SILENT if any(miss.is_wrong for miss in worse) else SHORT

    @property
    def is_wrong_with_pytorch(self) -> bool:
        return self.verdict == ACCURATE and any(miss.is_wrong for miss in self.misses)


class Truth:
    """The true results at one point. What is only needed to judge a miss is computed on demand."""

    def __init__(self, formula: Formula, row: int) -> None:
        self._formula = formula
        self.inputs = {name: np.atleast_1d(x[row]).tolist() for name, x in formula.inputs.items()}
        finite = (x for row in self.inputs.values() for x in row if x and math.isfinite(x))
        self.has_squares = all(_TINY <= x * x <= _LARGEST for x in finite)
        self.results = self._at(self.inputs, _BITS)

    def _at(self, inputs: dict[str, list[float]], bits: int) -> dict[Place, tuple[float, float, float]]:
        formula = self._formula
        tops = {name: DOMAINS[formula.domains[name]].top for name in formula.wrt}
        exact = Exact(formula.forward, np.atleast_1d(formula.upstream[0]).tolist(), tops, bits)
        return exact.results(inputs | {name: [value] for name, value in formula.params.items()})

    def error(self, place: Place, got: float) -> float:
        """An infinity stands for any number past the range."""
        least, largest, seen = np.clip([*self.results[place][:2], got], -_LARGEST, _LARGEST).tolist()
        return math.inf if math.isnan(got) else max(least - seen, seen - largest, 0)

    def ulp(self, place: Place) -> float:
        return _EPSILON * min(self.results[place][2], _LARGEST) + _TINY

    def unit(self, place: Place) -> float:
        """An ulp, and how far the result moves as each input in turn moves by an ulp of its own."""
        moves = (abs(other[place][0] - self.results[place][0]) for other in self._neighbours)
        return self.ulp(place) + sum(move for move in moves if math.isfinite(move))

    def is_settled(self, place: Place) -> bool:
        """Whether twice the digits, and a far smaller step, give the same."""
        return all(self.error(place, again) <= self.ulp(place) for again in self._again[place][:2])

    @cached_property
    def _again(self) -> dict[Place, tuple[float, float, float]]:
        return self._at(self.inputs, 2 * _BITS)

    @cached_property
    def _neighbours(self) -> list[dict[Place, tuple[float, float, float]]]:
        return [
            self._at(self.inputs | {name: [*row[:at], x * (1 - _EPSILON), *row[at + 1 :]]}, _BITS)
            for name in self._formula.wrt
            for row in [self.inputs[name]]
            for at, x in enumerate(row)
            if x and math.isfinite(x)
        ]


def measure(
    formulas: Sequence[Formula], rewrite: bool, target: str | None = None, only_worse: bool = False
) -> Iterator[Measurement]:
    """`only_worse` gives the same verdicts sooner: it skips the points where we agree with PyTorch."""
    specs = [formula.spec(rewrite) for formula in formulas]
    with warnings.catch_warnings(action="ignore", category=SpecWarning):
        ops = load_specs(specs, target)
    for formula, spec in zip(formulas, specs, strict=True):
        ours, theirs = formula.by_opsmith(ops[spec.name]), formula.by_pytorch()
        rows = [r for r in range(len(formula.upstream)) if not (only_worse and _agree(ours, theirs, r))]
        yield Measurement(find_misses(formula, ours, theirs, rows), bool(warnings_on(spec)))


def _agree(ours: Arrays, theirs: Arrays, row: int) -> bool:
    return all(np.allclose(ours[n][row], theirs[n][row], 4 * _EPSILON, _TINY, equal_nan=True) for n in ours)


def find_misses(formula: Formula, ours: Arrays, theirs: Arrays, rows: Iterable[int]) -> list[Miss]:
    """The worst comes first."""
    misses: list[Miss] = []
    scatter = _errors_nearby(formula)
    for row in rows:
        truth = Truth(formula, row)
        for place, (least, largest, _) in truth.results.items():
            name, at = place
            got, rivals = float(np.ravel(ours[name][row])[at]), np.ravel(theirs[name][row]).tolist()
            error, rival_error = truth.error(place, got), truth.error(place, rivals[at])
            # A value past the range counts where PyTorch gives its infinity; a gradient never does.
            counts = max(abs(least), abs(largest)) <= _LARGEST or (
                name == "y" and not math.isnan(least) and rival_error == 0
            )
            if not counts or error <= ACCURATE_UNITS * truth.ulp(place):
                continue
            if name != "y":
                # A row's gradient cancels within itself, so which element is hit is a matter of luck.
                others = (truth.error((name, column), rival) for column, rival in enumerate(rivals))
                rival_error = max([rival_error, *filter(math.isfinite, others)])
            rival_error = max(rival_error, float(np.ravel(scatter[name][row])[at]))
            is_worse = error > PYTORCH_FACTOR * rival_error and (math.isfinite(rivals[at]) or not rival_error)
            if not is_worse and any(miss.is_wrong and not miss.is_worse for miss in misses):
                continue
            if (units := error / truth.unit(place)) > ACCURATE_UNITS and truth.is_settled(place):
                given = ", ".join(f"{n} = {_shown(x)}" for n, x in truth.inputs.items())
                element = f"{name}[{at}]" if len(rivals) > 1 else name
                right = f"{least:.8g}" + f" to {largest:.8g}" * (largest - least > truth.ulp(place))
                text = f"{element} is {got:.8g}, not {right} (PyTorch {rivals[at]:.8g}), at {given}"
                misses.append(Miss(units, is_worse, truth.has_squares, text))
    return sorted(misses, key=lambda miss: (not miss.is_worse, -miss.units))


@np.errstate(all="ignore")
def _errors_nearby(formula: Formula) -> Arrays:
    """PyTorch's largest errors a little nearer to 0: at one point its roundings may happen to cancel."""
    pairs = [(formula.by_pytorch(scale=s), formula.by_pytorch(torch.float64, s)) for s in _NEARBY_SCALES]
    return {
        name: np.max(
            [np.nan_to_num(abs(single[name] - double[name]), posinf=0) for single, double in pairs], 0
        )
        for name in pairs[0][0]
    }


def _shown(row: Sequence[float]) -> str:
    numbers = ", ".join(str(np.float32(x)) for x in row)
    return f"[{numbers}]" if len(row) > 1 else numbers
