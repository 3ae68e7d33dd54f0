"""Makes a failing call as small and as plain as it can be while it fails in the same way."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith.check.against.trial import Trial
from opsmith.check.formats import Array, Shape
from opsmith.check.geometry import Geometry
from opsmith.errors import CallError

_MOST_STEPS = 200
# Up to this length, a dimension that cannot be halved loses one element at a time.
_SHORT = 16


def shrunk(trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
    for _ in range(_MOST_STEPS):
        simpler = (other for _, other in simplifications(trial))
        candidates = (other for group in (simpler, _crops(trial)) for other in group)
        smaller = next((c for c in candidates if c.is_unusual <= trial.is_unusual and fails(c)), None)
        if smaller is None:
            break
        trial = smaller
    return trial


def simplifications(trial: Trial) -> Iterator[tuple[str, Trial]]:
    """The call without each of its difficulties, and the words for that."""
    case, given = trial.case, trial.inputs | trial.upstream

    def changed(change: Callable[[str, Array], Array], **options: str) -> Trial:
        inputs, upstream = ({n: change(n, a) for n, a in d.items()} for d in (trial.inputs, trial.upstream))
        return replace(trial, case=replace(case, **options), inputs=inputs, upstream=upstream)  # type: ignore[arg-type]

    if case.layout != "dense" or any(array.size > 1 and 0 in array.strides for array in given.values()):
        yield "on contiguous tensors", changed(lambda _, array: array.copy(), layout="dense")
    if case.dtype != "float32":
        tensors = trial.variant.tensors
        widened = changed(lambda n, a: a if tensors[n].dtype else a.astype(np.float32), dtype="float32")
        yield "in float32", widened
    if any((gradient != 1).any() for gradient in trial.upstream.values()):
        ones = {name: np.ones_like(gradient) for name, gradient in trial.upstream.items()}
        yield "if the upstream gradient is all ones", replace(trial, upstream=ones)


def _crops(trial: Trial) -> Iterator[Trial]:
    """The front or the back of one dimension, in all the tensors that have it."""
    variant = trial.variant
    shapes = {name: array.shape for name, array in trial.inputs.items()}
    whole = Geometry.of(variant, shapes, trial.params)
    runs = {axis.name: whole.dims[axis.name] for axis in variant.axes if axis.run}
    for axis, dims in runs.items():
        for dim, size in enumerate(dims):
            lengths = (1, size // 2, size - size // 2, *([size - 1, size - 2] if size <= _SHORT else []))
            for length in dict.fromkeys(length for length in lengths if 0 < length < size):
                with suppress(CallError):
                    shorter = runs | {axis: (*dims[:dim], length, *dims[dim + 1 :])}
                    yield from _cropped(trial, whole, Geometry.of_runs(variant, shorter, trial.params))


def _cropped(trial: Trial, whole: Geometry, part: Geometry) -> Iterator[Trial]:
    tensors = trial.variant.tensors
    if any(np.greater(part.shape(tensor), whole.shape(tensor)).any() for tensor in tensors.values()):
        return
    for from_the_end in (False, True):
        inputs, upstream = (
            {name: _crop(array, part.shape(tensors[name]), from_the_end) for name, array in arrays.items()}
            for arrays in (trial.inputs, trial.upstream)
        )
        # One axis may take its dimensions from those that a tensor has for another.
        if Geometry.of(trial.variant, {name: a.shape for name, a in inputs.items()}, trial.params) == part:
            yield replace(trial, inputs=inputs, upstream=upstream)


def _crop(array: Array, shape: Shape, from_the_end: bool) -> Array:
    """A `broadcast` input has fewer dimensions, or shorter ones."""
    lengths = map(min, array.shape, shape[len(shape) - array.ndim :])
    starts = (
        (size - length if from_the_end else 0, length)
        for size, length in zip(array.shape, lengths, strict=True)
    )
    window: Any = (*(slice(start, start + length) for start, length in starts), ...)
    return np.asarray(array[window])
