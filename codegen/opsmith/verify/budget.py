"""Limits on the work that one formula may take.

The long loops report their work with `spend`. That needs no signal, so it holds on any thread.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class OutOfTime(Exception):
    """The time limit has passed."""


class OutOfSteps(Exception):
    """A stage has used its share of steps. Unlike time, that happens at the same place in every run."""


@dataclass
class _Budget:
    deadline: float
    steps: float


_current: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def limited(*, seconds: float = math.inf, steps: float = math.inf) -> Iterator[None]:
    """Run a block under these limits and under the deadline of any block round it."""
    outer = _current.get()
    deadline = min(time.monotonic() + seconds, outer.deadline if outer else math.inf)
    token = _current.set(_Budget(deadline, steps))
    try:
        yield
    finally:
        _current.reset(token)


def spend(steps: int) -> None:
    budget = _current.get()
    if budget is None:
        return
    budget.steps -= steps
    if time.monotonic() > budget.deadline:
        raise OutOfTime
    if budget.steps < 0:
        raise OutOfSteps
