"""The specs of the pattern suite, built once, and what the launcher makes of a call."""

from functools import cache

from opsmith import loader
from opsmith.bench.launches import offers_of
from opsmith.bench.suites import PATTERN_SPECS, pattern_paths
from opsmith.compile import plan_variant
from opsmith.spec import load_spec


@cache
def pattern_spec(name):
    return load_spec(PATTERN_SPECS / f"{name}.yaml")


@cache
def pattern_ops():
    return loader.load_specs(pattern_paths())


def launches(op, workload, device=None, specialises=True):
    """For each pass, the offers that a schedule took."""
    passes = plan_variant(workload.spec, workload.variant).passes
    return {
        direction: [
            o for o in offers_of(op, workload, direction, passes[direction], device, specialises) if o.grids
        ]
        for direction in workload.directions
    }
