"""`opsmith new`."""

import json

import pytest

from opsmith.spec import load_spec
from support.processes import OPSMITH, run


def test_the_new_spec_is_proved_as_it_stands(tmp_path):
    run(*OPSMITH, "new", "my_op", cwd=tmp_path)
    findings = json.loads(run(*OPSMITH, "verify", "my_op.yaml", "--json", cwd=tmp_path).stdout)
    proved = {(item["op"], item["gradient"]) for item in findings if item["verdict"] == "proved"}
    assert proved == {("my_op", "dx"), ("my_op", "dweight")}


def test_a_path_is_written_once_and_never_overwritten(tmp_path):
    path = tmp_path / "my ops" / "no.yaml"
    run(*OPSMITH, "new", path)
    assert load_spec(path).name == "no"
    path.write_text("my work")
    assert "already exists" in run(*OPSMITH, "new", path, status=2).stderr
    assert path.read_text() == "my work"


@pytest.mark.parametrize("name", ["../up", "my-op"])
def test_a_bad_name_writes_nothing(name, tmp_path):
    (tmp_path / "work").mkdir()
    assert "not a valid name" in run(*OPSMITH, "new", name, status=2, cwd=tmp_path / "work").stderr
    assert not list(tmp_path.rglob("*.yaml"))
