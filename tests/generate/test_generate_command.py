"""`opsmith generate`, run as a user runs it."""

import shutil

from opsmith.paths import SPECS
from support.processes import CHECKOUT, OPSMITH, run

WRONG_FORMULA = """
op: square
axes: {element: "x.shape[:]"}
inputs: {x: [element]}
outputs: {y: [element]}
forward: y = x**2
backward: {documented: [{source: a slip, formula: dx = dy * x}]}
"""


def test_the_committed_output_is_what_any_hash_seed_and_path_give(tmp_path):
    specs = shutil.copytree(SPECS, tmp_path / "other spécs")
    arguments = [*sorted(specs.glob("*.yaml"), reverse=True), "--out", CHECKOUT / "generated", "--check"]
    assert (
        "is up to date" in run(*OPSMITH, "generate", *arguments, cwd=tmp_path, PYTHONHASHSEED="12345").stdout
    )


def test_generate_check_and_a_failed_run(tmp_path):
    spec, header = tmp_path / "square.yaml", tmp_path / "generated/include/miopen/miopen.h"
    spec.write_text(WRONG_FORMULA)
    run(*OPSMITH, "generate", spec, cwd=tmp_path)
    edited = header.read_text().replace("opsmithSquareForward", "opsmithEdited")
    header.write_text(edited)

    report = run(*OPSMITH, "generate", spec, "--check", cwd=tmp_path, status=1).stdout
    assert "-MIOPEN_EXPORT miopenStatus_t opsmithEdited(" in report and "miopen.h: changed" in report

    spec.write_text(WRONG_FORMULA.replace("x**2", "z**2"))
    assert "square.yaml:6:" in run(*OPSMITH, "generate", spec, cwd=tmp_path, status=2).stderr
    assert header.read_text() == edited
