"""Small calls of the pattern specs that each take one path of the tiled schedule on the emulator."""

from typing import NamedTuple

from opsmith.bench.cases import Case
from opsmith.bench.workload import workload_of
from opsmith.check import Checker, cases
from opsmith.check.shapes import Sizing
from support.pattern_ops import pattern_spec


class Call(NamedTuple):
    """`layout` is one of `opsmith test`'s."""

    op: str
    shape: tuple[int, ...]
    layout: str = "dense"
    wide_weights: bool = False
    dtype: str = "bfloat16"
    dim: int | None = None

    @property
    def workload(self):
        """In the call's layout if that is dense or channels-last."""
        layout = "channels-last" if self.layout == "channels_last" else "row-major"
        options = {} if self.dim is None else {"dim": str(self.dim)}
        case = Case(
            self.op,
            {"x": self.shape},
            self.dtype,
            options=options,
            layout=layout,
            wide_weights=self.wide_weights,
        )
        return workload_of(pattern_spec(self.op), case)

    def check(self, op):
        """At both wave sizes, with and without a workspace, and for equal bits in two orders of waves."""
        workload = self.workload
        case = cases.Case((), self.dtype, self.layout, float32_sides=self.wide_weights, seed=sum(self.shape))
        params = {p.name: p.default for p in workload.variant.params} | workload.params
        checker = Checker(op, workload.spec)
        return checker.check_case(workload.variant, case, Sizing(workload.input_shapes, params))


LAST = "channels_last"
PATHS = {
    "runs of 196, with sums that vary from step to step": Call("channel_norm", (3, 64, 14, 14)),
    "runs of 49, with float32 weights": Call("channel_norm", (5, 96, 7, 7), wide_weights=True),
    "odd runs in several dimensions": Call("training_batch_norm", (9, 24, 7, 7)),
    "runs that would meet in the banks": Call("training_batch_norm", (5, 12, 1, 193)),
    "a row in several shares and launches": Call("training_batch_norm", (12, 3, 56, 56)),
    "rows side by side, in several launches": Call("training_batch_norm", (6, 40, 28, 28), LAST),
    "groups that interleave": Call("group_norm_silu", (2, 96, 14, 14), LAST),
    "groups that interleave, too long to hold": Call("group_norm_silu", (1, 64, 40, 40), LAST, True),
    "groups of odd runs": Call("group_norm_silu", (3, 96, 7, 7)),
    "long rows at an odd width": Call("capped_softmax", (1, 120_001)),
    "tiles that overlap, with sums that vary from step to step": Call("channel_norm", (2, 40, 31, 31)),
    "tiles that overlap by half a sector": Call("capped_softmax", (40, 1000), dim=0),
    "tiles that overlap, in several launches": Call("training_batch_norm", (900, 451)),
    "weighted summaries, in several launches": Call("channel_norm", (1, 3000, 4, 8)),
    "a block that sweeps several tiles": Call("channel_norm", (2, 320, 7, 7)),
    "short rows, repeated": Call("capped_softmax", (2, 5, 20_000), dim=1),
    "a first dimension reduced": Call("capped_softmax", (3001, 50), dim=0),
    "a label's logit": Call("smoothed_cross_entropy", (2, 21, 33, 33)),
    "sums for each channel": Call("snake", (3, 24, 1379), wide_weights=True),
    "sums for each item and channel": Call("film", (3, 40, 14, 14), LAST),
    "sums along the columns and of everything": Call("dynamic_tanh", (300, 250)),
    "a loss": Call("focal_loss", (130, 1001)),
    "pairs": Call("rotate_halves", (2, 3, 77, 76)),
    "several kernels": Call("response_norm", (3, 48, 14, 14), LAST),
}
