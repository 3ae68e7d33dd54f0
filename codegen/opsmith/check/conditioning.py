"""The reference for edge values, whose tolerance follows the op's conditioning and not its spelling."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, reduce

import numpy as np

from opsmith.check.backprop import gradients
from opsmith.check.bounded import Bounded, broadcast_dims
from opsmith.check.edges import data_inputs
from opsmith.check.formats import Array, Shape
from opsmith.check.geometry import Params
from opsmith.check.graph import Node
from opsmith.check.ideal import IdealTape, has_ideal
from opsmith.check.reference import HEADROOM, Reference
from opsmith.check.tape import Tape
from opsmith.ir import forms
from opsmith.spec.model import Tensor, Variant

# A result may be that of inputs which are off by this many roundoffs,
_INPUT_ROUNDOFFS = 256
# and has lost its digits if it is off by this share of itself besides.
_LOST = 1 / 32
_DIRECTIONS = 3
_NUDGES = (2.0**-24, 2.0**-32)


class ConditionedReference(Reference):
    """With `only_finite` it promises no digits, but only that a result in range does not overflow."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        variant: Variant,
        inputs: Mapping[str, Array],
        params: Params,
        dtype: str,
        only_finite: bool,
        float32_tensors: Collection[str] = (),
    ) -> None:
        super().__init__(variant, inputs, params, dtype, float32_tensors)
        self._only_finite, self._kernel = only_finite, self.tape.precision
        self._rounding = IdealTape(self.tape, {}, is_fine=False)
        self._true = IdealTape(self.tape, {}, is_fine=True)
        self._floats = {t.name: self._true.value_of(t.name).value for t in variant.inputs if t.is_float}

    def _result(self, tensor: Tensor) -> Bounded:
        node = self.tape.node(tensor.name)
        if not tensor.is_float or node.is_from_integers or not has_ideal(node):
            return super()._result(tensor)
        true, rounding = self._true.value_of(tensor.name), self._rounding.value_of(tensor.name)
        nearby = [tape.value_of(tensor.name).value for tape in self._perturbed]
        return self._promised(true, rounding, nearby, self._noise_of_reductions(node))

    def _gradients(self, seeds: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Bounded]:
        if stored or not all(map(has_ideal, self.tape.values)):
            # What their rounding has taken, no spelling brings back.
            found = super()._gradients(seeds, stored)
            return {name: found[name].unchecked(np.asarray(self._only_finite)) for name in found}
        true, rounding = (gradients(tape, seeds, {}) for tape in (self._true, self._rounding))
        has_reductions = any(node.reduced for node in self.tape.values)
        nearby = [] if has_reductions else [gradients(tape, seeds, {}) for tape in self._perturbed]
        upstream = reduce(np.maximum, (np.abs(seed.astype(np.longdouble)) for seed in seeds.values()))
        found = {}
        for name, gradient in true.items():
            # A sum's gradient cancels in any spelling, as a softmax's does beside its largest element.
            is_summed = has_reductions or self._variant.tensors[name] not in data_inputs(self._variant)
            slack = np.inf if is_summed else self._noise_of_slopes(gradient, upstream)
            found[name] = self._promised(gradient, rounding[name], [n[name].value for n in nearby], slack)
            if not has_reductions:
                found[name] = found[name].unchecked(~self._has_outputs(gradient.shape, promised=True))
        return found if self._only_finite else self._with_kinks(found, seeds)

    def _has_outputs(self, shape: Shape, promised: bool = False) -> Array:
        """Whether all the outputs that an input's element goes into are numbers."""
        found = np.ones(shape, bool)
        for output in map(self._true.value_of, self._variant.upstream):
            dims = tuple(dim for dim, size in enumerate(shape) if size == 1)
            found &= np.isfinite(output.value + (output.error if promised else 0)).all(dims, keepdims=True)
        return found

    def _promised(
        self, true: Bounded, rounding: Bounded, nearby: Sequence[Array], slack: Array | float
    ) -> Bounded:
        """The tighter of the bound of the formula's roundings, and that of the op's conditioning."""
        size, top = np.abs(true.value), self._kernel.overflow * HEADROOM
        moved = _largest([np.abs(other - true.value) for other in nearby], np.zeros(true.shape))
        moved = np.where(np.isinf(rounding.error) & (moved > size / 2 + slack), np.inf, moved)
        error = (
            np.fmin(rounding.error, moved + _LOST * size + slack) + true.error + self._kernel.underflow**0.5
        )
        error = np.where((size < top) & (error < top), top if self._only_finite else error, np.inf)
        return true.with_error(np.where(np.isfinite(size), error, rounding.error))

    @cached_property
    def _perturbed(self) -> list[Tape]:
        """Pairs of opposite directions, so that one of them crosses any jump that is near."""
        return [self._perturb(seed, way) for seed in range(_DIRECTIONS) for way in (1, -1)]

    def _perturb(self, seed: int, way: int) -> Tape:
        rng, step = np.random.default_rng(seed), np.longdouble(way * _INPUT_ROUNDOFFS * self._kernel.roundoff)
        moved = {name: x * (1 + step * _direction(x.shape, rng)) for name, x in self._floats.items()}
        noise = defaultdict[Node, Array](lambda: 1 + step * _direction((), rng))
        return IdealTape(self.tape, moved, is_fine=True, noise=noise)

    def _noise_of_reductions(self, result: Node) -> Array | float:
        """A small result is judged by its row's scale, as log(1 + 1e-9) must be in a log-softmax."""
        if not result.reduced:
            return 0
        dims = tuple(at for at, loop in enumerate(self._variant.loops) if loop in result.reduced)
        scales = [self.tape.node(t.name) for t in data_inputs(self._variant) if t.name in result.names]
        scales += [node for node in self.tape.values if isinstance(node.expr, forms.MaxOver)]
        largest = _largest([np.abs(self._true.values[node].value) for node in scales], np.ones(()))
        shape = self._true.values[result].shape
        whole = np.broadcast_to(largest, np.broadcast_shapes(largest.shape, shape))
        dims = tuple({*dims, *broadcast_dims(shape, whole.shape)})
        return np.asarray(
            _INPUT_ROUNDOFFS * self._kernel.roundoff * whole.max(dims, keepdims=True, initial=1)
        )

    def _noise_of_slopes(self, gradient: Bounded, upstream: Array) -> Array:
        """Where a function levels off, as x / (1 + |x|) does, its slope is judged by the steepest."""
        steepest = np.max(np.abs(gradient.value), where=np.isfinite(gradient.value), initial=0)
        noise = _INPUT_ROUNDOFFS * self._kernel.roundoff * np.maximum(upstream, steepest)
        return np.asarray(np.minimum(noise, _LOST * upstream))

    def _with_kinks(self, found: dict[str, Bounded], seeds: Mapping[str, Array]) -> dict[str, Bounded]:
        """At a kink whose slopes are bounded, as a norm's are at 0, a gradient must be of their size."""
        is_open = {name: np.isnan(g.value) & self._has_outputs(g.shape) for name, g in found.items()}
        if not any(mask.any() for mask in is_open.values()):
            return found
        far, near = ([gradients(self._nudged(way * step), seeds, {}) for way in (1, -1)] for step in _NUDGES)
        for name, gradient in found.items():
            outer, inner = (
                _largest([np.abs(side[name].value) + side[name].error for side in sides], np.zeros(()))
                for sides in (far, near)
            )
            is_kink = is_open[name] & (inner <= 1.1 * outer) & np.isfinite(outer)
            bound = 4 * np.max(outer, where=is_kink, initial=0) + self._kernel.underflow**0.5
            found[name] = Bounded(
                np.where(is_kink, 0, gradient.value),
                np.where(is_kink, bound, gradient.error),
                gradient.precision,
            )
        return found

    def _nudged(self, step: float) -> Tape:
        rng = np.random.default_rng(0)
        moved = {
            n: x + step * _direction(x.shape, rng) * (np.abs(x) + (x == 0)) for n, x in self._floats.items()
        }
        return IdealTape(self.tape, moved, is_fine=True)


def _direction(shape: Shape, rng: np.random.Generator) -> Array:
    return np.asarray(rng.choice([-1, 1], shape) * rng.uniform(0.5, 1, shape))


def _largest(sizes: Sequence[Array], least: Array) -> Array:
    """NaN counts as infinite."""
    largest = reduce(np.maximum, sizes, least)
    return np.where(np.isnan(largest), np.inf, largest)
