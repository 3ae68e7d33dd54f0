"""Turns a case into its two calls, each with its arguments and the results that it must give."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from opsmith.check.bounded import Bounded
from opsmith.check.cases import Case
from opsmith.check.conditioning import ConditionedReference
from opsmith.check.formats import Array
from opsmith.check.reference import Reference
from opsmith.check.shapes import Sizing
from opsmith.check.values import EDGES, find_domain
from opsmith.run.operand import numpy_type
from opsmith.signature import Direction
from opsmith.spec.model import Spec, Variant, gradient_name

_BLENDS = ((0.5, 0.25), (-1.5, 1.0), (2.0, 0.0))


@dataclass(frozen=True)
class Result:
    """`old` is what the destination holds beforehand, and `replaces` the argument that it overwrites."""

    want: Bounded
    dtype: np.dtype[np.generic]
    blend: tuple[float, float] | None = None
    old: Array | None = None
    replaces: str | None = None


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


class _CallBuilder:
    def __init__(self, spec: Spec, variant: Variant, case: Case) -> None:
        self._spec, self._variant, self._case = spec, variant, case
        self._rng = np.random.default_rng(case.seed)

    def build(self, sizing: Sizing) -> list[ExpectedCall]:
        variant, case, domain = self._variant, self._case, find_domain(self._variant)
        params = domain.params(sizing, case.distribution, self._rng)
        scalars: dict[str, float | str] = {**params, **dict(variant.choices)}
        drawn = domain.inputs(sizing, params, case.distribution, case.dtype, self._rng)
        absent = self._some_of([tensor.name for tensor in variant.inputs if tensor.default is not None])
        inputs = {name: self._argument(name, values) for name, values in drawn.items() if name not in absent}
        reference = written = Reference(variant, inputs, params, case.dtype)
        if case.distribution in EDGES:
            reference = ConditionedReference(
                variant, inputs, params, case.dtype, case.distribution == "extreme"
            )
        results = reference.forward()
        calls = [ExpectedCall("forward", inputs, scalars, self._results(results, inputs), written.forward)]
        if not (variant.wrt and variant.upstream):
            return calls
        # The backward reads the reference's results, so that its verdict does not hang on the forward's.
        stored = {
            name: results[name].value.astype(self._dtype(name)) for name in variant.reads if name in results
        }
        without_gradient = self._some_of(list(variant.upstream[1:]))
        upstream = {
            gradient_name(name): self._argument(name, self._rng.standard_normal(results[name].shape))
            for name in variant.upstream
            if name not in without_gradient
        }
        gradients = self._results(reference.backward(upstream, stored), upstream)
        gradients |= dict.fromkeys(map(gradient_name, absent.intersection(variant.wrt)))
        as_written = partial(written.backward, upstream, stored)
        return [*calls, ExpectedCall("backward", inputs | stored | upstream, scalars, gradients, as_written)]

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
        array = np.array(values).astype(self._dtype(name))
        if not (self._case.stride_zero and array.size and array.ndim and self._rng.random() < 0.7):
            return array
        return np.broadcast_to(array.take([0], int(self._rng.integers(array.ndim))), array.shape)

    def _some_of(self, names: list[str]) -> set[str]:
        """The names to leave out: at least one, in a case that leaves things out."""
        if not (self._case.left_out and names):
            return set()
        return {str(name) for name in self._rng.choice(names, len(names))}

    def _results(self, wanted: dict[str, Bounded], arguments: dict[str, Array]) -> dict[str, Result | None]:
        results: dict[str, Result | None] = {name: self._result(name, want) for name, want in wanted.items()}
        if self._case.in_place:
            results |= self._overwriting(wanted, arguments)
        if len(results) > 1 and self._rng.random() < 0.5:
            kept = int(self._rng.integers(len(results)))
            results |= dict.fromkeys(self._some_of([name for at, name in enumerate(results) if at != kept]))
        return results

    def _result(self, name: str, want: Bounded) -> Result:
        dtype = self._dtype(name)
        if not (self._case.blend and name in self._spec.blend):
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
