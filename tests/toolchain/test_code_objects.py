"""Reading AMD machine code, checked against LLVM's own reader on a kernel that is known to be bad."""

import re
import subprocess

import pytest

from opsmith.build import amd, build_library
from opsmith.build.code_objects import (
    bundled_code_objects,
    compile_code_objects,
    kernel_resources,
    plain_name,
)
from opsmith.errors import BuildError
from support.probe import Probe, write_probe_tree
from support.toolchains import require_hiprtc, require_llvm_tool, require_target

# Nothing may move across the empty statement, so all values are alive at once, in too few registers.
SPILLING = b"""
#ifndef __HIPCC_RTC__
#include <hip/hip_runtime.h>
#endif
namespace probe {
__global__ __launch_bounds__(1024) void spilling(float* data) {
    __shared__ float tile[300];
    float values[200];
#pragma unroll
    for (int i = 0; i < 200; ++i) values[i] = data[i * 1024 + threadIdx.x];
    tile[threadIdx.x % 300] = values[0];
    __syncthreads();
    asm volatile("" ::: "memory");
#pragma unroll
    for (int i = 0; i < 200; ++i) data[i * 2048 + threadIdx.x] = values[199 - i] + tile[i];
}
}
"""


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN7opsmith3ops9gelu2_f16ENS_4ArgsE", "gelu2_f16"),
        ("_ZN7opsmithL4foldEPf", "fold"),
        ("plain", "plain"),
    ],
)
def test_kernels_are_named_as_in_the_source(symbol, name):
    assert plain_name(symbol) == name


def sources_with(kernel, folder):
    shim = write_probe_tree(folder) / "hip/host/targets/target_rocm5.h"
    return {"hip/ops/bad.hip": kernel, "hip/host/targets/target_rocm5.h": shim.read_bytes()}


@pytest.mark.slow
@pytest.mark.parametrize("route", ["clang", "hiprtc"])
def test_spills_are_seen_as_llvm_sees_them(route, tmp_path):
    require_target("amd") if route == "clang" else require_hiprtc()
    compiler = amd.device_compiler("gfx90a") if route == "clang" else amd.hiprtc_compiler("gfx90a")
    (code,) = compile_code_objects(sources_with(SPILLING, tmp_path), compiler, "gfx90a")
    (kernel,) = kernel_resources(code)
    (tmp_path / "code").write_bytes(code)
    notes = subprocess.check_output([require_llvm_tool("readelf"), "--notes", tmp_path / "code"], text=True)
    llvm = {key: int(value) for key, value in re.findall(r"\.(\w+): +(\d+)\n", notes)}

    assert (kernel.kernel, kernel.lds) == ("spilling", 300 * 4)
    assert (kernel.vgprs, kernel.sgprs) == (llvm["vgpr_count"], llvm["sgpr_count"])
    assert kernel.spills == llvm["vgpr_spill_count"] + llvm["sgpr_spill_count"] > 0
    assert kernel.scratch == llvm["private_segment_fixed_size"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "arch", "message"),
    [(SPILLING, "gfx999", r"(crashed|failed).* for gfx999"), (b"oops", "gfx942", r"(?s)failed.*error.*oops")],
    ids=["unknown target", "syntax error"],
)
def test_what_hiprtc_cannot_compile_is_an_error(kernel, arch, message, tmp_path):
    require_hiprtc()
    with pytest.raises(BuildError, match=message):
        compile_code_objects(sources_with(kernel, tmp_path), amd.hiprtc_compiler(arch), arch)


@pytest.mark.slow
def test_a_library_holds_code_for_the_architectures_asked_for(tmp_path):
    require_target("amd")
    library = build_library(write_probe_tree(tmp_path / "tree"), tmp_path / "out", "amd", ["gfx90a,gfx1030"])
    for arch, names in [
        ("gfx90a", ["wave_sum", "mirror"]),
        ("gfx1030", ["wave_sum", "mirror"]),
        ("gfx908", []),
    ]:
        codes = bundled_code_objects(library, arch)
        assert [kernel.kernel for code in codes for kernel in kernel_resources(code)] == names
    with pytest.raises(RuntimeError, match=r"cannot (find a GPU|run 0 blocks)"):
        Probe(library).launch("mirror", None, 0, 64)
