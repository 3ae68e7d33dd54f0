"""Holds our results and PyTorch's against the true ones. docs/accuracy.md defines the verdicts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corpus.edge_inputs import DOMAINS
from corpus.exact import Exact, Place
from corpus.formula import Arrays, Formula
from opsmith.loader import load_specs
from opsmith.spec.model import Spec
from opsmith.verify import warnings_on

ACCURATE_UNITS, WRONG_UNITS, PYTORCH_FACTOR = 8, 1024, 4
ACCURATE, WARNED, SHORT, SILENT = (
    "as accurate",
    "worse, with a warning",
    "a little worse",
    "WRONG, NO WARNING",
)

_BITS = 1200
_EPSILON, _TINY, _LARGEST = 2.0**-23, 2.0**-126, float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Miss:
    """A result that is off by more than `ACCURATE_UNITS`."""

    units: float
    is_worse: bool
    text: str


@dataclass(frozen=True)
class Measurement:
    """`misses` begins with the worst."""

    verdict: str
    compared: int
    misses: list[Miss]

    @property
    def fails_with_pytorch(self) -> bool:
        return any(miss.units > WRONG_UNITS and not miss.is_worse for miss in self.misses)


class Truth:
    """The true results at one point. What is only needed to judge a miss is computed on demand."""

    def __init__(self, formula: Formula, row: int) -> None:
        self._formula = formula
        self.inputs = {name: np.atleast_1d(x[row]).tolist() for name, x in formula.inputs.items()}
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


def measure(formulas: Sequence[Formula], rewrite: bool, target: str | None) -> Iterator[Measurement]:
    specs = [formula.spec(rewrite) for formula in formulas]
    ops = load_specs(specs, target)
    for formula, spec in zip(formulas, specs, strict=True):
        compared, misses = find_misses(formula, formula.by_opsmith(ops[spec.name]), formula.by_pytorch())
        yield Measurement(_verdict(spec, misses), compared, misses)


def find_misses(formula: Formula, ours: Arrays, theirs: Arrays) -> tuple[int, list[Miss]]:
    compared, misses = 0, []
    for row in range(len(formula.upstream)):
        truth = Truth(formula, row)
        for place, (want, other_side, _) in truth.results.items():
            name, at = place
            got, rival = (float(np.atleast_1d(results[name][row])[at]) for results in (ours, theirs))
            error, rival_error = truth.error(place, got), truth.error(place, rival)
            # A value past the range counts where PyTorch gives its infinity; a gradient never does.
            if not (max(abs(want), abs(other_side)) <= _LARGEST or (name == "y" and rival_error == 0)):
                continue
            compared += 1
            if error <= ACCURATE_UNITS * truth.ulp(place) or math.isnan(want):
                continue
            if name != "y":
                # A row's gradient cancels within itself, so which element is hit is a matter of luck.
                own = enumerate(theirs[name][row].tolist())
                rival_error = max(
                    [rival_error, *filter(math.isfinite, (truth.error((name, i), g) for i, g in own))]
                )
            is_worse = error > PYTORCH_FACTOR * rival_error and math.isfinite(rival)
            if not is_worse and any(not miss.is_worse and miss.units > WRONG_UNITS for miss in misses):
                continue
            if (units := error / truth.unit(place)) > ACCURATE_UNITS and truth.is_settled(place):
                given = ", ".join(f"{n} = {_shown(x)}" for n, x in truth.inputs.items())
                element = f"{name}[{at}]" if np.size(ours[name][row]) > 1 else name
                text = f"{element} is {got:.8g}, not {want:.8g} (PyTorch {rival:.8g}), at {given}"
                misses.append(Miss(units, is_worse, text))
    return compared, sorted(misses, key=lambda miss: (not miss.is_worse, -miss.units))


def _verdict(spec: Spec, misses: Sequence[Miss]) -> str:
    if not (misses and misses[0].is_worse):
        return ACCURATE
    if warnings_on(spec):
        return WARNED
    return SILENT if misses[0].units > WRONG_UNITS else SHORT


def _shown(row: Sequence[float]) -> str:
    numbers = ", ".join(str(np.float32(x)) for x in row)
    return f"[{numbers}]" if len(row) > 1 else numbers
