"""Whatever happens to the cache, a caller gets the right file or an error that names the cure."""

import os
import re

import pytest

from opsmith import OpsmithError
from opsmith.build.cache import cached_file

CONTENT = bytes(range(256)) * 40


def replaced_by(make):
    return lambda file: (file.unlink(missing_ok=True), make(file))


DAMAGE = {
    "cut": lambda file: file.write_bytes(CONTENT[:5000]),
    "emptied": lambda file: file.write_bytes(b""),
    "one bit flipped": lambda file: file.write_bytes(b"\1" + CONTENT[1:]),
    "extended": lambda file: file.write_bytes(CONTENT + b"\0"),
    "deleted": lambda file: file.unlink(missing_ok=True),
    "a folder": replaced_by(lambda file: (file / "inner").mkdir(parents=True)),
    "a dangling link": replaced_by(lambda file: file.symlink_to("/nowhere/at/all")),
    "a pipe": replaced_by(os.mkfifo),
}


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "cache"))

    def make():
        fetch.made += 1
        return CONTENT

    def fetch():
        return cached_file("key", make)

    fetch.made = 0
    return fetch


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffixes", [[""], [".sha256"], ["", ".sha256", ".lock", ".partial"]], ids=str)
def test_a_damaged_entry_is_made_again_once(fetch, damage, suffixes):
    entry = fetch()
    for suffix in suffixes:
        DAMAGE[damage](entry.with_name(entry.name + suffix))
    assert [fetch().read_bytes(), fetch().read_bytes(), fetch.made] == [CONTENT, CONTENT, 2]


@pytest.mark.parametrize("file", ["cache", "cache/opsmith-entries"])
def test_a_cache_that_cannot_be_written_names_the_cure(fetch, tmp_path, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("mine")
    with pytest.raises(OpsmithError, match=f"{re.escape(str(tmp_path))}.*set OPSMITH_CACHE_DIR"):
        fetch()
    assert (tmp_path / file).read_text() == "mine"


def test_a_full_disk_names_the_cure_and_leaves_no_entry(fetch, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.write_bytes", lambda *_: open("/dev/full", "wb", buffering=0).write(b"x"))  # noqa: SIM115
        with pytest.raises(OpsmithError, match=r"No space left.*OPSMITH_CACHE_DIR"):
            fetch()
    assert fetch().read_bytes() == CONTENT
