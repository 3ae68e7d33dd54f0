"""Computes every probe as a kernel would and again in a wider float, and picks those where the two differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from opsmith.spec.model import Statement, Variant
from opsmith.verify.floats.exempt import is_reordered, is_too_far, is_unmeant
from opsmith.verify.floats.nearby import Shake, Way, nudged, ways_along, ways_in
from opsmith.verify.floats.probes import Probes, layout_of, probes_of
from opsmith.verify.floats.rules import (
    BEYOND_NOISE,
    LARGEST,
    LOST,
    LOST_JOINTLY,
    is_lost,
    is_unexplained,
    limit,
)
from opsmith.verify.floats.tape import Array, Float, SumHook, Tape, float_type, quantises, rounded, unseen_in
from opsmith.verify.numeric.points import Point, Space

# Steps times elements times probes. A longer program gets fewer probes, down to `_LEAST_PROBES`.
_MOST_WORK = 2_000_000
_LEAST_PROBES = 48
_SHAKES = 8
_GROSS = 2.0**-4
_NEAR, _NEARER, _CONVERGED = 2.0**-20, 2.0**-32, 2.0**-6
Values = dict[str, Array]


@dataclass(frozen=True)
class Suspect:
    """An element of a result, at one probe. `usual` is the result's size at the ordinary point."""

    name: str
    probe: Probes
    element: int
    found: np.floating
    usual: float


class Screen:
    """`forward` and `backward` are the lines on trial. The backward reads the forward's stored results."""

    def __init__(
        self,
        space: Space,
        layout: Point,
        forward: Sequence[Statement],
        backward: Sequence[Statement],
        *,
        as_written: bool,
    ) -> None:
        self.space, self.layout, self.variant = space, layout, space.program.variant
        self.dtype = working_type(self.variant)
        self.wide: Float = np.float64 if self.dtype is np.float32 else np.longdouble
        self.roundoff = float(np.finfo(self.dtype).eps) / 2
        loops = self.variant.loops
        self.forward = Tape(forward, loops, layout)
        self.backward = Tape(backward, loops, layout, as_written=as_written)
        self._written = Tape(self.variant.forward, loops, layout, as_written=True)
        steps = len(self.forward) + len(self.backward)
        self._most = max(_LEAST_PROBES, _MOST_WORK // (steps * space.elements(layout)))
        self._results = [tensor.name for tensor in self.variant.results if tensor.is_float]

    def suspects(self, gradients: Sequence[str]) -> Iterator[list[Suspect]]:
        """For each result and each gradient, those that are no number, and those that lost their digits."""
        probes = probes_of(self.space, self.layout, self.dtype, self._most, self._has_value)
        names = [*self._results, *gradients]
        if probes is None or not names:
            return
        too_far = is_too_far(probes, self._written, self.forward, self.dtype, self.wide)
        reordered = is_reordered(probes, self.forward, self.dtype, self.wide)
        reordered[0] = False  # The ordinary point gives the results' usual sizes.
        probes = probes[~(too_far | reordered | is_unmeant(probes, self.wide))]
        found, right = (self._flat(probes, names, dtype) for dtype in (self.dtype, self.wide))
        written = self._written.run(probes.values, self.wide)
        for name in self._results:
            # A rewritten form may lack a value where the written one has it.
            right[name] = np.where(np.isnan(right[name]), probes.flat(name, written[name]), right[name])
        usual = {name: np.nan_to_num(np.abs(right[name][0]), posinf=0).max() for name in names}
        self._fill_limits(probes, found, right)
        failed = self._failed(probes, found, right)
        chosen = self._some(np.asarray(np.hstack([*failed.values()]).any(1)), _SHAKES)
        if not chosen.size:
            return
        probes = probes[chosen]
        found, right, failed = ({n: v[chosen] for n, v in table.items()} for table in (found, right, failed))
        by_inputs, by_rounding = (self._spread(probes, right, inner) for inner in (False, True))
        for name in names:
            slack = np.minimum(
                BEYOND_NOISE * by_rounding[name], self._slack(probes, right[name], usual[name])
            )
            if name in self._results:
                slack = np.maximum(slack, unseen_in(self.variant.tensors[name].dtype))
            failed[name] &= is_unexplained(found[name], right[name], by_inputs[name], usual[name])
            failed[name] &= ~(np.abs(found[name] - right[name]) <= slack)
            if name in gradients:
                # A gradient that is made of a wrong result needs no warning of its own.
                failed[name] &= self._all_outputs({n: ~failed[n] for n in self._results})
            for kind in (~np.isfinite(found[name]), np.isfinite(found[name])):
                yield [
                    Suspect(name, probes[[row]], element, found[name][row, element], usual[name])
                    for row, element in _picked(failed[name] & kind, found[name], right[name])
                ]

    def passes(self, given: Mapping[str, Array], dtype: Float, shake: Shake | None = None) -> list[Values]:
        """The lines of the forward, and those of the backward."""
        on_sum: SumHook | None = shake.sum if shake else None
        forward, stored = self.forward.run(given, dtype, on_sum), {}
        for tensor in self.variant.results:
            value = forward[tensor.name]
            if tensor.is_float and dtype is self.dtype:
                value = rounded(value, tensor.dtype)
            elif tensor.is_float and shake and tensor.name in self.variant.reads:
                value = shake.value(value, self._roundoff_of(tensor.dtype))
            stored[tensor.name] = value
        return [forward, self.backward.run({**given, **stored}, dtype, on_sum)]

    def _flat(self, probes: Probes, names: Sequence[str], dtype: Float, shake: Shake | None = None) -> Values:
        forward, backward = self.passes(probes.values, dtype, shake)
        lines = {name: (forward if name in self._results else backward)[name] for name in names}
        return {name: probes.flat(name, value).astype(self.wide) for name, value in lines.items()}

    def _has_value(self, probes: Probes) -> Array:
        lines = self._written.run(probes.values, self.wide)
        is_finite = {name: np.isfinite(probes.flat(name, lines[name])) for name in self._results}
        return np.asarray(self._all_outputs(is_finite)[:, 0] & ~is_unmeant(probes, self.wide))

    def _failed(self, probes: Probes, found: Values, right: Values) -> Values:
        in_range = self._all_outputs({name: np.abs(right[name]) < LARGEST for name in self._results})
        moved = sum((probes.moved(name)[:, None] for name in probes.inputs), np.zeros((1, 1)))
        share = np.where(moved > 1, LOST_JOINTLY, LOST)
        return {name: is_lost(found[name], right[name], share) & in_range for name in found}

    def _all_outputs(self, holds: Values) -> Array:
        """A column with a truth for each probe."""
        columns = (holds[name].all(1, keepdims=True) for name in self.variant.upstream)
        return reduce(np.logical_and, columns, np.ones((1, 1), bool))

    def _fill_limits(self, probes: Probes, found: Values, right: Values) -> None:
        """Where the wider float has no number either, as for 0/0, takes the limit for the right value."""
        lacking = {name: ~np.isfinite(found[name]) & np.isnan(right[name]) for name in right}
        is_lacking = np.hstack([*lacking.values()]).any(1)
        ways = ways_in(probes)
        rows = self._some(is_lacking & (probes.extreme == 0), len(ways))
        if not rows.size or not ways:
            return
        # An input that was moved must have a part in the singularity. Otherwise it may lend a limit to one
        # that has none, as w = 0 does in w * x / |x|.
        for name in probes.inputs:
            beside = self._beside(probes[rows], ways_along(name), _NEAR, [*right])
            has_part = reduce(np.logical_or, (~np.isnan(v).all((0, 2)) for v in beside.values()))
            rows = rows[has_part | ~probes.moved(name)[rows]]
        near, nearer = (self._beside(probes[rows], ways, step, [*right]) for step in (_NEAR, _NEARER))
        has_value = self._all_outputs({name: np.isfinite(right[name][rows]) for name in self._results})
        for name in right:
            end = limit(near[name], nearer[name], has_value & (name not in self._results), _CONVERGED)
            right[name][rows] = np.where(lacking[name][rows], end, right[name][rows])

    def _beside(self, probes: Probes, ways: list[Way], step: float, names: Sequence[str]) -> Values:
        """Results a step along each way, which is their first dimension. NaN outside the forward's domain."""
        found = self._flat(nudged(probes, ways, step, self.wide), names, self.wide)
        in_domain = self._all_outputs({name: ~np.isnan(found[name]) for name in self._results})
        return {
            name: np.where(in_domain, values, np.nan).reshape(len(ways), len(probes), values.shape[1])
            for name, values in found.items()
        }

    def _spread(self, probes: Probes, right: Values, is_inner: bool) -> Values:
        """How far results move with a roundoff in the inputs, or else in the sums and stored results."""
        shake, copies = Shake(self.roundoff), probes[np.tile(np.arange(len(probes)), _SHAKES)]
        if not is_inner:
            copies = shake.inputs(copies, self.wide)
        moved = self._flat(copies, [*right], self.wide, shake if is_inner else None)
        return {
            name: np.fmax.reduce(np.abs(moved[name].reshape(_SHAKES, *value.shape) - value), initial=0)
            for name, value in right.items()
        }

    def _slack(self, probes: Probes, right: Array, usual: float) -> Array:
        """The most that a result may lose to the rounding of sums and of stored results."""
        read = (tensor for tensor in self.variant.results if tensor.name in self.variant.reads)
        share = max([LOST, *(BEYOND_NOISE * self._roundoff_of(t.dtype) for t in read if t.is_float)])
        # The inputs themselves resolve no less, as in the difference of two long distances.
        ulps = (BEYOND_NOISE * self.roundoff * probes.flat(n, probes.values[n]) for n in probes.inputs)
        sizes = np.abs(np.hstack([share * right, *ulps]))
        return np.asarray(np.fmax.reduce(sizes, 1, keepdims=True, initial=share * usual))

    def _roundoff_of(self, dtype: str | None) -> float:
        return (
            float(np.spacing(float_type(dtype)(1))) / 2 if dtype and not quantises(dtype) else self.roundoff
        )

    def _some(self, is_wanted: Array, copies: int) -> Array:
        """As many of the wanted probes as the work allows, if each is computed so many times."""
        rows = np.flatnonzero(is_wanted)
        return rows[:: 1 + len(rows) * copies // (4 * self._most)]


def _picked(failed: Array, found: Array, right: Array) -> list[tuple[int, int]]:
    """A few probes, each with its worst element. Gross errors come first, since they convince."""
    gravity = np.where(failed, 1 + is_lost(found, right, _GROSS), 0)
    rows = [int(row) for grade in (2, 1) for row in np.flatnonzero(gravity.max(1) == grade)]
    return [(row, int(gravity[row].argmax())) for row in rows[:2] + rows[2 :: len(rows) // 3 + 1]]


def working_type(variant: Variant) -> Float:
    return np.float64 if any(t.dtype == "float64" for t in variant.tensors.values()) else np.float32


def screen_of(
    space: Space, forward: Sequence[Statement], backward: Sequence[Statement], *, as_written: bool = False
) -> Screen | None:
    layout = layout_of(space)
    return Screen(space, layout, forward, backward, as_written=as_written) if layout else None
