"""The real wheels of hip-python, and a library built for AMD, over a stub of the HIP runtime."""

import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from opsmith.build.toolchain import LOCAL_TOOLCHAINS
from support.processes import CHECKOUT, run
from support.toolchains import missing, require_hiprtc, require_target

pytestmark = pytest.mark.slow

MACHINE = Path(__file__).with_name("amd_machine")
SPEC = Path(__file__).with_name("outside") / "specs/twice.yaml"
SOURCES = [CHECKOUT / "codegen", CHECKOUT / "generated/python"]


def build_runtime(folder):
    """Under the names and symbol versions that a library linked to any ROCm asks for."""
    runtime = folder / "lib/libamdhip64.so"
    runtime.parent.mkdir(parents=True)
    (folder / "versions").write_text("hip_4.2 { global: *; };")
    script = f"-Wl,--version-script={folder / 'versions'}"
    run("cc", "-shared", "-fPIC", MACHINE / "runtime.c", script, "-o", runtime)
    for major in (5, 6, 7):
        runtime.with_suffix(f".so.{major}").symlink_to(runtime)
    return runtime.resolve()


@pytest.fixture
def rocm(tmp_path):
    return build_runtime(tmp_path / "rocm")


@pytest.fixture(params=["6.3", "7.2", "newest"])
def wheel(request):
    """The folders that put this release of hip-python first on the path."""
    if request.param == "newest":
        return [] if find_spec("hip") else missing("hip-python is not installed")
    folder = LOCAL_TOOLCHAINS / f"hip-python-{request.param}"
    return [folder] if folder.is_dir() else missing(f"{folder} is missing; run `make toolchains`")


def as_user(step, runtime, *arguments, rocm, packages):
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, [*packages, *SOURCES])),
        "LD_LIBRARY_PATH": str(rocm.parent),
        "ROCM_PATH": str(rocm.parent.parent),
        "OPSMITH_TARGET": "",
    }
    return run(sys.executable, MACHINE / "user.py", step, runtime, *arguments, **variables).stdout


@pytest.mark.parametrize("step", ["discover", "use_memory"])
def test_cards_are_found_and_a_call_through_their_memory_is_right(rocm, wheel, step):
    as_user(step, rocm, rocm=rocm, packages=wheel)


def test_a_new_user_gets_from_doctor_to_a_launch(rocm, wheel):
    require_target("amd")
    report = as_user("doctor", rocm, rocm=rocm, packages=wheel)
    assert re.search(r"amd GPU +found +Instinct MI210 \(gfx90a\), Radeon RX 7900 XTX \(gfx1100\)", report)
    assert "default target: amd" in report
    assert as_user("call", rocm, SPEC, rocm=rocm, packages=wheel) == "HipPythonMemory\n"


@pytest.mark.parametrize("home", ["torch", "_rocm_sdk_core"])
def test_the_runtime_of_an_installed_pytorch_is_the_only_one_used(rocm, wheel, tmp_path, home):
    require_target("amd")
    site = tmp_path / "site-packages"
    bundled = build_runtime(site / home)
    (site / "torch").mkdir(exist_ok=True)
    (site / "torch/__init__.py").touch()
    as_user("discover", bundled, rocm=rocm, packages=[site, *wheel])
    assert as_user("call", bundled, SPEC, rocm=rocm, packages=[site, *wheel]) == "LibraryMemory\n"


def test_the_library_serves_where_hip_python_finds_no_runtime(wheel, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").write_text("no library")
    script = "from opsmith.run import Library, memory\n"
    script += "try: memory.memory_of(Library('absent.so', 'amd'))\nexcept Exception as error: print(error)"
    paths = os.pathsep.join(map(str, [*wheel, *SOURCES]))
    variables = {"PYTHONPATH": paths, "ROCM_PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "lib")}
    assert "cannot load the amd library" in run(sys.executable, "-c", script, **variables).stdout


def test_hiprtc_compiles_through_each_wheel(wheel, tmp_path):
    require_hiprtc()
    paths = os.pathsep.join(map(str, [*wheel, *SOURCES]))
    command = [sys.executable, "-m", "opsmith", "inspect", SPEC, "--compiler", "hiprtc", "--arch", "gfx942"]
    assert "twice_backward" in run(*command, PYTHONPATH=paths, OPSMITH_CACHE_DIR=str(tmp_path)).stdout
