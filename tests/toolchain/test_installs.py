"""opsmith installed in a Python of its own, away from the checkout."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support.processes import CHECKOUT, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """What pip is given for each kind of install, made from the working tree as it stands."""
    folder = tmp_path_factory.mktemp("packages")
    source = folder / "source"
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT).stdout
    for name in filter(lambda name: (CHECKOUT / name).is_file(), listing.split("\0")):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, source / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Snapshot"]):
        run(*git, *arguments, cwd=source)
    run(sys.executable, "-m", "build", "--sdist", "--wheel", "--outdir", folder, source)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{source.as_uri()}",
    }


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user") / "venv"
    run(sys.executable, "-m", "venv", folder)
    return folder


def run_installed(venv, program, *arguments):
    return run(venv / "bin" / program, *arguments, cwd=venv.parent, PYTHONPATH="")


def install(venv, package):
    run_installed(venv, "pip", "uninstall", "--yes", "opsmith")
    run_installed(venv, "pip", "install", package)


def test_the_wheel_holds_only_the_package(packages):
    folders = {name.split("/")[0] for name in zipfile.ZipFile(packages["wheel"]).namelist()}
    assert {folder for folder in folders if not folder.endswith(".dist-info")} == {"opsmith"}


USE_THE_BINDINGS = """
import numpy, opsmith.ops, sys
assert opsmith.__file__.startswith(sys.prefix)
print(opsmith.ops.leaky_relu.forward(x=numpy.float32([-4, 3]), negative_slope=0.25).y.tolist())
"""


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_install_runs_the_main_job(packages, venv, kind):
    install(venv, packages[kind])
    assert run_installed(venv, "python", "-c", USE_THE_BINDINGS).stdout == "[-1.0, 3.0]\n"
    assert "default target" in run_installed(venv, "opsmith", "doctor").stdout
    # The three installs hold the same files, so one of them does for the whole catalogue.
    ops = [] if kind == "wheel" else ["layer_norm"]
    assert "layer_norm" in run_installed(venv, "python", "-m", "opsmith.check.main_job", *ops).stdout


def test_cmake_finds_an_installed_wheel_and_its_python(packages, venv):
    install(venv, packages["wheel"])
    (site_packages,) = venv.glob("lib/python*/site-packages")
    folder = venv.parent / "out"
    options = [f"-DCMAKE_PREFIX_PATH={site_packages}", "-DOPSMITH_TARGET=emulator"]
    run("cmake", "-S", Path(__file__).with_name("outside"), "-B", folder, *options, PYTHONPATH="")
    assert f"OPSMITH_PYTHON:FILEPATH={venv}/bin/python3\n" in (folder / "CMakeCache.txt").read_text()
    run("cmake", "--build", folder, "--parallel", "2", PYTHONPATH="")
    assert run(folder / "app").stdout == "4 16 36\n"
