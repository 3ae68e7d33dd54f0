"""Limits on the work that one formula may take.

The long loops report their work with `spend`. No clock is read, so a verdict is the same on any machine under
any load.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

# A time limit is turned into steps at this rate, which an idle core of today does not reach.
STEPS_PER_SECOND = 400_000


class OutOfTime(Exception):
    """The formula has used all the steps that its time limit stands for."""


class OutOfSteps(Exception):
    """A stage has used its share of steps."""


@dataclass
class _Budget:
    steps: float
    when_spent: type[Exception]


_current: ContextVar[tuple[_Budget, ...]] = ContextVar("budgets", default=())


@contextmanager
def limited(*, seconds: float | None = None, steps: float = 0) -> Iterator[None]:
    """Run a block under a time limit or a stage's share, and under the limits of the blocks round it."""
    own = _Budget(steps, OutOfSteps) if seconds is None else _Budget(seconds * STEPS_PER_SECOND, OutOfTime)
    token = _current.set((*_current.get(), own))
    try:
        yield
    finally:
        _current.reset(token)


def spend(steps: int) -> None:
    for budget in _current.get():
        budget.steps -= steps
        if budget.steps < 0:
            raise budget.when_spent
