"""Modes and includes."""

import pytest

from opsmith.errors import SpecError
from opsmith.spec import load_spec, parse_spec
from support.spec_text import HEAD, refusal, spec_with

MODES = """\
backward: {reads: [x, w]}
modes:
  first:
    default: square
    values:
      plain: {forward: t = s}
      square:
        saved: {t: [row, col]}
        forward: t = s**2
        backward: {reads: [t]}
  second:
    values:
      scaled: {forward: u = t * w}
      same: {forward: u = t}
"""


def test_each_combination_is_a_variant_with_the_last_mode_fastest():
    spec = parse_spec(spec_with("s = x + 1\ny = u", MODES))
    assert [(mode.name, mode.default) for mode in spec.modes] == [("first", "square"), ("second", None)]
    assert [(*dict(variant.choices).values(), variant.reads) for variant in spec.variants] == [
        ("plain", "scaled", ("x", "w")),
        ("plain", "same", ("x", "w")),
        ("square", "scaled", ("t",)),
        ("square", "same", ("t",)),
    ]
    assert [line.text for line in spec.variants[2].forward] == ["s = x + 1", "t = s**2", "u = t * w", "y = u"]


def test_an_error_names_the_variant():
    error = refusal(spec_with("s = x\ny = u", MODES.replace("u = t}", "v = t}")))
    assert error.cause == "undefined name `u` (with first=plain, second=same)"


def test_a_cycle_between_blocks():
    assert "read before it is assigned" in refusal(spec_with("s = u\ny = u", MODES)).cause


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(text)
    return folder / "main.yaml"


def test_a_file_that_is_included_twice_counts_once(tmp_path):
    (tmp_path / "shared").mkdir()
    write(
        tmp_path / "shared",
        base="forward: t = x * c\nparams: {c: float, a: int32}",
        more="include: base.yaml",
    )
    spec = load_spec(
        write(tmp_path, main=spec_with("y = t", "include: [shared/base.yaml, shared/more.yaml]"))
    )
    assert [line.name for line in spec.variants[0].forward] == ["t", "y"]
    assert [(param.name, param.type) for param in spec.params[:2]] == [("c", "float"), ("a", "float")]
    assert [file.name for file in spec.files] == ["main.yaml", "base.yaml", "more.yaml"]


def test_an_error_points_into_the_included_file(tmp_path):
    with pytest.raises(SpecError, match=r"lines\.yaml:1:14: error: undefined name"):
        load_spec(write(tmp_path, main=HEAD + "include: lines.yaml", lines="forward: y = oops"))


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("../outside.yaml", "own folder"),
        ("{outside}", "own folder"),
        ("link.yaml", "own folder"),
        ("loop.yaml", "includes itself"),
        ("absent.yaml", "cannot read"),
        (".", "not a file"),
    ],
)
def test_includes_that_are_refused(target, words, tmp_path):
    write(tmp_path, outside="forward: y = x")
    folder = tmp_path / "specs"
    folder.mkdir()
    (folder / "link.yaml").symlink_to(tmp_path / "outside.yaml")
    include = f"include: {target.format(outside=tmp_path / 'outside.yaml')}"
    with pytest.raises(SpecError, match=words):
        load_spec(write(folder, main=HEAD + include, loop="include: loop.yaml"))


def test_text_that_is_not_a_file_includes_nothing():
    assert "read from a file" in refusal(HEAD + "include: other.yaml").cause
