"""What a call must return, from the parsed forward alone. It shares no code with derive, verify or plan."""

from collections.abc import Mapping

import numpy as np

from opsmith.check.bounded import Bounded
from opsmith.check.formats import Array, Precision, Shape
from opsmith.check.geometry import Geometry, Params
from opsmith.check.tape import Tape
from opsmith.spec.model import Tensor, Variant, gradient_name


class Reference:
    @np.errstate(all="ignore")
    def __init__(self, variant: Variant, inputs: Mapping[str, Array], params: Params, dtype: str) -> None:
        """An input with a default may be missing from `inputs`."""
        self._variant = variant
        self._shapes = {name: array.shape for name, array in inputs.items()}
        self.geometry = geometry = Geometry.of(variant, self._shapes, params)
        self._precision = Precision.of_call(dtype)
        given = {name: np.asarray(value) for name, value in params.items()}
        for tensor in variant.inputs:
            given[tensor.name] = geometry.to_loops(
                tensor, inputs.get(tensor.name, np.asarray(tensor.default))
            )
        self._tape = Tape(variant, geometry.sizes, given, self._precision)

    def forward(self) -> dict[str, Bounded]:
        results = (*self._variant.outputs, *self._variant.saved)
        return {tensor.name: self._as_tensor(tensor, self._tape.value_of(tensor.name)) for tensor in results}

    @np.errstate(all="ignore")
    def backward(self, upstream: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Bounded]:
        """The gradients, given those of some outputs and the forward's results as the backward reads them."""
        tensors, to_loops = self._variant.tensors, self.geometry.to_loops
        lost = {}
        for name in stored.keys() & self._variant.reads:
            result = self._tape.value_of(name)
            rounding = np.abs(to_loops(tensors[name], stored[name]).astype(result.value.dtype) - result.value)
            lost[name] = np.where(np.isinf(result.value), 0, 2 * rounding) + result.error
        seeds = {
            name: to_loops(tensors[name], upstream.get(gradient_name(name), np.zeros(())))
            for name in self._variant.upstream
        }
        return {
            gradient_name(name): self._as_gradient(tensors[name], gradient)
            for name, gradient in self._tape.gradients(seeds, lost).items()
        }

    def _as_tensor(self, tensor: Tensor, result: Bounded) -> Bounded:
        return result.moved(lambda array: self.geometry.from_loops(tensor, array))

    def _as_gradient(self, tensor: Tensor, gradient: Bounded) -> Bounded:
        whole = self._as_tensor(tensor, gradient)
        shape: Shape = self._shapes.get(tensor.name, whole.shape)
        folded = whole.summed_to((1,) * (len(whole.shape) - len(shape)) + shape)
        # Which of NaN and an infinity a gradient becomes depends on the order of its terms.
        return folded.unpromised(~np.isfinite(folded.value)).moved(lambda array: array.reshape(shape))
