"""Plans and launch choices that the catalogue's defaults do not reach, run against the NumPy reference."""

from pathlib import Path

import pytest

from opsmith import loader, ops
from opsmith.check import Checker, check_shapes
from opsmith.paths import SPECS
from opsmith.run import LaunchChoice
from opsmith.spec import load_spec

OWN = sorted((Path(__file__).parent / "specs").glob("*.yaml"))


@pytest.fixture(scope="module")
def own_ops():
    return loader.load_specs(OWN)


@pytest.mark.parametrize("path", OWN, ids=lambda path: path.stem)
def test_awkward_plans_give_the_reference_values(own_ops, path):
    spec = load_spec(path)
    outcome = Checker(own_ops[spec.name], spec).check_variant(spec.variants[0], 0)
    assert outcome.failures == []
    assert outcome.elements > 10_000


@pytest.mark.parametrize(
    "choice",
    [
        LaunchChoice(block_threads=512, prefetch_rows=4),
        LaunchChoice(block_threads=1, row_lanes=1, prefetch_rows=1),
        LaunchChoice(block_threads=96, grid_waves=16, row_lanes=512),
        LaunchChoice(grid_waves=1, row_lanes=3, prefetch_rows=3),
    ],
)
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("layer_norm", {"x": (300, 37), "weight": (37,), "bias": (37,)}),
        ("layer_norm", {"x": (60, 211), "weight": (211,), "bias": (211,)}),
        ("layer_norm", {"x": (60, 259), "weight": (259,), "bias": (259,)}),
        ("layer_norm", {"x": (11, 3001), "weight": (3001,), "bias": (3001,)}),
        ("layer_norm", {"x": (1, 40000), "weight": (40000,), "bias": (40000,)}),
        ("log_softmax", {"x": (2, 21, 512)}),
        ("log_softmax", {"x": (2, 259, 24)}),
        ("prelu", {"x": (70, 16, 7, 7), "weight": (16,)}),
    ],
)
def test_any_launch_choice_gives_the_reference_values(name, shapes, choice):
    spec = load_spec(SPECS / f"{name}.yaml")
    outcome = check_shapes(getattr(ops, name), spec, spec.variants[0], shapes, {}, "bfloat16", choice)
    assert outcome.failures == []
    assert outcome.elements > 10_000


def failures_of(own_ops, name, dtype, **shapes):
    spec = load_spec(Path(__file__).parent / "specs" / f"{name}.yaml")
    outcome = check_shapes(own_ops[name], spec, spec.variants[0], shapes, {}, dtype)
    assert outcome.elements > 0
    return outcome.failures


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(
    ("x", "gain", "shift"),
    [
        ((4104,), (1,), (4104,)),
        ((4101,), (1,), (4101,)),
        ((37, 3, 48), (3, 1), (48,)),
        ((5, 7, 9, 24), (7, 1, 24), (5, 1, 9, 1)),
        ((3, 5, 2, 7, 16), (5, 1, 7, 1), (3, 1, 2, 1, 16)),
    ],
    ids=["one dimension", "edges", "three", "four", "five"],
)
def test_each_element_finds_its_place_in_the_tables(own_ops, x, gain, shift, dtype):
    assert failures_of(own_ops, "two_tables", dtype, x=x, gain=gain, shift=shift, overall=()) == []


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("channels", [1, 3, 8, 21, 64])
def test_a_middle_axis_takes_weights_indices_and_values_for_each_row(own_ops, channels, dtype):
    shapes = {"x": (3, channels, 88), "weight": (channels,), "scale": (3, 88)}
    assert failures_of(own_ops, "channel_norm", dtype, **shapes) == []


@pytest.mark.parametrize("rows", [1, 3, 4])
def test_few_rows_whose_sums_wait_for_a_reduction(own_ops, rows):
    assert failures_of(own_ops, "unsaved_norm", "bfloat16", x=(rows, 1032), weight=(1032,)) == []
