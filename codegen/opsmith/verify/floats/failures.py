"""The confirmed failures of the generated arithmetic or of a documented formula, in words."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from opsmith.derive import derive, stabilised
from opsmith.errors import Location
from opsmith.spec.model import Documented, Variant, gradient_name
from opsmith.verify.budget import OutOfSteps, limited
from opsmith.verify.counterexample import outcome, place
from opsmith.verify.floats.blame import blame
from opsmith.verify.floats.confirm import Trial, cost
from opsmith.verify.floats.functions import to_real
from opsmith.verify.floats.screen import Screen, Suspect, screen_of
from opsmith.verify.numeric.comparison import Mismatch, MismatchKind
from opsmith.verify.numeric.points import Space
from opsmith.verify.program import Program

# The steps that confirming may take: these, and enough for so many evaluations of the whole program.
_STEPS, _EVALUATIONS = 300_000, 100


@dataclass(frozen=True)
class Failure:
    """`name` is a result or a gradient. `cause` says at which line it goes wrong."""

    name: str
    is_number: bool
    text: str
    cause: str
    location: Location

    def describe(self) -> str:
        return f"{self.text}; it goes wrong in {self.cause}"


def kernel_failures(variant: Variant) -> list[Failure]:
    """At most two for a line: one that loses its digits, and one that is no number."""
    gradients = [gradient_name(name) for name in variant.wrt if variant.upstream]
    backward = derive(variant, variant.used_formula).backward if gradients else ()
    space = Space(Program.of(variant, derive(variant).backward))
    failures: dict[object, Failure] = {}
    if screen := screen_of(space, stabilised(variant).forward, backward):
        for failure in _failures(screen, gradients, with_results=True):
            failures.setdefault((failure.location, failure.is_number), failure)
    return list(failures.values())


def formula_failures(space: Space, formula: Documented, gradients: Sequence[str]) -> list[Failure]:
    """The formula is computed as written, from the results that the kernel stores."""
    variant = space.program.variant
    forward = stabilised(variant).forward
    again = [line for line in forward if line.name not in variant.tensors]
    screen = screen_of(space, forward, [*again, *formula.statements], as_written=True)
    return _failures(screen, gradients, with_results=False) if screen else []


def _failures(screen: Screen, gradients: Sequence[str], *, with_results: bool) -> list[Failure]:
    size = cost(screen.space, screen.layout)
    failures = []
    with np.errstate(all="ignore"), suppress(OutOfSteps), limited(steps=_STEPS + _EVALUATIONS * size):
        for suspects in screen.suspects(gradients):
            on_trial = (suspect for suspect in suspects if with_results or suspect.name in gradients)
            if failure := next(_confirmed(screen, on_trial), None):
                failures.append(failure)
    return failures


def _confirmed(screen: Screen, suspects: Iterator[Suspect]) -> Iterator[Failure]:
    space, info = screen.space, np.finfo(screen.dtype)
    for suspect in suspects:
        trial = Trial(suspect, screen.roundoff)
        if (right := trial.right_value()) is None:
            continue
        is_number = bool(np.isfinite(suspect.found))
        kind = MismatchKind.DIFFERS if is_number else MismatchKind.SINGULAR
        index = trial.point.index(space.scope[suspect.name], suspect.element)
        mismatch = Mismatch(kind, suspect.name, trial.point, index, to_real(right), to_real(suspect.found))
        title = f"{'loses its digits' if is_number else 'gives NaN or infinity'} in fp{info.bits}"
        inputs = place(space, suspect.probe.point(is_short=True), info.precision + 3)
        text = f"{title}: at {inputs}, {outcome(space, mismatch)}"
        yield Failure(suspect.name, is_number, text, *blame(screen, suspect))
