"""The confirmed failures of the generated arithmetic or of a documented formula, in words."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from opsmith.derive import derive, stabilised
from opsmith.errors import Location
from opsmith.ir.algebra import names_read
from opsmith.ir.printing import to_text
from opsmith.spec.model import Documented, Statement, Variant, gradient_name
from opsmith.verify.budget import OutOfSteps, limited
from opsmith.verify.counterexample import outcome, place
from opsmith.verify.floats.confirm import Trial, cost
from opsmith.verify.floats.rules import LOST
from opsmith.verify.floats.screen import Screen, Suspect, screen_of
from opsmith.verify.floats.tape import to_real
from opsmith.verify.numeric.comparison import Mismatch, MismatchKind
from opsmith.verify.numeric.points import Space
from opsmith.verify.program import Program

# The steps that confirming may take: these, and enough for so many evaluations of the whole program.
_STEPS, _EVALUATIONS = 300_000, 100
_LONGEST_LINE = 120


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
    size = cost(screen.space.program, screen.layout)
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
        yield Failure(suspect.name, is_number, text, *_cause(screen, suspect))


def _cause(screen: Screen, suspect: Suspect) -> tuple[str, Location]:
    """Follows wrong values back from the result, to the line that has made one out of right ones."""
    variant = screen.variant
    is_gradient = suspect.name not in screen.forward.lines
    found, right = (screen.passes(suspect.probe.values, dtype) for dtype in (screen.dtype, screen.wide))

    def is_wrong(side: int, name: str) -> bool:
        value, exact = found[side][name], right[side][name]
        is_close = (np.abs(value - exact) <= LOST * np.abs(exact)) | (value == exact)
        return not is_close.all()

    tapes, trail = (screen.forward, screen.backward), [(int(is_gradient), suspect.name)]
    while True:
        side, name = trail[-1]
        line = tapes[side].lines[name]
        read = ((side if n in tapes[side].lines else 0, n) for n in names_read(line.expr))
        if not (cause := next((r for r in read if r[1] in tapes[r[0]].lines and is_wrong(*r)), None)):
            break
        trail.append(cause)
    if side == 0 or line.text:
        location = line.location or variant.location
        own = next((written for written in variant.forward if written.location == location), line)
        return f"`{_shortened(own.text or _printed(line))}`", location
    origin = _origin(variant, [name for _, name in reversed(trail)])
    cause_text = (
        f"`{_shortened(_printed(line))}`, the gradient of `{_shortened(origin.text or _printed(origin))}`"
    )
    return cause_text, origin.location or variant.location


def _origin(variant: Variant, trail: Sequence[str]) -> Statement:
    """The first line of the forward to read what a derived line is the gradient of."""
    readers = {gradient_name(n): line for line in reversed(variant.forward) for n in names_read(line.expr)}
    return next((readers[name] for name in trail if name in readers), variant.forward[-1])


def _printed(line: Statement) -> str:
    return f"{line.name} = {to_text(line.expr)}"


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_LINE else f"{text[: _LONGEST_LINE - 3]}..."
