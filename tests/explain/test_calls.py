"""`opsmith explain` of a call: which kernels would run, how often they read, and why."""

import re

import pytest

from opsmith import load
from opsmith.bench.cases import Case
from opsmith.bench.launch_report import explain_calls
from opsmith.bench.workload import workload_of
from opsmith.explain import as_text
from opsmith.spec import parse_spec
from support.catalogue_ops import catalogue_op, catalogue_spec
from support.processes import OPSMITH, run


def told(name, shape, device="h100", **details):
    """The lines of the forward and of the backward."""
    workload = workload_of(catalogue_spec(name), Case(name, {"x": shape}, **details))
    text = as_text(explain_calls(catalogue_op(name), [workload], device))
    return re.split(r"(?:Forward|Backward)\n-+\n", text)[1:]


def test_dense_rows_are_read_once():
    forward, backward = told("layer_norm", (32768, 4096))
    assert "row_registers: for each row, along col; 32,768 blocks" in forward
    assert "reads x once: a row stays on chip" in forward
    assert "not few_rows: there are more rows than compute units" in forward
    assert re.findall(r"^    (\w+):", backward, re.MULTILINE) == ["persistent", "fold"]
    assert "reads x once, dy once" in backward


def test_a_row_that_no_chip_holds_is_read_twice():
    forward, _ = told("log_softmax", (16, 2**25))
    assert re.search(r"tiled: .*; 3 launches", forward)
    assert "reads x twice: a row does not stay on chip" in forward


def test_the_layout_and_the_device_decide():
    forward, _ = told("layer_norm", (32768, 4096), layout="transposed")
    assert "tiled: " in forward
    assert "persistent: a row is not one run of memory" in forward
    assert "in clusters of" in told("log_softmax", (1024, 131072))[0]
    assert "clusters" not in told("log_softmax", (1024, 131072), "mi300x")[0]


def test_a_pass_of_several_kernels_has_its_total():
    _, backward = told("layer_norm", (4096, 4096), dtype="float64")
    assert backward.count("moves one element at a time: no other schedule computes in float64") == 2
    assert "In all, the pass reads x twice, dy twice." in backward


def test_a_refused_fused_kernel_is_explained():
    _, backward = told("layer_norm", (64, 2**22), layout="sliced")
    assert "one kernel cannot do the whole pass in this call" in backward
    assert re.search("not .*persistent.*: a row does not fit in registers", backward)


SPEC = """
op: statistic
summary: A function of each row's sums.
axes: {row: "x.shape[:-1]", col: "x.shape[-1:]"}
inputs: {x: [row, col]}
outputs: {y: [row]}
forward: |
"""


def backward_of_long_rows(text):
    spec = parse_spec(text, "statistic.yaml")
    workload = workload_of(spec, Case(spec.name, {"x": (16, 2**22)}))
    return as_text(explain_calls(load(spec, "emulator"), [workload], "h100")).partition("Backward")[2]


@pytest.mark.parametrize(
    "forward",
    [
        "  a = Sum(x**2, col)\n  b = Sum(sigmoid(x), col)\n  y = b * rsqrt(a + 1)",
        "  a = Mean(x, col)\n  b = Mean((x - a)**2, col)\n  y = sqrt(b + 1)",
    ],
)
def test_saving_the_sums_that_it_names_spares_a_read(forward):
    text = backward_of_long_rows(SPEC + forward)
    assert "reads x twice" in text
    assert re.findall(r"^ +(\w+) = (?:Sum|Mean)", text.partition("`saved`:")[2], re.MULTILINE) == ["a", "b"]
    text = backward_of_long_rows(SPEC + forward + "\nsaved: {a: [row], b: [row]}")
    assert "reads x once" in text
    assert "`saved`" not in text


def test_a_sweep_that_reads_a_gradient_cannot_be_saved():
    _, backward = told("t5_layer_norm", (16, 2**22))
    assert "reads x twice" in backward
    assert "`saved`" not in backward


def test_the_command_tells_of_each_shape_and_not_of_the_derivation(tmp_path):
    command = [*OPSMITH, "explain", "log_softmax", "--shape", "8x21x4096", "--shape", "8x30x64"]
    command += ["--param", "dim=1", "--layout", "channels-last", "--dtype", "float32", "--device", "mi300x"]
    text = run(*command).stdout
    assert "8x21x4096, dim=1, channels-last, float32, on mi300x" in text
    assert text.count("reads x once") == 2
    assert "Adjoint" not in text
    run(*command, "--out", tmp_path / "call.html")
    assert (tmp_path / "call.html").read_text().count("reads x once") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "a100"], "--device is one of h100, mi300x, not 'a100'"),
        (["--layout", "diagonal"], "--layout is one of row-major, "),
        (["--shape", "8x0"], "--shape takes sizes such as"),
        (["--shape", f"{2**64 + 8}x8"], "--shape takes sizes such as"),
        (["--shape", "z=8x8"], "has no input `z`"),
        (["--shape", "8x8", "--param", "dim=5"], "dim = 5 lies outside"),
        (["--shape", "8x8", "--plot-at", "x=1"], "--plot-at is for the derivation"),
    ],
)
def test_a_bad_call_is_refused(options, message):
    assert message in run(*OPSMITH, "explain", "log_softmax", *options, status=2).stderr
