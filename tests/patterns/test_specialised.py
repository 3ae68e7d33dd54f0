"""Kernels that are compiled for one call's shapes, against the NumPy reference."""

import numpy as np
import pytest

import opsmith
from opsmith import loader
from opsmith.bench.launches import DEVICES, offers_of
from opsmith.bench.suites import SUITES
from opsmith.bench.workload import workload_of
from opsmith.compile import plan_variant
from opsmith.errors import BuildError, OpsmithError
from opsmith.run import builder, specialiser
from support.catalogue_ops import TARGET, catalogue_op, catalogue_spec
from support.pattern_calls import PATHS, Call
from support.pattern_ops import pattern_ops
from support.reader_calls import READERS, check_reader


def specialising(op):
    return op.on(op.builder.specialising_all(TARGET))


def schedules_compiled(op):
    found = op.library.specialiser.found
    assert all(found.values())
    return {wanted.kernel.split("_")[-2] for wanted in found}


def slow_but(names, quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


@pytest.mark.parametrize("path", slow_but(PATHS, ["odd runs in several dimensions"]))
def test_each_path_of_the_tiled_schedule(path):
    op = specialising(pattern_ops()[PATHS[path].op])
    outcome = PATHS[path].check(op)
    assert (outcome.failures, outcome.elements > 1000) == ([], True)
    assert "tiled" in schedules_compiled(op)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        Call("geglu", (24, 520), dtype="float32"),
        Call("film", (3, 40, 4, 6), wide_weights=True, dtype="float16"),
        Call("rotate_halves", (2, 3, 17, 64), "transposed"),
        Call("rotate_halves", (2, 3, 17, 72)),
        Call("snake", (3, 5, 64)),
        Call("geglu", (24, 520), "skewed"),
        Call("dynamic_tanh", (24, 250), "padded"),
        Call("dynamic_tanh", (24, 251), "padded"),
        Call("channel_norm", (3, 24, 5, 5), dtype="float64"),
    ],
    ids=str,
)
def test_other_types_and_layouts(call):
    op = specialising(pattern_ops()[call.op])
    assert call.check(op).failures == []
    assert schedules_compiled(op)


@pytest.mark.parametrize("name", slow_but(READERS, ["a gather", "windows of single loads"]))
def test_reads_scans_and_state(name):
    case, layout, schedule = READERS[name]
    op = specialising(catalogue_op(case.op))
    outcome = check_reader(op, case, layout)
    assert (outcome.failures, outcome.elements > 1000) == ([], True)
    assert schedule in schedules_compiled(op)


@pytest.mark.parametrize("width", [1001, 1028])
def test_dense_results_of_a_slice_whose_rows_start_within_sectors(width):
    op = specialising(pattern_ops()["weighted_pool"])
    rng = np.random.default_rng(width)
    x = rng.integers(-4, 5, (3, 32, 2 * width + 1)).astype("float16")[..., :width]
    weight, dy = (rng.integers(-4, 5, (3, size)).astype("float16") for size in (32, width))
    gradients = op.backward(x=x, weight=weight, dy=dy)
    np.testing.assert_array_equal(gradients.dx, weight[:, :, None] * dy[:, None] / 32)
    np.testing.assert_array_equal(gradients.dweight, np.einsum("btc,bc->bt", x, dy, dtype="float32") / 32)


@pytest.fixture
def scaled(tmp_path):
    (tmp_path / "scaled.yaml").write_text(
        "op: scaled\naxes: {element: x.shape}\ninputs: {x: [element]}\noutputs: {y: [element]}\n"
        "params: {gain: float, shift: int64}\nforward: y = gain * x + shift\n"
    )
    return specialising(opsmith.load(tmp_path / "scaled.yaml"))


def test_one_kernel_serves_other_params_addresses_and_outermost_lengths(scaled):
    for length, gain, shift in [(64, 2, 1), (4096, -3, 7), (72, 0.5, -2)]:
        x = np.arange(length, dtype="float32")
        np.testing.assert_array_equal(scaled.forward(x, gain=gain, shift=shift).y, gain * x + shift)
    assert len(scaled.library.specialiser.found) == 1


def test_past_the_limit_the_general_kernel_runs_and_says_so_once(scaled, monkeypatch, capsys):
    monkeypatch.setattr(specialiser, "MOST_SPECIALISATIONS", 0)
    for length in (67, 69):
        x = np.arange(length, dtype="float32")
        np.testing.assert_array_equal(scaled.forward(x, gain=2, shift=1).y, 2 * x + 1)
    assert capsys.readouterr().err.count("further ones take its general kernel") == 1


def test_a_failed_compilation_costs_only_speed(scaled, monkeypatch, capsys):
    def fail(*_):
        raise BuildError("no room")

    monkeypatch.setattr(builder, "compile_specialised", fail)
    x = np.arange(71, dtype="float32")
    np.testing.assert_array_equal(scaled.forward(x, gain=2, shift=1).y, 2 * x + 1)
    assert "scaled runs its general kernel, which is slower: no room" in capsys.readouterr().err


def test_the_setting_is_checked(monkeypatch):
    monkeypatch.setenv("OPSMITH_SPECIALISE_FROM", "1e6")
    with pytest.raises(OpsmithError, match="a number of elements, or `never`"):
        loader.load_specs([catalogue_spec("elu")])


@pytest.mark.parametrize("case", [c for c in SUITES["resnet"] if c.op == "pooling"], ids=str)
@pytest.mark.parametrize(("specialises", "schedule"), [(True, "direct"), (False, "window")])
def test_a_thread_takes_whole_windows_from_python_and_from_c(case, specialises, schedule):
    workload = workload_of(catalogue_spec(case.op), case)
    for direction, plan in plan_variant(workload.spec, workload.variant).passes.items():
        offers = offers_of(catalogue_op(case.op), workload, direction, plan, DEVICES["h100"], specialises)
        assert [offer.schedule for offer in offers if offer.grids] == [schedule]
