"""The pattern specs against the NumPy reference."""

import numpy as np
import pytest

import opsmith
from opsmith.bench.patterns import pattern_cases
from opsmith.bench.suites import pattern_paths
from opsmith.bench.workload import workload_of
from opsmith.check import Checker
from support.catalogue_ops import ON_CARD
from support.pattern_calls import PATHS, Call
from support.pattern_ops import launches, pattern_ops, pattern_spec

NAMES = [path.stem for path in pattern_paths()]


def assert_right(call):
    outcome = call.check(pattern_ops()[call.op])
    assert outcome.failures == []
    assert outcome.elements > 1000


@pytest.mark.parametrize("path", PATHS)
def test_each_path_of_the_tiled_schedule(path):
    assert_right(PATHS[path])


@pytest.mark.skipif(ON_CARD, reason="the sizes are chosen for the emulator's four compute units")
def test_the_calls_reach_the_ways_in_which_tiles_are_launched():
    ways = set()
    for call in PATHS.values():
        for offers in launches(pattern_ops()[call.op], call.workload).values():
            first = offers[0] if offers[0].reads else offers[1]
            assert first.schedule == "tiled", call
            if len(first.kernel.sweeps()) > 1:
                how = "held" if first.holds_rows else "swept" if len(first.grids) == 1 else "shared"
                ways.add((how, offers[-1].schedule == "fold"))
    assert ways >= {("held", False), ("held", True), ("swept", True), ("shared", False), ("shared", True)}


def test_squares_of_a_long_row_about_a_centre_that_is_not_its_mean(tmp_path):
    (tmp_path / "far.yaml").write_text(
        "op: far\naxes: {row: 'x.shape[:-1]', col: 'x.shape[-1:]'}\ninputs: {x: [row, col]}\n"
        "outputs: {y: [row]}\nforward: y = Sum((x + Mean(x, col))**2, col)\n"
    )
    x = np.random.default_rng(0).normal([[0], [3], [1e4]], 1, (3, 300_001)).astype("float32")
    wide = x.astype("float64")
    want = ((wide + wide.mean(-1, keepdims=True)) ** 2).sum(-1)
    np.testing.assert_allclose(opsmith.load(tmp_path / "far.yaml").forward(x).y, want, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("layout", ["skewed", "ragged"])
@pytest.mark.parametrize(
    ("name", "shape"), [("modulated_norm", (3, 67, 1001)), ("silu_gated_norm", (150, 2048))]
)
def test_rows_with_weights_whose_tensors_are_aligned_differently(name, shape, layout, dtype):
    assert_right(Call(name, shape, layout, dtype=dtype))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        ("dense", "float32"),
        ("channels_last", "float16"),
        ("transposed", "bfloat16"),
        ("padded", "bfloat16"),
        ("ragged", "float32"),
        ("skewed", "bfloat16"),
        ("mixed", "bfloat16"),
        ("dense", "float64"),
    ],
)
@pytest.mark.parametrize("path", PATHS)
def test_the_same_sizes_in_other_layouts_and_types(path, layout, dtype):
    assert_right(PATHS[path]._replace(layout=layout, dtype=dtype))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize("name", NAMES)
def test_the_suite_s_cases_at_a_smaller_size(name, seed):
    layouts = {"row-major": "dense", "channels-last": "channels_last", "sliced": "padded"}
    for case in [case for case in pattern_cases(seed) if case.op == name][: None if seed else 2]:
        small = workload_of(pattern_spec(name), case).shrunk(2**16 if seed else 2**14)
        layout, dim = layouts.get(case.layout, "transposed"), case.options.get("dim")
        assert_right(Call(name, small.shapes["x"], layout, case.wide_weights, dim=dim))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_fixed_cases(name):
    spec = pattern_spec(name)
    assert Checker(pattern_ops()[name], spec).check_variant(spec.variants[0]).failures == []
