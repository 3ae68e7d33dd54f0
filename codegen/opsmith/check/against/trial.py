"""One call of the function with its backward, and the verdict on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from opsmith.check.against.function import ForeignFunction
from opsmith.check.against.messages import Failure, Request, Strided
from opsmith.check.against.tolerance import EagerReference
from opsmith.check.bounded import Bounded
from opsmith.check.calls import in_type
from opsmith.check.cases import Case
from opsmith.check.compare import compare
from opsmith.check.formats import Array, is_float
from opsmith.check.geometry import Params
from opsmith.check.memory import Allocator
from opsmith.ir import forms
from opsmith.run.operand import numpy_type
from opsmith.spec.model import Variant, gradient_name

Kind = Literal["right", "wrong value", "wrong gradient", "crash", "refusal"]


@dataclass(frozen=True)
class Verdict:
    """`compared` counts the elements that were held against the reference."""

    kind: Kind
    details: tuple[str, ...] = ()
    compared: int = 0


@dataclass(frozen=True)
class Trial:
    """`upstream` is by the gradients' names. Of `case`, the type, layout, distribution and seed count."""

    variant: Variant
    case: Case
    inputs: dict[str, Array]
    params: Params
    upstream: dict[str, Array]

    @property
    def elements(self) -> int:
        return sum(array.size for array in self.inputs.values())

    @cached_property
    def placed(self) -> dict[str, Strided]:
        """Each tensor in the case's layout, with NaN in the gaps."""
        allocator = Allocator(self.case.layout, np.random.default_rng(self.case.seed), may_reverse=False)
        placed = {}
        for name, array in (self.inputs | self.upstream).items():
            guarded, size = allocator.input(array), array.itemsize
            offset = (guarded.view.ctypes.data - guarded.buffer.ctypes.data) // size
            strides = tuple(step // size for step in guarded.view.strides)
            placed[name] = Strided(guarded.buffer, array.dtype.name, array.shape, strides, offset)
        return placed

    @cached_property
    def reference(self) -> EagerReference:
        return EagerReference(self.variant, self.inputs, self.params, self.case.dtype, self.case.distribution)

    @cached_property
    def is_unusual(self) -> bool:
        """Whether PyTorch's own ops often reject such a call, so that any exception is a refusal."""
        tape, tensors = self.reference.tape, self.variant.tensors
        for node in tape.values:
            if node.index and (isinstance(node.expr, forms.ArgTop) or node.index.names & self.inputs.keys()):
                count = math.prod(tape.sizes[self.variant.loops[dim]] for dim in tape.dims(node))
                if ((tape.values[node.index].value < 0) | (tape.values[node.index].value >= count)).any():
                    return True
        return (
            0 in tape.sizes.values()
            or self.case.distribution == "large_integers"
            or any(tensors[name].axes and not array.ndim for name, array in self.inputs.items())
            or len({array.dtype for name, array in self.inputs.items() if not tensors[name].dtype}) > 1
        )

    def verdict(self, function: ForeignFunction) -> Verdict:
        """A gradient is judged only if the values are right."""
        reply = function.call(self._request(function))
        if reply.outputs is None:
            return self._failed(reply.failure, "")
        wanted = self.reference.forward()
        wrong, compared = self._compared(reply.outputs, wanted)
        wrong += [
            f"it changed its input {n}" for n in reply.changed_inputs if n not in self.variant.overwritten
        ]
        if wrong:
            return Verdict("wrong value", tuple(wrong), compared)
        if reply.failure:
            return self._failed(reply.failure, "in the backward, ")
        if reply.gradients is None:
            return Verdict("right", (), compared)
        wanted = self.reference.backward(self.upstream, {})
        found = {
            gradient_name(name): np.zeros(self.inputs[name].shape) if gradient is None else gradient
            for name, gradient in reply.gradients.items()
        }
        wrong, more = self._compared(found, wanted)
        if not wrong:
            return Verdict("right", (), compared + more)
        wrong += [f"autograd finds no path to {name}" for name, g in reply.gradients.items() if g is None]
        return Verdict("wrong gradient", tuple(wrong), compared + more)

    def _request(self, function: ForeignFunction) -> Request:
        variant, takes = self.variant, function.greeting.takes
        modes = {mode: value for mode, value in variant.choices if takes is None or mode in takes}
        given = [name for name in variant.upstream if gradient_name(name) in self.upstream]
        return Request(
            {name: self.placed[name] for name in self.inputs},
            {**self.params, **modes},
            tuple(tensor.name for tensor in variant.outputs),
            variant.wrt,
            {name: self.placed[gradient_name(name)] for name in given},
        )

    def _failed(self, failure: Failure | None, when: str) -> Verdict:
        assert failure
        is_refusal = failure.is_deliberate or (self.is_unusual and failure.is_exception)
        return Verdict("refusal" if is_refusal else "crash", (when + failure.text,))

    @np.errstate(all="ignore")
    def _compared(self, found: dict[str, Array], wanted: dict[str, Bounded]) -> tuple[list[str], int]:
        """A float is rounded to the type that the spec gives it, whichever it came in."""
        wrong, compared = [], 0
        for name, got in found.items():
            want, dtype = wanted[name], numpy_type(self.variant.tensors[name].dtype or self.case.dtype)
            got = got.reshape(want.shape) if got.size == want.value.size == 1 else got
            comparison = compare(in_type(got, dtype) if is_float(dtype) else got, want)
            wrong += [f"{name}{comparison.failure}"] if comparison.failure else []
            compared += comparison.checked
        return wrong, compared
