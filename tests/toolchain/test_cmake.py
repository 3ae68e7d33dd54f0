"""An outside C++ project, and generated sources on their own."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from opsmith.build.targets import find_toolchain
from support.processes import CHECKOUT, OPSMITH, run
from support.toolchains import require_program, require_target

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(Path(__file__).with_name("outside"), tmp_path / "mon projet é")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(("generator", "tool"), [("Unix Makefiles", "make"), ("Ninja", "ninja")])
def test_a_project_is_verified_and_rebuilt_only_where_it_changed(project, generator, tool):
    require_program(tool)
    folder, fragment = project / "out", project / "specs/shared/formula.yaml"

    def build():
        log = run("cmake", "--build", folder, "--parallel", "2").stdout
        return re.findall(r"Verifying (\w+)", log), re.findall(r"Building \w+ object \S*?([\w.]+)\.o", log)

    config = run(*OPSMITH, "--cmake-dir").stdout.strip()
    run(
        "cmake",
        "-S",
        project,
        "-B",
        folder,
        "-G",
        generator,
        f"-Dopsmith_DIR={config}",
        "-DOPSMITH_TARGET=emulator",
    )
    assert sorted(build()[0]) == ["power", "twice"]
    assert run(folder / "app").stdout == "4 16 36\n"
    assert build() == ([], [])

    edit(fragment, "y = x**2", "y = x**3")
    assert "wrong" in run("cmake", "--build", folder, status=None).stdout
    assert run(folder / "app").stdout == "4 16 36\n"

    edit(fragment, "2 * x**1", "3 * x**2")
    verified, compiled = build()
    assert run(folder / "app").stdout == "8 64 216\n"
    assert verified == ["power"]
    # A header's comments may quote the formula.
    assert {"power.hip"} <= set(compiled) <= {"power.hip", "power_api.cpp", "app.cpp"}

    edit(fragment, "y = x**3", "y = z**3")
    broken = run("cmake", "--build", folder, status=None)
    assert "formula.yaml:2:7: error" in broken.stdout + broken.stderr


def compiler_options(target):
    """What CMake must be told about the compilers that opsmith found."""
    compiler = find_toolchain(target).kernels
    if target == "nvidia":
        return [f"-DCMAKE_CUDA_COMPILER={compiler.program[0]}"]
    paths = " ".join(flag for flag in compiler.flags if flag.startswith("--rocm-"))
    return [f"-DCMAKE_HIP_COMPILER={compiler.program[0]}", f"-DCMAKE_HIP_FLAGS={paths}"] * (target == "amd")


@pytest.mark.parametrize(
    ("target", "mark"), [("emulator", b"OPSMITH_WAVE_SIZE"), ("amd", b"amdhsa--gfx942"), ("nvidia", b"sm_90")]
)
def test_generated_sources_build_and_install_without_python(project, target, mark):
    require_target(target)
    run(*OPSMITH, "generate", "specs/twice.yaml", "--out", "generated", cwd=project)
    without_python = {"cwd": project, "PYTHONHOME": str(project / "nowhere")}
    # From PyPI, `cmake` on PATH is a Python script.
    cmake = Path(pytest.importorskip("cmake").CMAKE_BIN_DIR, "cmake")
    run(
        cmake,
        "-S",
        "generated",
        "-B",
        "out",
        f"-DOPSMITH_TARGET={target}",
        *compiler_options(target),
        **without_python,
    )
    run(cmake, "--build", "out", "--parallel", "2", **without_python)
    run(cmake, "--install", "out", "--prefix", project / "prefix", **without_python)

    library = project / "prefix/lib/libopsmith.so"
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout.split()
    assert "opsmithTwiceBackward" in exported
    assert [name for name in exported if not name.startswith(("miopen", "opsmith"))] == []
    assert mark in library.read_bytes()
    headers = project / "prefix/include/miopen"
    assert sorted(file.stem for file in headers.iterdir()) == ["config", "export", "miopen", "version"]

    run(cmake, "--install", "out", "--prefix", project / "prefix", **without_python)
    (headers / "miopen.h").write_text("the real one")
    run(cmake, "--install", "out", "--prefix", project / "prefix", status=None, **without_python)
    assert (headers / "miopen.h").read_text() == "the real one"


def test_the_pre_commit_hooks_notice_a_changed_fragment(project):
    def run_hooks(status):
        for hook in yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text()):
            run(*shlex.split(hook["entry"]), *hook["args"], cwd=project, status=status)

    (project / "specs/twice.yaml").rename(project / "specs/two times.yaml")
    run(*OPSMITH, "generate", *sorted(project.glob("specs/*.yaml")), "--out", "generated", cwd=project)
    run_hooks(status=0)
    edit(project / "specs/shared/formula.yaml", "y = x**2", "y = x**3")
    run_hooks(status=1)
