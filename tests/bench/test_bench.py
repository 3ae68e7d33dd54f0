"""The benchmark's plumbing, on the emulator. No test here depends on how long anything takes."""

import json
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from opsmith import loader, ops
from opsmith.bench import torch_machine
from opsmith.bench.machine import NumPyMachine
from opsmith.bench.peers import peer_forwards
from opsmith.bench.report import Report
from opsmith.bench.runner import Runner, Timing, WrongResults
from opsmith.bench.suites import SUITES, Case
from opsmith.bench.torch_reference import reference_forward
from opsmith.bench.workload import workload_of
from opsmith.errors import OpsmithError
from opsmith.paths import SPECS
from opsmith.plan.tuning import Choice, load_tuning
from opsmith.run import LaunchChoice
from opsmith.spec import load_spec, parse_spec
from support.catalogue_ops import catalogue_op
from support.processes import OPSMITH, run
from support.random_specs import RandomSpec

FORMAT_1 = Path(__file__).parent / "tuning_format_1.json"


def workload(case):
    return workload_of(load_spec(SPECS / f"{case.op}.yaml"), case)


def test_the_headline_suite_has_44_cases_and_counts_each_full_tensor_once():
    workloads = [workload(case) for case in SUITES["headline"]]
    assert sum(len(each.directions) for each in workloads) == 44
    passes_over_x = {
        each.spec.name: [each.least_bytes(d) / (2 * np.prod(each.shapes["x"])) for d in each.directions]
        for each in workloads
    }
    assert passes_over_x == {
        **{name: [2, 3] for name in ("layer_norm", "t5_layer_norm", "log_softmax", "prelu", "elu")},
        "add_layer_norm": [3],
        "rope": [2, 2],
        "mean_variance": [1],
    }


def test_any_spec_gets_a_table_json_and_a_plot(tmp_path):
    done = run(*OPSMITH, "bench", SPECS / "silu.yaml", "--shape=8x64", "--no-peers", "--out", tmp_path)
    timings = json.loads((tmp_path / "results.json").read_text())["timings"]
    assert [(t["op"], t["direction"], t["shape"]) for t in timings] == [
        ("silu", "forward", "8x64"),
        ("silu", "backward", "8x64"),
    ]
    assert "geometric mean" in done.stdout
    assert "| silu | backward | 8x64 | bfloat16 |" in (tmp_path / "results.md").read_text()
    assert "silu backward" in (tmp_path / "results.svg").read_text()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--shape=8by64", "such as 32768x4096"),
        ("--param=slope=1", "no param or mode `slope`"),
        ("--dtype=int8", "one of"),
    ],
)
def test_bad_options_are_named(option, cause):
    assert cause in run(*OPSMITH, "bench", "silu", option, status=2).stderr


def test_a_wrong_kernel_is_not_timed():
    gelu = workload(Case("silu", {"x": (8, 64)}))
    wrong = replace(
        gelu, variant=replace(gelu.variant, forward=load_spec(SPECS / "gelu.yaml").variants[0].forward)
    )
    with pytest.raises(WrongResults, match="silu at 8x64"):
        Runner(NumPyMachine(ops.silu.library), ops.silu, wrong).timings(1.0, with_peers=False)


def test_tuning_keeps_the_choice_that_is_fastest(monkeypatch):
    fastest = Choice(block_threads=256, row_lanes=8)
    monkeypatch.setattr(
        Runner, "microseconds", lambda self, direction, c: 3 - (c.block_threads == 256) - (c.row_lanes == 8)
    )
    norm = workload(Case("t5_layer_norm", {"x": (3, 5, 64)}, directions=("forward",)))
    (tuned,) = Runner(NumPyMachine(ops.t5_layer_norm.library), ops.t5_layer_norm, norm).tune()
    assert (tuned.op, tuned.rows, tuned.columns, tuned.choice) == ("t5_layer_norm", 15, 64, fastest)


def test_a_format_1_tuning_file_steers_the_launch_of_nearby_shapes(tmp_path):
    tuning = load_tuning(FORMAT_1)
    (tmp_path / "again.json").write_text(tuning.to_json())
    assert json.loads(tuning.to_json()) == json.loads(FORMAT_1.read_text())

    tuned = loader.load_specs([SPECS / "t5_layer_norm.yaml"], tuning=tuning)["t5_layer_norm"]
    x, dy = np.random.default_rng(0).standard_normal((2, 400, 64), np.float32)
    arguments = {"x": x, "dy": dy, "weight": x[0], "rstd": x[:, 0]}
    # The order of the sums, and so their last bits, shows which launch was made.
    chosen = ops.t5_layer_norm.call("backward", arguments, choice=LaunchChoice(64, 1, 2, 16)).dx
    assert np.array_equal(tuned.call("backward", arguments).dx, chosen)
    assert not np.array_equal(ops.t5_layer_norm.call("backward", arguments).dx, chosen)
    rstd, scaled = x[:, :1].astype(float), dy.astype(float) * x[0]
    wanted = rstd * (scaled - x * rstd**2 * (scaled * x).mean(1, keepdims=True))
    np.testing.assert_allclose(chosen, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "has format 2"),
        ('"row_lanes": 16', '"row_lanes": -1', "`row_lanes` is -1"),
        ('"float32"', '"float32, x"', "`dtype` is"),
        ('"rows"', '"row"', "an entry must be an object with the keys"),
        ("{", "", "Extra data"),
    ],
)
def test_a_bad_tuning_file_is_refused(tmp_path, old, new, cause):
    (tmp_path / "bad.json").write_text(FORMAT_1.read_text().replace(old, new, 1))
    with pytest.raises(OpsmithError, match=cause):
        load_tuning(tmp_path / "bad.json")


@pytest.mark.parametrize("seed", range(20))
def test_the_peer_of_a_users_spec_computes_that_spec(seed):
    drawn = RandomSpec(seed)
    spec, arguments = parse_spec(drawn.text), drawn.arguments()
    inputs = {tensor.name: arguments[tensor.name] for tensor in spec.variants[0].inputs}
    options = {name: str(value) for name, value in drawn.params.items()}
    case = Case(spec.name, {name: tuple(t.shape) for name, t in inputs.items()}, options=options)
    reference = drawn.reference(arguments)
    whole = workload_of(spec, case)
    for name, got in reference_forward(whole.variant, whole.geometry, whole.params, "cpu")(inputs).items():
        torch.testing.assert_close(got.double(), reference[name], rtol=1e-6, atol=1e-6)


def test_a_peer_that_cannot_take_a_shape_is_left_out(monkeypatch, capsys):
    def refusing(inputs):
        raise RuntimeError("the row is too long")

    peers = {"fussy": refusing, "willing": lambda inputs: {"y": 2 * inputs["x"]}}
    monkeypatch.setattr(torch_machine, "peer_forwards", lambda _: peers.items())
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a card")
    tensors = {"x": torch.ones(8), "dy": torch.ones(8)}
    timed = torch_machine.TorchMachine().peers(workload(Case("silu", {"x": (8,)})), tensors)
    assert [entry[:2] for entry in timed] == [("willing", "forward"), ("willing", "backward")]
    assert capsys.readouterr().err == "fussy is left out at 8: the row is too long\n"


@pytest.mark.parametrize(("floor", "cells"), [(2, ["4.0", "0.50", "0.25", "2.00"]), (0.1, ["4.00", "8.00"])])
def test_calls_too_small_for_a_score_are_compared_by_time(floor, cells):
    timing = Timing("silu", "forward", "8", "float32", floor, 4.0, {"eager": 8.0})
    headers, (row,) = Report("a card", "a clock", 1.0, [timing]).table()
    assert (row[4:], len(headers)) == (cells, len(row))


def test_a_profiler_that_records_nothing_ends_in_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a card")
    monkeypatch.setattr(torch_machine, "_profiled_kernels", lambda work: [])
    with pytest.raises(OpsmithError, match="recorded no kernel"):
        torch_machine.TorchMachine().microseconds(lambda: None)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs glibc")
@pytest.mark.parametrize(("skip", "status"), [("pass", -signal.SIGABRT), ("skip_native_destructors()", 3)])
def test_a_native_destructor_that_aborts_does_not_change_the_exit_status(skip, status, tmp_path):
    script = f"""
import atexit, ctypes, sys
from opsmith.bench.teardown import skip_native_destructors
libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.abort, None, None)
atexit.register(print, "cleaned up")
{skip}
sys.exit(3)
"""
    assert run(sys.executable, "-c", script, status=status, cwd=tmp_path).stdout == "cleaned up\n"


@pytest.mark.parametrize("case", [*SUITES["llm"], *SUITES["resnet"]], ids=lambda case: case.op)
def test_a_peer_computes_what_its_op_does(case):
    small = workload(replace(case, dtype="float32")).shrunk(60_000)
    arrays = NumPyMachine(catalogue_op(case.op).library).tensors(small, [*small.input_shapes])
    ours, theirs = ({name: torch.tensor(array).abs() for name, array in arrays.items()} for _ in range(2))
    op, (_, eager) = catalogue_op(case.op), next(peer_forwards(small, "cpu"))
    found = op.named(op.forward(**ours, **small.options))
    for name, wanted in eager(theirs).items():
        assert (found[name].double() - wanted.double()).norm() <= 1e-3 * wanted.double().norm(), name


def test_a_lookup_counts_the_rows_that_it_reads_and_not_the_table():
    (embedding,) = (workload(case) for case in SUITES["llm"] if case.op == "embedding")
    assert embedding.least_bytes("forward") == 2 * 16384 * 4096 * 2
