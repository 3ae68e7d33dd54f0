"""Where a float warning is shown."""

import json
import shutil
import sys
import uuid
from xml.etree import ElementTree

import pytest

import opsmith
from opsmith.errors import SpecWarning
from support.processes import OPSMITH, run
from support.small_specs import spec_text

WARNING = (
    "gives NaN or infinity in fp32: at x = 0, dy = 1, y should be 1, but comes out as NaN; "
    "it goes wrong in `y = u/x`"
)
LOAD = "import sys, opsmith; opsmith.load(sys.argv[1]); print('sympy' in sys.modules)"


@pytest.fixture
def spec(tmp_path):
    """One that no earlier run has left in the cache. Its line 9 is at fault."""
    path = tmp_path / "sinc.yaml"
    text = spec_text("u = sin(x); y = u/x")
    path.write_text(f"{text}rewrite: false\n# {uuid.uuid4()}\n")
    return path


def test_verify_lists_a_finding_and_passes(spec, tmp_path):
    junit = tmp_path / "junit.xml"
    derivation, forward = json.loads(
        run(*OPSMITH, "verify", spec, "--json", "--strict", "--junit", junit).stdout
    )
    assert (derivation["source"], forward["source"]) == ("the derivation", "the forward")
    assert set(forward) == set(derivation)
    assert forward["warnings"][0] == f"{WARNING}, at {spec}:9:3"
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite[1].get("line")) == ("2", "0", "9")
    summary = run(*OPSMITH, "verify", spec, PYTHONHASHSEED="7").stdout
    assert all(f"warning: {warning}\n" in summary for warning in forward["warnings"])
    assert summary.endswith(
        "no formulas; 1 of 1 derived gradients match numeric differentiation. 2 float warnings.\n"
    )


def test_verify_formula_gives_only_the_formula(spec):
    (finding,) = opsmith.verify_formula(spec, "dx = dy*(cos(x) - y)/x")
    assert finding.source == "formula"


@pytest.mark.parametrize(
    "command", ["generate", "generate-for-cmake", pytest.param("build", marks=pytest.mark.slow)]
)
def test_generating_shows_it(command, spec, tmp_path):
    lines = run(*OPSMITH, command, spec, "--out", tmp_path / "out").stderr.splitlines()
    assert lines.count(f"{spec}:9:3: warning: sample {WARNING}") == 1


def test_load_shows_it_from_the_cache_too_and_names_the_file_that_it_was_given(spec, tmp_path):
    with pytest.warns(SpecWarning) as caught:
        opsmith.load(spec)
    assert str(caught[0].message) == f"{spec}:9:3: warning: sample {WARNING}"
    (tmp_path / "elsewhere").mkdir()
    copy = shutil.copy(spec, tmp_path / "elsewhere")
    done = run(sys.executable, "-c", LOAD, copy)
    assert done.stdout == "False\n"
    assert f"SpecWarning: {copy}:9:3: warning: sample {WARNING}" in done.stderr
