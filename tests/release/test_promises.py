"""Programs and files that were written for a release keep working. Each folder here records one release."""

import pytest

from support import release
from support.processes import CHECKOUT, OPSMITH, run
from support.spec_meaning import FORMAT_1, meaning_of

each_release = pytest.mark.parametrize(
    "folder", sorted(release.RELEASES.glob("[0-9]*")), ids=lambda folder: folder.name
)


def recorded(folder, name):
    lines = (folder / f"{name}.txt").read_text().splitlines()
    assert lines or name == "specs"
    return lines


@each_release
def test_python_names_and_signatures(folder):
    assert release.broken(recorded(folder, "python"), release.python_surface()) == []


@each_release
def test_commands_and_flags(folder):
    assert release.broken(recorded(folder, "command_line"), release.command_line_surface()) == []


@each_release
def test_cmake_functions_and_variables(folder):
    assert release.broken(recorded(folder, "cmake"), release.cmake_surface()) == []


@each_release
def test_c_prototypes_enumerators_and_exports(folder, catalogue):
    current = release.c_surface(catalogue.include, catalogue.library)
    assert release.broken(recorded(folder, "c"), current) == []


@each_release
def test_specs_mean_what_they_did(folder):
    """A release holds only the specs that tests/spec/format_1 and the releases before it lack."""
    specs = folder / "specs"
    found = [line for path in sorted(specs.glob("*.yaml")) for line in meaning_of(path, specs)]
    assert found == recorded(folder, "specs")


def test_a_released_spec_and_tuning_file_generate_a_tuned_op(tmp_path):
    spec, tuning = FORMAT_1 / "catalogue/t5_layer_norm.yaml", CHECKOUT / "tests/bench/tuning_format_1.json"
    run(*OPSMITH, "generate", spec, "--tuning", tuning, "--out", tmp_path)
    (source,) = tmp_path.rglob("t5_layer_norm.hip")
    assert "500, 60, {64, 1, 2, 16}" in source.read_text()


@pytest.mark.parametrize(
    ("now", "is_compatible"),
    [
        ("(a, b=1, d=0, *, c=2, e=3)", True),
        ("(a=0, b=1, c=2)", True),
        ("(a, *, b=1, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(x, b=1, *, c=2)", False),
        ("(a, d=0, b=1, *, c=2)", False),
        ("(a, b, *, c=2)", False),
        ("(a, b=1, *, c=3)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, d)", False),
    ],
)
def test_a_signature_may_only_grow(now, is_compatible):
    old = ["opsmith.f(a, b=1, *, c=2)"]
    assert release.broken(old, [f"opsmith.f{now}"]) == ([] if is_compatible else old)


def test_additions_pass_but_not_removals_or_new_requirements():
    old = ["opsmith new", "opsmith new --out VALUE", "opsmith new requires argument 1"]
    assert release.broken(old, [*old[:2], "opsmith wheel", "opsmith wheel requires --out"]) == []
    assert release.broken(old, old[:1]) == ["opsmith new --out VALUE"]
    assert release.broken(old, [*old, "opsmith new requires --out"]) == ["opsmith new requires --out"]
