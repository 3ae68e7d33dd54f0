"""Rows whose totals are reduced again stay on chip together, in specs that no suite has."""

from functools import cache
from pathlib import Path

import pytest

from opsmith import loader
from opsmith.bench.cases import Case
from opsmith.bench.launches import DEVICES
from opsmith.bench.workload import workload_of
from opsmith.check import Checker, cases
from opsmith.check.shapes import Sizing
from opsmith.compile import plan_variant
from opsmith.spec import load_spec
from support.catalogue_ops import TARGET
from support.pattern_ops import launches

pytestmark = pytest.mark.filterwarnings("ignore:.*loses its digits")

SPECS = {path.stem: load_spec(path) for path in sorted(Path(__file__).with_name("family_specs").iterdir())}
IN_A_CLUSTER = [pytest.mark.gpu, pytest.mark.skipif(TARGET != "nvidia", reason="it takes a cluster")]
LAYOUTS = {"dense": "row-major", "channels_last": "channels-last"}


@cache
def ops():
    return loader.load_specs(SPECS.values())


def workload(name, shape, layout="dense", dtype="bfloat16"):
    return workload_of(SPECS[name], Case(name, {"x": shape}, dtype, layout=LAYOUTS[layout]))


def reads_of_x(call, device=None):
    taken = launches(ops()[call.spec.name], call, device)
    return [sum(offer.reads["x"] for offer in offers) for offers in taken.values()]


def test_stages_along_the_rows_and_across_them_take_turns():
    spec = SPECS["instance_layer_norm"]
    kernel = plan_variant(spec, spec.variants[0]).passes["forward"].fused
    assert (kernel.rows, kernel.family) == ({"batch", "channel"}, {"channel"})
    assert [(stage.across_rows, [term.name for term in stage.terms]) for stage in kernel.stages] == [
        (False, ["own_mean_sum", "mean_sum_of_row"]),
        (False, ["own_rstd_sum"]),
        (True, ["mean_sum"]),
        (False, ["rstd_sum_of_row"]),
        (True, ["rstd_sum"]),
    ]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(
    ("name", "shape", "layout"),
    [
        ("instance_layer_norm", (5, 37, 7, 7), "dense"),
        ("instance_layer_norm", (3, 12, 16, 16), "dense"),
        ("instance_layer_norm", (7, 24, 9, 11), "channels_last"),
        ("instance_layer_norm", (301, 4, 8, 8), "channels_last"),
        ("instance_layer_norm", (9, 1, 30, 30), "dense"),
        ("head_gate", (1001, 8, 64), "dense"),
        ("head_gate", (3, 211, 3, 40), "dense"),
        ("relative_peak", (4, 64, 6, 7), "channels_last"),
        pytest.param("instance_layer_norm", (3, 301, 13, 13), "dense", marks=IN_A_CLUSTER),
        pytest.param("instance_layer_norm", (75, 200, 12, 12), "channels_last", marks=IN_A_CLUSTER),
        pytest.param("relative_peak", (4, 512, 9, 11), "channels_last", marks=IN_A_CLUSTER),
    ],
)
def test_a_family_that_fits_is_read_once_and_is_right(name, shape, layout, dtype):
    call = workload(name, shape, layout, dtype)
    assert reads_of_x(call) == [1, 1]
    case = cases.Case((), dtype, layout, seed=sum(shape))
    outcome = Checker(ops()[name], call.spec).check_case(call.variant, case, Sizing(call.input_shapes, {}))
    assert outcome.failures == []
    assert outcome.elements > 1000


@pytest.mark.parametrize("name", SPECS)
def test_the_fixed_cases(name):
    assert Checker(ops()[name], SPECS[name]).check_variant(SPECS[name].variants[0]).failures == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cluster_holds_a_family_and_separate_kernels_take_a_larger_one(layout):
    assert reads_of_x(workload("instance_layer_norm", (256, 384, 14, 14), layout), DEVICES["h100"]) == [1, 1]
    assert min(reads_of_x(workload("instance_layer_norm", (16, 384, 56, 56), layout), DEVICES["h100"])) > 1
