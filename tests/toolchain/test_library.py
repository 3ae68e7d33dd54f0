"""The build stage on a tree of two tiny ops, with a compiler that logs what it is asked."""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from opsmith.build import build_library, cache, compiler_identity
from opsmith.errors import BuildError, OpsmithError

EXPORT = 'extern "C" __attribute__((visibility("default")))'
TREE = {
    "hip/exports.map": "{ global: api*; local: *; };",
    "hip/device/inner.h": "constexpr int kValue = 1;",
    "hip/device/outer.h": '#include "inner.h"',
    "hip/ops/first.hip": f'#include "device/outer.h"\n{EXPORT} int apiFirst() {{ return kValue; }}',
    "hip/ops/second_api.cpp": f"""
        #include <tiny/tiny.h>
        {EXPORT} int apiSecond() {{ return 10 * apiFirst(); }}
        {EXPORT} int internal() {{ return 0; }}
    """,
    "include/tiny/tiny.h": 'extern "C" int apiFirst();',
}
BUILD = (
    "import sys, pathlib, opsmith.build as b; b.build_library(*map(pathlib.Path, sys.argv[1:]), 'emulator')"
)


class Project:
    def __init__(self, folder):
        self.tree, self.out = folder / "géné rated", folder / "sortie d'été"
        self.log, self.compiler = folder / "log", folder / "my c++"
        self.library = self.out / "lib/libopsmith.so"
        self.wrap_compiler("")
        for name, text in TREE.items():
            self.write(name, text)

    def wrap_compiler(self, before_compiling):
        self.compiler.write_text(
            f"""#!/bin/sh
            case "$*" in -c*) echo "$*" >>"{self.log}"; {before_compiling};; esac
            exec c++ "$@"
            """
        )
        self.compiler.chmod(0o755)

    def write(self, name, text):
        (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
        (self.tree / name).write_text(text + "\n")

    def compiled(self):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        sources = [line.split()[-3] for line in lines]
        return sorted(name.removeprefix("hip/ops/") for name in sources if name.startswith("hip/ops/"))

    def build(self):
        assert build_library(self.tree, self.out, "emulator") == self.library
        return self.compiled()

    def start_build(self):
        return subprocess.Popen([sys.executable, "-c", BUILD, self.tree, self.out], stderr=subprocess.PIPE)

    def load(self, mode=ctypes.RTLD_LOCAL):
        copy = self.out.parent / f"copy{time.monotonic_ns()}.so"
        return ctypes.CDLL(str(shutil.copy(self.library, copy)), mode)

    def output(self):
        return {
            str(file.relative_to(self.out)): file.is_file() and file.read_bytes()
            for file in self.out.rglob("*")
        }


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("CXX", str(project.compiler))
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "cache à moi"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    return project


def test_only_what_includes_a_changed_header_is_compiled_again(project):
    assert project.build() == ["first.hip", "second_api.cpp"]
    assert project.load().apiSecond() == 10
    assert (project.out / "include/tiny/tiny.h").read_text().strip() == TREE["include/tiny/tiny.h"]

    written = project.library.stat().st_mtime_ns
    assert project.build() == []
    assert project.library.stat().st_mtime_ns == written

    project.write("hip/device/inner.h", "constexpr int kValue = 2;")
    assert project.build() == ["first.hip"]
    assert project.load().apiSecond() == 20
    project.write("include/tiny/tiny.h", TREE["include/tiny/tiny.h"] + " // changed")
    assert project.build() == ["second_api.cpp"]


def test_another_compiler_has_objects_of_its_own(project, monkeypatch):
    project.build()
    identity = compiler_identity("emulator")
    monkeypatch.setenv("CXX", shutil.copy(project.compiler, project.out))
    assert compiler_identity("emulator") != identity
    assert project.build() == ["first.hip", "second_api.cpp"]


def test_only_the_api_is_exported_and_it_binds_to_itself(project):
    project.build()
    project.load(ctypes.RTLD_GLOBAL)
    project.write("hip/device/inner.h", "constexpr int kValue = 3;")
    project.build()
    library = project.load()
    assert library.apiSecond() == 30
    assert not hasattr(library, "internal")


def test_a_library_is_named_after_its_prefix(project):
    def names():
        project.build()
        dynamic = subprocess.check_output(["readelf", "--dynamic", project.library], text=True)
        return re.findall(r"SONAME.*\[(.*)\]", dynamic), sorted(f.name for f in project.out.glob("lib/*.so"))

    assert names() == (["libopsmith_tiny.so"], ["libopsmith.so", "libopsmith_tiny.so"])
    (project.tree / "include/tiny").rename(project.tree / "include/miopen")
    project.write("include/miopen/miopen.h", "")
    project.write("hip/ops/second_api.cpp", "")
    assert names() == (["libopsmith.so"], ["libopsmith.so"])


def test_concurrent_builds_compile_each_file_once(project):
    project.wrap_compiler("sleep 0.5")
    builds = [project.start_build() for _ in range(3)]
    assert [(build.communicate()[1], build.returncode) for build in builds] == [(b"", 0)] * 3
    assert project.compiled() == ["first.hip", "second_api.cpp"]
    assert project.load().apiSecond() == 10


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("hip/ops/first.hip", "int broken(", r"(?s)failed on hip/ops/first\.hip.*error"),
        ("hip/exports.map", "{", r"failed on libopsmith\.so"),
    ],
)
def test_a_failed_build_leaves_the_earlier_output(project, name, text, message):
    project.build()
    before = project.output()
    project.write("include/tiny/new.h", "")
    project.write(name, text)
    with pytest.raises(BuildError, match=message):
        project.build()
    assert project.output() == before


def test_a_crashing_compiler_is_an_error_and_leaves_nothing_in_the_cache(project):
    project.wrap_compiler("kill -SEGV $$")
    with pytest.raises(BuildError, match=r"crashed \(Segmentation fault\)"):
        project.build()
    project.compiled()
    project.wrap_compiler("")
    assert project.build() == ["first.hip", "second_api.cpp"]


def test_an_interrupted_build_stops_its_compilers_and_leaves_the_earlier_output(project):
    project.build()
    before = project.output()
    project.write("hip/device/inner.h", "constexpr int kValue = 4;")
    project.wrap_compiler("sleep 600")
    build = project.start_build()
    while not project.log.exists() and build.poll() is None:
        time.sleep(0.02)
    build.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in build.communicate(timeout=120)[1]
    assert project.output() == before


def test_a_build_deletes_its_own_stale_headers_and_no_others(project):
    project.write("include/tiny/old.h", "")
    project.build()
    (project.out / "include/tiny/mine.h").write_text("")
    (project.tree / "include/tiny/old.h").unlink()
    project.build()
    assert sorted(file.name for file in (project.out / "include/tiny").iterdir()) == ["mine.h", "tiny.h"]


@pytest.mark.parametrize("name", ["include/tiny/tiny.h", "lib/libopsmith.so", "lib/libopsmith_tiny.so"])
def test_a_build_never_overwrites_a_strangers_file(project, name):
    (project.out / name).parent.mkdir(parents=True)
    (project.out / name).write_text("mine")
    before = project.output()
    with pytest.raises(OpsmithError, match=f"{name} is in the way"):
        project.build()
    assert project.output() == before


def test_a_real_miopen_installed_over_a_build_is_neither_replaced_nor_deleted(project):
    name, theirs = "include/miopen/miopen.h", "/* MIT License */"
    project.write(name, "/* Generated by opsmith */")
    project.build()
    (project.out / name).write_text(theirs)
    with pytest.raises(OpsmithError, match=r"miopen\.h is in the way"):
        project.build()
    (project.tree / name).unlink()
    project.build()
    assert (project.out / name).read_text() == theirs


def test_a_damaged_object_is_compiled_again(project):
    project.build()
    for file in cache.cache_root().glob("*/*.o"):
        os.truncate(file, file.stat().st_size // 2)
    assert project.build() == ["first.hip", "second_api.cpp"]
    assert project.load().apiSecond() == 10


def test_objects_unused_for_a_month_are_pruned(project):
    project.build()
    objects = cache.cache_root() / "opsmith-entries"
    for file in objects.iterdir():
        os.utime(file, (0, time.time() - 31 * 24 * 3600))
    project.write("hip/device/inner.h", "constexpr int kValue = 5;")
    assert project.build() == ["first.hip"]
    assert len(list(objects.glob("*.o"))) == 3  # two ops and the runtime


def test_building_needs_neither_sympy_nor_jinja(project):
    check = "import sys, opsmith.build; sys.exit(bool({'sympy', 'jinja2'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
