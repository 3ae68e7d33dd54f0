"""Writing a tree loses nothing, and checking one misses nothing."""

import os
import signal

import pytest

from opsmith.errors import OpsmithError
from opsmith.render import check_tree, write_tree
from opsmith.render.tree import MANIFEST

OLD = {"hip/ops/a.hip": "a\n", "hip/ops/b.hip": "b\n", "hip/gone/c.h": "c\n", "CMakeLists.txt": "old\n"}
NEW = {"hip/ops/a.hip": "a\n", "hip/ops/b.hip": "B\n", "include/new/d.h": "d\n", "CMakeLists.txt": "new\n"}


def snapshot(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and (path.read_text(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


@pytest.fixture
def out(tmp_path):
    write_tree(OLD, tmp_path / "out")
    return tmp_path / "out"


def test_only_what_changed_is_touched_and_only_its_own_files_are_deleted(out):
    (out / "hip/ops/mine.hip").write_text("mine")
    before = snapshot(out)
    write_tree(NEW, out)
    after = snapshot(out)
    assert {name: found[0] for name, found in after.items() if found and name != MANIFEST} == NEW | {
        "hip/ops/mine.hip": "mine"
    }
    assert after["hip/ops/a.hip"] == before["hip/ops/a.hip"] and "hip/gone" not in after
    write_tree(NEW, out)
    assert snapshot(out) == after


def test_check_reports_each_kind_of_difference_and_writes_nothing(out):
    assert check_tree(OLD, out) == []
    for name in ("hip/ops/stray.hip", "stray.h", "notes.txt", "hip/__pycache__/x.pyc"):
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("x")
    before = snapshot(out)
    found = {difference.path: difference for difference in check_tree(NEW, out)}
    assert {path: difference.kind for path, difference in found.items()} == {
        **dict.fromkeys(["hip/ops/b.hip", "CMakeLists.txt", MANIFEST], "changed"),
        **dict.fromkeys(["hip/ops/stray.hip", "stray.h"], "stray"),
        **{"include/new/d.h": "missing", "hip/gone/c.h": "leftover"},
    }
    assert found["hip/ops/b.hip"].diff.endswith("-b\n+B\n")
    assert snapshot(out) == before


@pytest.mark.parametrize("make", [lambda path: path.write_text("mine"), os.mkdir])
def test_a_strangers_file_is_never_overwritten(out, make):
    (out / "include/new").mkdir(parents=True)
    make(out / "include/new/d.h")
    before = snapshot(out)
    with pytest.raises(OpsmithError, match=r"d\.h is in the way"):
        write_tree(NEW, out)
    assert snapshot(out) == before


def test_nothing_is_written_through_a_link_that_leads_outside(out, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (out / "include").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OpsmithError, match="outside"):
        write_tree(NEW, out)
    assert not snapshot(tmp_path / "elsewhere")


def test_a_manifest_cannot_name_files_outside(out, tmp_path):
    precious = tmp_path / "precious.h"
    precious.write_text("keep")
    (out / "up").symlink_to(tmp_path)
    with (out / MANIFEST).open("a") as manifest:
        manifest.write(f"../precious.h\n{precious}\nup/precious.h\n")
    write_tree(NEW, out)
    assert precious.read_text() == "keep"


@pytest.mark.parametrize("failing", range(5))
def test_a_failure_at_any_step_leaves_the_earlier_output(out, monkeypatch, failing):
    before, replace, calls = snapshot(out), os.replace, iter(range(100))

    def replace_or_fail(source, target):
        if next(calls) == failing:
            raise OSError("No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(OSError, match="No space"):
        write_tree(NEW, out)
    assert snapshot(out) == before


def test_an_interruption_amid_the_renames_leaves_one_whole_tree(out, monkeypatch):
    replace = os.replace

    def interrupt_and_replace(source, target):
        signal.raise_signal(signal.SIGINT)
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupt_and_replace)
    with pytest.raises(KeyboardInterrupt):
        write_tree(NEW, out)
    assert check_tree(NEW, out) == [] and not list(out.glob(".*"))
