"""`opsmith build`, `inspect` and `doctor`, and what all commands share."""

import ctypes
import json
import re

import pytest

from opsmith import __version__
from support.processes import OPSMITH, run
from support.toolchains import require_hiprtc, require_target


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("build layer_nrom --out out", "layer_nrom is neither a file nor an op .* did you mean layer_norm"),
        ("build . --out out", "is a folder"),
        ("build --target cuda --out out", "unknown target 'cuda'"),
        ("build --target emulator --arch gfx942 --out out", "has no architectures"),
        ("build --target amd --arch mi300 --out out", "'mi300' is not an architecture"),
        ("build --out file/out", "file is a file"),
        ("build silu", "Missing option '--out'"),
        ("inspect --arch gfx90a,gfx942", "one architecture at a time"),
        ("inspect --arch gfx942 --library file", "holds no code for gfx942"),
        ("inspect --library absent.so", r"absent\.so: No such file"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, message, tmp_path):
    (tmp_path / "file").touch()
    assert re.search(message, run(*OPSMITH, *arguments.split(), cwd=tmp_path, status=2).stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("build silu --out .", "include/miopen/miopen.h"),
        ("generate silu --out .", "include/miopen/version.h"),
        ("explain silu --out mine.yaml", "mine.yaml"),
        ("verify --junit mine.yaml silu", "mine.yaml"),
    ],
)
def test_a_command_leaves_a_strangers_file_alone(arguments, name, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert f"{name} is in the way" in run(*OPSMITH, *arguments.split(), cwd=tmp_path, status=2).stderr
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_help_lists_the_public_commands():
    listed = re.findall(
        r"^  (\w[\w-]*) ", run(*OPSMITH, "--help").stdout.partition("Commands:")[2], re.MULTILINE
    )
    assert set(listed) == {
        "new",
        "verify",
        "explain",
        "generate",
        "build",
        "wheel",
        "test",
        "inspect",
        "bench",
        "doctor",
    }
    assert run(*OPSMITH, "--version").stdout == f"opsmith {__version__}\n"


def test_doctor_says_how_to_get_what_is_missing():
    report = run(*OPSMITH, "doctor", CUDACXX="no-such-nvcc", OPSMITH_TARGET="emulator").stdout
    assert re.search(r"emulator compiler +found", report)
    assert re.search(r"nvidia compiler +missing +CUDACXX is set to 'no-such-nvcc'", report)
    assert "default target: emulator" in report


def test_build_takes_an_op_by_name_and_is_plain_when_piped(tmp_path):
    out = tmp_path / "ma bibliothèque"
    done = run(*OPSMITH, "build", "silu", "--target", "emulator", "--out", out)
    library = ctypes.CDLL(str(out / "lib/libopsmith.so"))
    assert hasattr(library, "opsmithCall_silu")
    assert not hasattr(library, "opsmithCall_gelu")
    assert (out / "include/miopen/miopen.h").is_file()
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["clang", "hiprtc"])
def test_inspect_reports_each_kernel(compiler):
    require_target("amd") if compiler == "clang" else require_hiprtc()
    report = json.loads(
        run(*OPSMITH, "inspect", "silu", "--arch", "gfx942", "--compiler", compiler, "--json").stdout
    )
    assert {kernel["kernel"].split("_")[1] for kernel in report} == {"forward", "backward"}
    for kernel in report:
        assert list(kernel) == ["kernel", "vgprs", "sgprs", "lds", "scratch", "spills", "vector_per_element"]
        assert kernel["vector_per_element"] > 3
        assert 0 < kernel["vgprs"] <= 512
