"""Calls whose rows take a team of cooperative blocks, on an emulator with so many `units`."""

import os
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

from opsmith import loader
from opsmith.bench.cases import Case
from opsmith.bench.launches import DEVICES
from opsmith.bench.workload import workload_of
from opsmith.check import Checker, cases
from opsmith.check.shapes import Sizing
from opsmith.run import abi
from opsmith.spec import parse_spec
from support.catalogue_ops import catalogue_spec
from support.pattern_ops import launches, pattern_spec

# It has three stages, a label for each row, and an index along the row.
SKEW = """
op: skew
axes: {row: 'x.shape[:-1]', col: 'x.shape[-1:]'}
inputs: {x: [row, col], weight: [col], label: {axes: [row], dtype: int32}}
outputs: {y: [row, col]}
forward: |
  centred = x - Mean(x, col)
  scaled = centred * rsqrt(Mean(centred**2, col) + 1e-5)
  y = Piecewise((scaled, col <= label), (scaled * weight - Mean(tanh(scaled), col), True))
"""


@cache
def spec_of(name):
    if name == "skew":
        return parse_spec(SKEW)
    return catalogue_spec(name) if name == "layer_norm" else pattern_spec(name)


@cache
def op_of(name, sanitize=False):
    return loader.load_specs([spec_of(name)], sanitize=sanitize)[name]


class TeamCall(NamedTuple):
    op: str
    shape: tuple[int, ...]
    units: int
    dtype: str = "bfloat16"
    layout: str = "dense"
    wide_weights: bool = False

    @property
    def workload(self):
        return workload_of(spec_of(self.op), Case(self.op, {"x": self.shape}, self.dtype))

    def grids(self, wave_size):
        """Of the cooperative launches, by pass."""
        device = abi.Device(0, self.units, 2048, wave_size, DEVICES["mi300x"].shared_bytes, 1, False, True)
        offers = launches(op_of(self.op), self.workload, device)
        return {way: own[0].grids[0] for way, own in offers.items() if own[0].schedule == "cooperative"}

    def check(self, sanitize=False):
        workload = self.workload
        case = cases.Case((), self.dtype, self.layout, float32_sides=self.wide_weights, seed=sum(self.shape))
        params = {p.name: p.default for p in workload.variant.params} | workload.params
        with patch.dict(os.environ, OPSMITH_COMPUTE_UNITS=str(self.units)):
            checker = Checker(op_of(self.op, sanitize), workload.spec)
            return checker.check_case(workload.variant, case, Sizing(workload.input_shapes, params))


TEAM_CALLS = {
    "one team, in a stint for each alignment": TeamCall("layer_norm", (201, 24_579), 8),
    "several teams": TeamCall("layer_norm", (197, 20_485), 32, "float32"),
    "a team of more blocks than a wave has lanes": TeamCall(
        "layer_norm", (25, 110_000), 41, "float16", "offset"
    ),
    "float32 weights for five items": TeamCall("modulated_norm", (5, 29, 24_584), 24, wide_weights=True),
    "three stages and a label": TeamCall("skew", (55, 41_004), 32),
}
