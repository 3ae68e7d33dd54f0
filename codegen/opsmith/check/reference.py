"""What a call must return, from the parsed forward alone. It shares no code with derive, verify or plan."""

from collections.abc import Collection, Mapping

import numpy as np

from opsmith.check.backprop import gradients
from opsmith.check.bounded import Bounded
from opsmith.check.formats import INTEGERS, Array, Precision, Shape
from opsmith.check.geometry import Geometry, Params
from opsmith.check.tape import Tape
from opsmith.spec.model import Tensor, Variant, gradient_name

# This close to the top of the range, the order of the last factors decides whether a result overflows.
HEADROOM = 2.0**-21
# A stable form takes other steps than the formula, and sometimes more.
_REWRITING_ROUNDOFFS = 32


class Reference:
    @np.errstate(all="ignore")
    def __init__(
        self,
        variant: Variant,
        inputs: Mapping[str, Array],
        params: Params,
        dtype: str,
        float32_tensors: Collection[str] = (),
    ) -> None:
        """An input with a default may be missing from `inputs`."""
        self._variant = variant
        self._shapes = {name: array.shape for name, array in inputs.items()}
        self._geometry = geometry = Geometry.of(variant, self._shapes, params)
        types = {tensor.dtype or dtype for tensor in variant.tensors.values()}
        actual = {
            n: t.dtype or ("float32" if n in float32_tensors else dtype) for n, t in variant.tensors.items()
        }
        precision = Precision.of_call(
            "float64" if "float64" in types else dtype if dtype in types else "float32"
        )
        given = {name: np.asarray(value) for name, value in params.items()}
        for tensor in variant.inputs:
            # The largest int64, as a default, is kept as the float above it.
            default = tensor.default if tensor.is_float else min(int(tensor.default or 0), 2**63 - 1)
            given[tensor.name] = geometry.to_loops(tensor, inputs.get(tensor.name, np.asarray(default)))
        self.tape = Tape(variant, geometry.sizes, given, precision, actual)

    @np.errstate(all="ignore")
    def forward(self) -> dict[str, Bounded]:
        return {
            tensor.name: self._as_tensor(tensor, self._result(tensor)) for tensor in self._variant.results
        }

    def overflows_integers(self) -> bool:
        values = self.tape.values
        return any(
            (np.abs(values[node].value) >= 2**63).any()
            for node in values
            if node.is_integer and node.operands and not node.name
        )

    @np.errstate(all="ignore")
    def backward(self, upstream: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Bounded]:
        """The gradients, given those of some outputs and the forward's results as the backward reads them."""
        tensors, to_loops = self._variant.tensors, self._geometry.to_loops
        read = {name: to_loops(tensors[name], stored[name]) for name in stored.keys() & self._variant.reads}
        seeds = {
            name: to_loops(tensors[name], upstream.get(gradient_name(name), np.zeros(())))
            for name in self._variant.upstream
        }
        return {
            gradient_name(name): self._as_gradient(tensors[name], gradient)
            for name, gradient in self._gradients(seeds, read).items()
        }

    def _result(self, tensor: Tensor) -> Bounded:
        return self.tape.value_of(tensor.name).converted(self.tape.precision if tensor.is_float else INTEGERS)

    def _gradients(self, seeds: Mapping[str, Array], stored: Mapping[str, Array]) -> dict[str, Bounded]:
        return gradients(self.tape, seeds, stored)

    def _as_tensor(self, tensor: Tensor, result: Bounded) -> Bounded:
        if self._variant.rewrite and tensor.is_float:
            extra = _REWRITING_ROUNDOFFS * self.tape.precision.roundoff * np.abs(result.value)
            result = result.widened(np.where((result.error > 0) & np.isfinite(extra), extra, 0))
        return result.moved(lambda array: self._geometry.from_loops(tensor, array))

    def _as_gradient(self, tensor: Tensor, gradient: Bounded) -> Bounded:
        whole = self._as_tensor(tensor, gradient)
        shape: Shape = self._shapes.get(tensor.name, whole.shape)
        folded = whole.summed_to((1,) * (len(whole.shape) - len(shape)) + shape)
        # Which of NaN and an infinity a gradient becomes depends on the order of its terms.
        is_vast = np.abs(folded.value) > self.tape.precision.overflow * HEADROOM
        return folded.unchecked(is_vast).moved(lambda array: array.reshape(shape))
