"""Turns a case into its two calls, each with its arguments and the results that it must give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from opsmith.check.bounded import Bounded
from opsmith.check.cases import Case
from opsmith.check.conditioning import ConditionedReference
from opsmith.check.formats import Array, is_float, stored
from opsmith.check.geometry import Geometry
from opsmith.check.reference import Reference
from opsmith.check.shapes import Sizing
from opsmith.check.values import EDGES, find_domain
from opsmith.run.operand import numpy_type
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant, gradient_name

_BLENDS = ((0.5, 0.25), (-1.5, 1.0), (2.0, 0.0))


@dataclass(frozen=True)
class Result:
    """`old` is what the destination holds beforehand, and `replaces` the argument that it overwrites.

    With `is_update` the spec says so, and the caller names no destination.
    """

    want: Bounded
    dtype: np.dtype[np.generic]
    blend: tuple[float, float] | None = None
    old: Array | None = None
    replaces: str | None = None
    is_update: bool = False


@dataclass(frozen=True)
class ExpectedCall:
    """A result that is None is not asked for. `as_written` gives the bounds of the formula's own spelling."""

    direction: Direction
    tensors: dict[str, Array]
    scalars: dict[str, float | str]
    results: dict[str, Result | None]
    as_written: Callable[[], dict[str, Bounded]]


def expected_calls(spec: Spec, variant: Variant, case: Case, sizing: Sizing) -> list[ExpectedCall]:
    with np.errstate(all="ignore"):
        return _CallBuilder(spec, variant, case).build(sizing)


def drawn_arguments(
    spec: Spec, variant: Variant, case: Case, sizing: Sizing
) -> tuple[dict[str, float], dict[str, Array], dict[str, Array]]:
    """The params, the inputs and the upstream gradients, without the results."""
    with np.errstate(all="ignore"):
        builder = _CallBuilder(spec, variant, case)
        params, inputs = builder.params_and_inputs(sizing)
        return params, inputs, builder.upstream(Geometry.of(variant, sizing.shapes, params))


def in_type(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """A copy. NumPy's own conversions to 8-bit floats do not saturate."""
    array = np.array(values)
    return np.array(stored(array, dtype.name) if is_float(dtype) and dtype.itemsize == 1 else array, dtype)


class _CallBuilder:
    def __init__(self, spec: Spec, variant: Variant, case: Case) -> None:
        self._spec, self._variant, self._case = spec, variant, case
        self._rng = np.random.default_rng(case.seed)

    def params_and_inputs(self, sizing: Sizing) -> tuple[dict[str, float], dict[str, Array]]:
        variant, case, domain = self._variant, self._case, find_domain(self._variant)
        params = domain.params(sizing, case.distribution, self._rng)
        drawn = domain.inputs(sizing, params, case.distribution, case.dtype, self._rng)
        absent = self._some_of([tensor.name for tensor in variant.inputs if tensor.default is not None])
        return params, {
            name: self._argument(name, values) for name, values in drawn.items() if name not in absent
        }

    def upstream(self, geometry: Geometry) -> dict[str, Array]:
        variant = self._variant
        without_gradient = self._some_of(list(variant.upstream[1:]))
        return {
            gradient_name(name): self._argument(
                name, self._rng.standard_normal(geometry.shape(variant.tensors[name]))
            )
            for name in variant.upstream
            if variant.wrt and name not in without_gradient
        }

    def build(self, sizing: Sizing) -> list[ExpectedCall]:
        variant, case = self._variant, self._case
        params, inputs = self.params_and_inputs(sizing)
        scalars: dict[str, float | str] = {**params, **dict(variant.choices)}
        absent = {tensor.name for tensor in variant.inputs}.difference(inputs)
        singles = [name for name in variant.tensors if name not in absent and self._dtype(name) == np.float32]
        reference = written = Reference(variant, inputs, params, case.dtype, singles)
        if case.distribution in EDGES:
            reference = ConditionedReference(
                variant, inputs, params, case.dtype, case.distribution == "extreme", singles
            )
        results = reference.forward()
        calls = [ExpectedCall("forward", inputs, scalars, self._results(results, inputs), written.forward)]
        if not (variant.wrt and variant.upstream):
            return calls
        # The backward reads the reference's results, so that its verdict does not hang on the forward's.
        kept = {
            name: in_type(results[name].value, self._dtype(name)) for name in variant.reads if name in results
        }
        inputs = {name: array for name, array in inputs.items() if name not in variant.overwritten}
        upstream = self.upstream(Geometry.of(variant, sizing.shapes, params))
        gradients = self._results(reference.backward(upstream, kept), upstream)
        gradients |= dict.fromkeys(map(gradient_name, absent.intersection(variant.wrt)))
        as_written = partial(written.backward, upstream, kept)
        return [*calls, ExpectedCall("backward", inputs | kept | upstream, scalars, gradients, as_written)]

    def _dtype(self, name: str) -> np.dtype[np.generic]:
        tensor = self._variant.tensors[name]
        is_single = self._case.float32_sides and self._variant.is_partial(tensor)
        return numpy_type(tensor.dtype or ("float32" if is_single and self._has_data() else self._case.dtype))

    def _has_data(self) -> bool:
        """Whether some input has all the loops, and so tells the call's type whatever the others have."""
        return any(
            tensor.dtype is None and tensor.default is None and not self._variant.is_partial(tensor)
            for tensor in self._variant.inputs
        )

    def _argument(self, name: str, values: Array) -> Array:
        array = in_type(values, self._dtype(name))
        if name in self._variant.overwritten:
            return array
        if not (self._case.stride_zero and array.size and array.ndim and self._rng.random() < 0.7):
            return array
        return np.broadcast_to(array.take([0], int(self._rng.integers(array.ndim))), array.shape)

    def _some_of(self, names: list[str]) -> set[str]:
        """The names to leave out: at least one, in a case that leaves things out."""
        if not (self._case.left_out and names):
            return set()
        return {str(name) for name in self._rng.choice(names, len(names))}

    def _results(self, wanted: dict[str, Bounded], arguments: dict[str, Array]) -> dict[str, Result | None]:
        overwritten = self._variant.overwritten
        updates = {
            name: Result(wanted[name], self._dtype(name), replaces=old, is_update=True)
            for old, name in overwritten.items()
            if name in wanted and old in arguments
        }
        wanted = {name: want for name, want in wanted.items() if name not in overwritten.values()}
        arguments = {name: array for name, array in arguments.items() if name not in overwritten}
        results: dict[str, Result | None] = {name: self._result(name, want) for name, want in wanted.items()}
        if self._case.in_place:
            results |= self._overwriting(wanted, arguments)
        if len(results) > 1 and self._rng.random() < 0.5:
            kept = int(self._rng.integers(len(results)))
            results |= dict.fromkeys(self._some_of([name for at, name in enumerate(results) if at != kept]))
        return results | updates

    def _result(self, name: str, want: Bounded) -> Result:
        dtype = self._dtype(name)
        if not (self._case.blend and name in self._spec.blend and is_float(dtype)):
            return Result(want, dtype)
        alpha, beta = _BLENDS[self._rng.integers(len(_BLENDS))]
        scaled = want.like(alpha) * want
        if beta == 0:
            return Result(scaled, dtype, (alpha, beta))
        old = np.asarray(self._rng.standard_normal(want.shape)).astype(dtype)
        return Result(scaled + want.like(beta) * want.like(old), dtype, (alpha, beta), old)

    def _overwriting(self, wanted: dict[str, Bounded], arguments: dict[str, Array]) -> dict[str, Result]:
        """The first result that can take the place of an argument."""
        tensors = self._variant.tensors
        for name, want in wanted.items():
            for replaced, array in arguments.items():
                fits = (array.shape, array.dtype) == (want.shape, self._dtype(name))
                if fits and tensors[name].loops == tensors[replaced].loops:
                    return {name: Result(want, array.dtype, replaces=replaced)}
        return {}
