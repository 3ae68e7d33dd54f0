"""`opsmith test` and the main job, as a user runs them."""

from pathlib import Path

import pytest

from opsmith.check import main_job, suite
from opsmith.cli import main
from opsmith.paths import SPECS
from support.catalogue_ops import catalogue_op
from support.processes import OPSMITH, run

UNSEEN = sorted((Path(__file__).parent / "specs").glob("*.yaml"))


def status_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["test", *map(str, arguments)])
    return stop.value.code


def test_specs_outside_the_catalogue_pass():
    assert f"{len(UNSEEN)} of {len(UNSEEN)} ops passed" in run(*OPSMITH, "test", *UNSEEN).stdout


def test_wrong_kernels_give_status_1_and_say_where(tmp_path, monkeypatch, capsys):
    changed = tmp_path / "silu.yaml"
    changed.write_text(
        "op: silu\nsummary: s\naxes: {i: 'x.shape[:]'}\ninputs: {x: [i]}\noutputs: {y: [i]}\n"
        "forward: y = x * sigmoid(1.001 * x)\n"
    )
    monkeypatch.setattr(suite, "load_specs", lambda *_, **__: {"silu": catalogue_op("silu")})
    assert status_of(changed) == 1
    printed = capsys.readouterr().out
    assert "FAILED silu forward (float16, dense" in printed
    assert "0 of 1 ops passed" in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--wave-size", "48"], "32 or 64, not 48"),
        (["--sanitize", "--target", "nvidia"], "apply to the emulator"),
        (["no_such_op"], "neither a file nor an op"),
    ],
)
def test_bad_options_give_status_2(arguments, cause, capsys):
    assert status_of(*arguments) == 2
    assert cause in capsys.readouterr().err


def test_the_main_job_verifies_runs_and_sums_up(target, capsys):
    assert main_job.run([SPECS / "silu.yaml"], target)
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("silu"))
    assert "1 proved" in row
    assert row.endswith("ok")
