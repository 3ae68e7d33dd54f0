"""Passes that a team of threads runs as one kernel, and the calls that it leaves to the separate kernels."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from opsmith import loader
from opsmith.bench.cases import Case
from opsmith.bench.launches import DEVICES
from opsmith.bench.suites import SUITES
from opsmith.bench.workload import workload_of
from opsmith.check import check_shapes
from opsmith.spec import load_spec
from support.catalogue_ops import TARGET, catalogue_op, catalogue_spec
from support.pattern_ops import launches

OWN = Path(__file__).parent / "team_specs"
both_kernels = pytest.mark.parametrize("specialises", [False, pytest.param(True, marks=pytest.mark.slow)])


@cache
def own_op(name, specialises=False):
    if specialises:
        return own_op(name).on(own_op(name).builder.specialising_all(TARGET))
    return loader.load_specs([OWN / f"{name}.yaml"])[name]


def schedules_of_call(op, spec, case, direction, specialises=True):
    offers = launches(op, workload_of(spec, case), DEVICES["h100"], specialises)[direction]
    return [offer.schedule for offer in offers for _ in offer.grids]


@pytest.mark.parametrize("specialises", [False, True])
@pytest.mark.parametrize("case", [case for case in SUITES["llm"] if "forward" in case.directions], ids=str)
def test_each_forward_of_a_language_model_is_one_launch(case, specialises):
    spec = catalogue_spec(case.op)
    assert len(schedules_of_call(catalogue_op(case.op), spec, case, "forward", specialises)) == 1


@pytest.mark.parametrize(
    ("name", "schedules"),
    [("topk_router", ["teams"]), ("causal_conv_silu", ["teams"]), ("qk_norm_rope", ["teams", "fold"])],
)
def test_a_backward_goes_over_its_tensors_once(name, schedules):
    case = next(case for case in SUITES["llm"] if case.op == name)
    assert schedules_of_call(catalogue_op(name), catalogue_spec(name), case, "backward") == schedules


@pytest.mark.parametrize(("experts", "k", "is_one"), [(1024, 32, True), (1025, 8, False), (64, 33, False)])
def test_the_limits_of_a_ranking_in_one_kernel(experts, k, is_one):
    case = Case("topk_router", {"logits": (100, experts)}, options={"k": str(k)})
    schedules = schedules_of_call(catalogue_op(case.op), catalogue_spec(case.op), case, "forward")
    assert (schedules == ["ranks"]) == is_one


@both_kernels
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("experts", "k"), [(256, 8), (3, 5), (1, 1), (1001, 32)])
def test_ranks_of_ties_zeros_infinities_and_nan(experts, k, dtype, specialises):
    values = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-7, -1e-7, 0.3, 0.30001, -2]
    shares = np.array([0.1, 0.1, 0.1, 4, 4, 4, 1, 4, 0.2, 0.2, 8])
    x = np.random.default_rng(k).choice(values, (37, experts), p=shares / shares.sum()).astype(dtype)
    found = own_op("biased_router", specialises).forward(x, np.zeros(experts, dtype), k=k)
    for ranks, keys in ((found.best, x), (found.worst, -x)):
        order = np.lexsort((-np.nan_to_num(keys.astype(float), nan=0), ~np.isnan(keys)))
        np.testing.assert_array_equal(ranks, np.pad(order, ((0, 0), (0, k)), constant_values=-1)[:, :k])


def test_rows_without_places_still_have_their_other_results():
    x = np.arange(12, dtype="float32").reshape(3, 4)
    found = own_op("biased_router").forward(x, np.zeros(4, "float32"), k=0)
    np.testing.assert_array_equal(found.total, (x**2).sum(1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shapes", "params", "dtype", "direction"),
    [
        ("biased_router", {"x": (70, 160)}, {"k": 6}, "bfloat16", "forward"),
        ("biased_router", {"x": (9, 7, 60)}, {"k": 1}, "float32", "backward"),
        ("few_hot", {"x": (50, 24), "values": (50, 20)}, {}, "bfloat16", "forward"),
        ("few_hot", {"x": (40, 1001), "values": (40, 3)}, {}, "float16", "forward"),
        ("centred_filter", {"x": (3, 30, 72), "weight": (30, 3)}, {}, "bfloat16", "backward"),
        ("centred_filter", {"x": (2, 50, 37), "weight": (50, 4)}, {}, "float32", "backward"),
        ("centred_filter", {"x": (9, 20, 2048), "weight": (20, 2)}, {}, "float16", "backward"),
    ],
)
def test_specs_that_are_not_in_the_catalogue(name, shapes, params, dtype, direction):
    op, spec = own_op(name, specialises=True), load_spec(OWN / f"{name}.yaml")
    case = Case(name, shapes, dtype, options={key: str(value) for key, value in params.items()})
    before = set(op.library.specialiser.found)
    outcome = check_shapes(op, spec, spec.variants[0], workload_of(spec, case).input_shapes, params, dtype)
    assert (outcome.failures, outcome.elements > 1000) == ([], True)
    compiled = [
        own.kernel for own, entry in op.library.specialiser.found.items() if entry and own not in before
    ]
    assert any(f"{direction}_fused_teams" in kernel for kernel in compiled)
