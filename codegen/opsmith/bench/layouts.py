"""The ways in which a benchmark's full-size inputs can lie in memory."""

from dataclasses import dataclass

from opsmith.check.formats import Shape

# A slice is the first of so many in its buffer, as q is of q, k and v.
_SLICES = 3


@dataclass(frozen=True)
class Layout:
    """Row-major, once dimension `moved` has gone to position `to`, and with gaps after `run` dimensions."""

    moved: int = 0
    to: int = 0
    run: int = 0

    def strides(self, shape: Shape, with_gaps: bool = True) -> tuple[int, ...]:
        order = list(range(len(shape)))
        if len(shape) > max(self.moved, self.to, -1 - self.moved, -1 - self.to):
            order.insert(self.to % len(shape), order.pop(self.moved))
        strides, step = {}, 1
        for count, dim in enumerate(reversed(order), 1):
            strides[dim] = step
            step *= shape[dim] * (_SLICES if with_gaps and count == self.run else 1)
        return tuple(strides[dim] for dim in range(len(shape)))


LAYOUTS = {
    "row-major": Layout(),
    "channels-last": Layout(moved=1, to=-1),
    "transposed": Layout(moved=-1, to=-2),
    "transposed-heads": Layout(moved=1, to=2),
    "sliced": Layout(run=1),
    "sliced-heads": Layout(run=2),
}
