"""The whole catalogue, compiled for the cards. Nothing here runs a kernel."""

import ctypes
import re
from collections import Counter

import pytest

from opsmith.build import amd, build_library
from opsmith.build.code_objects import (
    bundled_code_objects,
    compile_code_objects,
    kernel_resources,
    plain_name,
)
from opsmith.build.sources import read_sources
from opsmith.paths import catalogue_paths
from support.processes import CHECKOUT, run
from support.toolchains import require_hiprtc, require_llvm_tool, require_target

pytestmark = pytest.mark.slow

GENERATED = CHECKOUT / "generated"
AMD_ARCHS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
HIPRTC_ARCHS = [arch for arch in AMD_ARCHS if arch != "gfx950"]  # hipRTC 6.3 is older than that card
TUNED_ARCHS = ["gfx90a", "gfx942", "gfx1100"]


def declared_kernels(sources):
    texts = [content.decode() for name, content in sources.items() if name.endswith(".hip")]
    names = [name for text in texts for name in re.findall(r"^OPSMITH_\w*KERNEL\((\w+)", text, re.MULTILINE)]
    assert names
    return Counter(names)


def resources(codes):
    return [kernel for code in codes for kernel in kernel_resources(code)]


def assert_loads_with_every_op(library):
    loaded = ctypes.CDLL(str(library))
    assert [spec.stem for spec in catalogue_paths() if not hasattr(loaded, f"opsmithCall_{spec.stem}")] == []
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout.split()
    assert [name for name in exported if not name.startswith(("miopen", "opsmith"))] == []


@pytest.fixture(scope="module")
def amd_library(tmp_path_factory):
    require_target("amd")
    return build_library(GENERATED, tmp_path_factory.mktemp("amd"), "amd", AMD_ARCHS)


def test_the_amd_library_loads(amd_library):
    assert_loads_with_every_op(amd_library)


@pytest.mark.parametrize("arch", AMD_ARCHS)
def test_the_amd_library_has_every_kernel(amd_library, arch):
    kernels = resources(bundled_code_objects(amd_library, arch))
    assert Counter(kernel.kernel for kernel in kernels) == declared_kernels(read_sources(GENERATED))


@pytest.mark.parametrize("arch", TUNED_ARCHS)
def test_no_kernel_spills_uses_scratch_or_exceeds_the_lds(amd_library, arch):
    kernels = resources(bundled_code_objects(amd_library, arch))
    assert kernels
    assert [kernel for kernel in kernels if kernel.spills or kernel.scratch or kernel.lds > 64 * 1024] == []


@pytest.mark.parametrize("arch", TUNED_ARCHS)
def test_every_fast_path_loads_sixteen_bytes_at_a_time(amd_library, arch, tmp_path):
    wide = {}
    for code in bundled_code_objects(amd_library, arch):
        (tmp_path / "code").write_bytes(code)
        listing = run(require_llvm_tool("objdump"), "--disassemble", tmp_path / "code").stdout
        _, *parts = re.split(r"^[0-9a-f]+ <(\w+)>:$", listing, flags=re.MULTILINE)
        for symbol, body in zip(parts[::2], parts[1::2], strict=True):
            wide[plain_name(symbol)] = bool(re.search(r"\b(global|flat|buffer)_load_(dwordx4|b128)\b", body))
    fast = [name for name in declared_kernels(read_sources(GENERATED)) if "_general_" not in name]
    assert [name for name in fast if not wide[name]] == []


@pytest.mark.parametrize("arch", HIPRTC_ARCHS)
def test_hiprtc_compiles_every_op(arch):
    require_hiprtc()
    sources = read_sources(GENERATED)
    ops = {name: sources[name] for name in (f"hip/ops/{spec.stem}.hip" for spec in catalogue_paths())}
    headers = {name: content for name, content in sources.items() if name.endswith(".h")}
    kernels = resources(compile_code_objects(ops | headers, amd.hiprtc_compiler(arch), arch))
    assert Counter(kernel.kernel for kernel in kernels) == declared_kernels(ops)


def test_the_nvidia_library_loads(tmp_path):
    require_target("nvidia")
    assert_loads_with_every_op(build_library(GENERATED, tmp_path, "nvidia", ["sm_90"]))
