"""Specs of format 1 keep their meaning. Those in format_1/ are frozen: add more, but never edit one."""

from support.spec_meaning import FORMAT_1, meaning_of


def test_frozen_specs_mean_what_they_did():
    found = [line for path in sorted(FORMAT_1.glob("*/*.yaml")) for line in meaning_of(path, FORMAT_1)]
    assert found == (FORMAT_1 / "meaning.txt").read_text().splitlines()
