"""Tells a failure that the formula's spelling causes from one of the kernel."""

from collections.abc import Iterator, Mapping

import numpy as np

from opsmith.check.calls import ExpectedCall
from opsmith.check.compare import compare
from opsmith.check.formats import Array
from opsmith.spec.model import Variant

_MOST_SHOWN = 8


def blame_spelling(variant: Variant, call: ExpectedCall, got: Mapping[str, Array]) -> list[str]:
    """Lines for a wrong result that is all the same what the formula gives, step by step, in floats."""
    for name, result in call.results.items():
        if not (result and name in got and not result.blend):
            continue
        at = compare(got[name], result.want).at
        if at is not None and not compare(got[name], call.as_written()[name]).failure:
            given = ", ".join(_inputs_at(variant, call, got[name].shape, at))
            cure = (
                "a stabler form is needed"
                if variant.rewrite
                else "remove `rewrite: false` to get a stable form"
            )
            return [
                *([f"{name}{list(at)} comes from {given}"] if given else []),
                "The op is well conditioned there, but the formula's spelling overflows or loses its digits.",
                f"`opsmith verify` looks for the line at fault; {cure}.",
            ]
    return []


def _inputs_at(
    variant: Variant, call: ExpectedCall, shape: tuple[int, ...], at: tuple[int, ...]
) -> Iterator[str]:
    """The element, or the short row, of each input whose shape begins with the result's."""
    for tensor in variant.inputs:
        array = call.tensors.get(tensor.name)
        if array is not None and array.shape[: len(shape)] == shape and array[at].size <= _MOST_SHOWN:
            numbers = ", ".join(f"{number:.9g}" for number in np.ravel(array[at]).astype(float))
            yield f"{tensor.name} = " + (f"[{numbers}]" if array.ndim > len(shape) else numbers)
