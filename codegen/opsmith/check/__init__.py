"""Runs built kernels and compares them with a reference that is independent of the generator."""

from opsmith.check.checker import Checker, check_shapes
from opsmith.check.outcome import Outcome

__all__ = ["Checker", "Outcome", "check_shapes"]
