"""Which kernels the pattern suite would run on an H100, and how often they read a tensor. None is run."""

import math
from collections import Counter
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest

from opsmith.bench.cases import Case
from opsmith.bench.launches import DEVICES
from opsmith.bench.layouts import LAYOUTS
from opsmith.bench.patterns import pattern_cases
from opsmith.bench.suites import pattern_paths
from opsmith.bench.workload import workload_of
from support.pattern_ops import launches, pattern_ops, pattern_spec

SEEDS = (0, 1, 73, 89)
# The loops over which each spec's results wait for a reduction.
REDUCED = {
    "affine_instance_norm": "pixel",
    "capped_softmax": "cls",
    "channel_norm": "channel",
    "cosine_loss": "col",
    "dynamic_tanh": "",
    "film": "",
    "focal_loss": "",
    "geglu": "",
    "group_norm_silu": "member pixel",
    "head_norm": "col",
    "head_softmax": "key",
    "modulated_norm": "col",
    "offset_norm": "col",
    "response_norm": "channel pixel",
    "rotate_halves": "",
    "scalar_norm": "col",
    "silu_gated_norm": "col",
    "smoothed_cross_entropy": "",
    "snake": "",
    "training_batch_norm": "batch pixel",
    "weight_norm": "col",
    "weighted_pool": "",
}
# Rows fit on chip if, with as many neighbours as fill 128 bytes of memory, they take at most 40 KB in each of
# the 8 blocks of a cluster.
RUN_BYTES, CHIP_BYTES = 128, 8 * (40 << 10)

each_spec = pytest.mark.parametrize("name", REDUCED)
each_type = pytest.mark.parametrize("dtype", ["bfloat16", "float32"])


def passes(name, dtype, device="h100"):
    for case in (case for seed in SEEDS for case in pattern_cases(seed) if case.op == name):
        workload = workload_of(pattern_spec(name), replace(case, dtype=dtype))
        for direction, offers in launches(pattern_ops()[name], workload, DEVICES[device]).items():
            yield workload, direction, offers


def fits_on_chip(workload, inputs):
    reduced, width = REDUCED[workload.spec.name].split(), 4 if workload.case.dtype == "float32" else 2
    dims = [(loop, size) for loop in workload.variant.loops for size in workload.geometry.dims[loop]]
    x = np.lib.stride_tricks.as_strided(np.empty(1, "u1"), workload.shapes["x"], workload.strides_of("x"))
    in_memory = sorted(zip(x.reshape([size for _, size in dims]).strides, dims, strict=True))
    run = math.prod(size for _, (_, size) in takewhile(lambda dim: dim[1][0] in reduced, in_memory))
    row = math.prod(size for loop, size in dims if loop in reduced)
    return row * width * math.ceil(RUN_BYTES / (run * width)) * inputs <= CHIP_BYTES


@pytest.mark.parametrize("seed", SEEDS)
def test_a_seed_draws_at_least_150_cases_of_every_spec_and_layout(seed):
    cases = list(pattern_cases(seed))
    assert cases == list(pattern_cases(seed)) != list(pattern_cases(seed + 1))
    workloads = [workload_of(pattern_spec(case.op), case) for case in cases]
    assert len({(w.spec.name, w.label, direction) for w in workloads for direction in w.directions}) >= 150
    assert {case.op for case in cases} == {path.stem for path in pattern_paths()} == set(REDUCED)
    assert {case.layout for case in cases} == set(LAYOUTS)
    assert {case.wide_weights for case in cases} == {False, True}


@pytest.mark.parametrize("device", DEVICES)
@each_type
@each_spec
def test_no_full_size_tensor_is_moved_an_element_at_a_time(name, dtype, device):
    for workload, direction, offers in passes(name, dtype, device):
        loops = [(len(o.kernel.rows | o.kernel.columns), o.schedule) for o in offers if o.kernel]
        large = [schedule for count, schedule in loops if count == max(loops)[0]]
        assert "scalar" not in large, f"{direction} of {workload.label}"


def reads_of(offers):
    return sum((offer.reads for offer in offers), Counter())


@each_type
@each_spec
def test_an_input_is_read_once_where_its_rows_fit_on_chip_and_otherwise_twice(name, dtype):
    too_often = []
    for workload, direction, offers in passes(name, dtype):
        reads = reads_of(offers)
        if max(reads.values()) > (1 if fits_on_chip(workload, len(reads)) else 2):
            too_often.append(f"{direction} of {workload.label}: {dict(reads)}")
    assert not too_often, "\n".join(too_often)


@pytest.mark.parametrize(
    ("case", "forward", "backward"),
    [
        (Case("training_batch_norm", {"x": (8, 2048, 7, 7)}), {"x": 1}, {"x": 1, "dy": 1}),
        (Case("training_batch_norm", {"x": (512, 64, 56, 56)}), {"x": 2}, {"x": 2, "dy": 2}),
        (Case("rotate_halves", {"x": (8, 32, 1024, 128)}), {"x": 1}, {"dy": 1}),
        (Case("weighted_pool", {"x": (8, 4096, 4096)}), {"x": 1}, {"x": 1}),
        (Case("weight_norm", {"x": (512, 12288)}, layout="transposed"), {"x": 1}, {"x": 2, "dy": 2}),
        (Case("offset_norm", {"x": (89478, 1500)}, layout="transposed"), {"x": 1}, {"x": 1, "dy": 1}),
        (Case("offset_norm", {"x": (8192, 5461)}, layout="sliced"), {"x": 1}, {"x": 1, "dy": 1}),
        (Case("channel_norm", {"x": (2, 65536, 32, 32)}), {"x": 2}, {"x": 2, "dy": 2}),
    ],
    ids=lambda value: f"{value.op} {value.shapes['x']}" if isinstance(value, Case) else "",
)
def test_reads_are_counted(case, forward, backward):
    taken = launches(pattern_ops()[case.op], workload_of(pattern_spec(case.op), case), DEVICES["h100"])
    assert [reads_of(offers) for offers in taken.values()] == [forward, backward]
