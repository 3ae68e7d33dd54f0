"""Puts a built op through cases."""

import os
from collections.abc import Mapping
from typing import Any
from unittest.mock import patch

import numpy as np

from opsmith.check.calls import ExpectedCall, expected_calls
from opsmith.check.cases import Case, cases_for
from opsmith.check.compare import compare
from opsmith.check.diagnosis import blame_spelling
from opsmith.check.formats import Shape
from opsmith.check.guarded_call import Run, Workspace, run_call
from opsmith.check.memory import GUARD_BYTES, Allocator, address_sanitizer_is_loaded
from opsmith.check.outcome import Outcome
from opsmith.check.shapes import Sizing, find_sizing
from opsmith.run import LaunchChoice, Library, Op
from opsmith.spec.model import Spec, Variant

WAVE_SIZES = (32, 64)
_OTHER_POISON = 0x47


class Checker:
    """Compares an op's kernels with the reference of its spec. `wave_sizes` applies to the emulator."""

    def __init__(
        self, op: Op[Any, Any], spec: Spec, wave_sizes: tuple[int, ...] = WAVE_SIZES, guarded: bool = True
    ) -> None:
        self._spec = spec
        self._on_device = op.library.target != "emulator"
        self._wave_sizes = (None,) if self._on_device else wave_sizes
        self._ops = {size: op if self._on_device else _with_own_handles(op) for size in self._wave_sizes}
        # A sanitizer also sees stray reads, but only beyond the allocation.
        self._guard_bytes = GUARD_BYTES if guarded and not address_sanitizer_is_loaded() else 0

    def check_variant(self, variant: Variant, seed: int = 0) -> Outcome:
        outcome = Outcome()
        for case in cases_for(self._spec, variant, seed, self._on_device):
            outcome.merge(self.check_case(variant, case))
        if not outcome.elements and not outcome.failures:
            outcome.failures.append(f"{variant.label}: found no input for which the forward is defined")
        return outcome

    def check_case(
        self, variant: Variant, case: Case, sizing: Sizing | None = None, choice: LaunchChoice | None = None
    ) -> Outcome:
        if sizing is None:
            sizes = {axis.name: size for axis, size in zip(variant.axes, case.sizes, strict=True)}
            sizing = find_sizing(variant, sizes, np.random.default_rng(case.seed))
        outcome = Outcome(cases=1)
        for call in expected_calls(self._spec, variant, case, sizing):
            if failures := self._check_call(variant, call, case, choice, outcome):
                shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in call.tensors.items())
                params = "".join(f", {p.name}={call.scalars[p.name]}" for p in variant.params)
                heading = f"{variant.label} {call.direction} ({case}; {shapes}{params})"
                outcome.failures.append("\n    ".join([heading, *failures]))
        return outcome

    def _check_call(
        self, variant: Variant, call: ExpectedCall, case: Case, choice: LaunchChoice | None, outcome: Outcome
    ) -> list[str]:
        def attempt(wave_size: int | None, order: str, workspace: Workspace, like: Run | None = None) -> Run:
            allocator = Allocator(case.layout, np.random.default_rng(case.seed), self._guard_bytes)
            settings = {"OPSMITH_WAVE_SIZE": str(wave_size), "OPSMITH_WAVE_ORDER": order} if wave_size else {}
            with patch.dict(os.environ, settings):
                run = run_call(self._ops[wave_size], call, allocator, workspace, choice)
            outcome.calls += 1
            wrong = _changed(run, like) if like else _wrong_values(run, call, case.dtype, outcome)
            where = f" at wave size {wave_size} in {order} order" if wave_size else ""
            lacking = " without a workspace" if workspace.size == 0 and not like else ""
            failures.extend(f"{failure}{where}{lacking}" for failure in run.failures + wrong)
            return run

        failures: list[str] = []
        size, *other_sizes = self._wave_sizes if case.seed % 2 else reversed(self._wave_sizes)
        first = attempt(size, "forward", Workspace())
        if failures or not first.results:
            return failures + blame_spelling(variant, call, first.results)
        attempt(size, "reverse", Workspace(first.workspace_bytes, _OTHER_POISON, misalignment=0), like=first)
        for other in other_sizes:
            attempt(other, "shuffled", Workspace())
        if first.workspace_bytes:
            # Several of MIOpen's entry points take none.
            attempt(size, "shuffled", Workspace(0))
        return failures


def _with_own_handles(op: Op[Any, Any]) -> Op[Any, Any]:
    """A handle keeps the wave size that it was made with."""
    library = Library(op.library.path, op.library.target)
    library.specialiser = op.library.specialiser
    return op.on(library)


def check_shapes(
    op: Op[Any, Any],
    spec: Spec,
    variant: Variant,
    shapes: Mapping[str, Shape],
    params: Mapping[str, float],
    dtype: str,
    choice: LaunchChoice | None = None,
) -> Outcome:
    """Checks both passes on random dense inputs of the given shapes. Params not given keep their defaults."""
    defaults = {param.name: param.default for param in variant.params if param.default is not None}
    sizing = Sizing(dict(shapes), {**defaults, **params})
    return Checker(op, spec).check_case(variant, Case((), dtype), sizing, choice)


def _wrong_values(run: Run, call: ExpectedCall, dtype: str, outcome: Outcome) -> list[str]:
    failures = []
    for name, result in call.results.items():
        if result and name in run.results:
            comparison = compare(run.results[name], result.want)
            outcome.elements += comparison.checked
            outcome.record_error(dtype, comparison.worst)
            failures += [f"{name}{comparison.failure}"] if comparison.failure else []
    return failures


def _changed(run: Run, first: Run) -> list[str]:
    return [
        f"{name} has other bits in a second run"
        for name, array in run.results.items()
        if array.tobytes() != first.results[name].tobytes()
    ]
