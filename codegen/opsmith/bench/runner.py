"""Checks a workload, then times it, and searches its launch choices."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from opsmith.bench.machine import Machine
from opsmith.bench.workload import Workload
from opsmith.compile import plan_variant
from opsmith.errors import OpsmithError
from opsmith.plan.tuning import Choice, Tuned
from opsmith.run import LaunchChoice, Op
from opsmith.signature import Direction
from opsmith.spec.passes import pass_tensors

_SEARCHED = {
    "row_lanes": (2, 4, 8, 16, 32, 64, 128, 256),
    "block_threads": (64, 128, 256, 512),
    "prefetch_rows": (1, 2, 3, 4),
    "grid_waves": (1, 2, 4, 16),
}
# A smaller gain is as likely to be noise.
_WORTHWHILE = 0.99


class WrongResults(OpsmithError):
    """A kernel failed its check, and so was not timed."""


@dataclass(frozen=True)
class Timing:
    """Times are in microseconds. `floor` is what a copy needs for the bytes that the pass must move."""

    op: str
    direction: Direction
    shape: str
    dtype: str
    floor: float
    time: float
    peers: dict[str, float] = field(default_factory=dict)

    @property
    def score(self) -> float:
        return self.floor / self.time

    @property
    def lead(self) -> float | None:
        """How many times as fast as the best peer it is."""
        return min(self.peers.values()) / self.time if self.peers else None


class Runner:
    def __init__(self, machine: Machine, op: Op[Any, Any], workload: Workload) -> None:
        self._machine, self._op, self._workload = machine, op, workload
        if op.library.specialiser:
            op.library.specialiser.start_counting_again()
        variant = workload.variant
        upstream = [name for name in pass_tensors(variant, "backward").inputs if name not in variant.reads]
        self._tensors = machine.tensors(workload, [*workload.input_shapes, *upstream])
        inputs = {name: self._tensors[name] for name in workload.input_shapes} | workload.options
        produced = {n: t for n, t in op.named(op.call("forward", inputs)).items() if t is not None}
        self._arguments = {"forward": inputs, "backward": inputs | self._tensors | produced}

    def check(self, choice: Choice | None = None) -> None:
        if complaints := self._machine.complaints(
            self._op, self._workload, self._tensors, _launch_choice(choice)
        ):
            raise WrongResults(
                f"{self._workload.variant.label} at {self._workload.label}: {'; '.join(complaints)}"
            )

    def microseconds(self, direction: Direction, choice: Choice | None = None) -> float:
        prepared = self._op.prepare(direction, self._arguments[direction], choice=_launch_choice(choice))
        return self._machine.microseconds(prepared.run)

    def timings(self, bytes_a_microsecond: float, with_peers: bool) -> list[Timing]:
        workload = self._workload
        self.check()
        timings = {
            direction: Timing(
                workload.variant.label,
                direction,
                workload.label,
                workload.case.dtype,
                workload.least_bytes(direction) / bytes_a_microsecond,
                self.microseconds(direction),
            )
            for direction in workload.directions
        }
        for peer, direction, work in self._machine.peers(workload, self._tensors) if with_peers else ():
            timings[direction].peers[peer] = self._machine.microseconds(work)
        return list(timings.values())

    def tune(self) -> Iterator[Tuned]:
        """Tries the values of one choice at a time, and yields what beats the defaults."""
        workload = self._workload
        for direction in workload.directions:
            best, best_time = Choice(), self.microseconds(direction, Choice())
            for knob, values in _SEARCHED.items():
                trials = [replace(best, **{knob: value}) for value in values]
                time, choice = min(
                    ((self.microseconds(direction, t), t) for t in trials), key=lambda pair: pair[0]
                )
                if time < _WORTHWHILE * best_time:
                    best, best_time = choice, time
            if best != Choice():
                self.check(best)
                kernel = plan_variant(workload.spec, workload.variant).passes[direction].steps[0]
                sizes = workload.geometry.sizes
                rows, columns = (
                    math.prod(sizes[loop] for loop in axes) for axes in (kernel.rows, kernel.columns)
                )
                yield Tuned(workload.variant.label, direction, workload.case.dtype, rows, columns, best)


def _launch_choice(choice: Choice | None) -> LaunchChoice | None:
    return LaunchChoice(*astuple(choice)) if choice else None
