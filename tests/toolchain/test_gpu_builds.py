"""The catalogue, compiled for the cards. Nothing here runs a kernel: instructions are counted, not timed.

A kernel takes about a second to compile, so only gfx942 gets them all.
"""

import ctypes
import re
from collections import Counter
from functools import cache

import pytest

from opsmith.build import amd, build_library
from opsmith.build.code_objects import bundled_code_objects, compile_code_objects, kernel_resources
from opsmith.build.instructions import disassemble, kernel_listings, main_paths
from opsmith.build.sources import read_sources
from opsmith.cli.rendering import render_sources
from opsmith.paths import catalogue_paths
from support.processes import CHECKOUT, run
from support.toolchains import require_hiprtc, require_target

pytestmark = pytest.mark.slow

GENERATED = CHECKOUT / "generated"
OTHER_ARCHS = ["gfx90a", "gfx950", "gfx1100", "gfx1201"]
HIPRTC_ARCHS = ["gfx90a", "gfx942", "gfx1100", "gfx1201"]  # hipRTC 6.3 is older than gfx950
TUNED_ARCHS = ["gfx90a", "gfx942", "gfx1100"]
# Between them: every schedule, both monoids, integer inputs, pairs, random draws, tables and FP8.
SAMPLE = [
    "adamw",
    "t5_layer_norm",
    "cross_entropy",
    "rope",
    "rrelu",
    "embedding",
    "linear_recurrence",
    "quantise_mxfp8",
]
# These two schedules exist only specialised.
DECLARATION = re.compile(r"^OPSMITH_(?!DIRECT|TEAMS)\w*KERNEL\((\w+).*\n", re.MULTILINE)
# These keep some scalar registers in the lanes of a vector register, which touches no memory.
SPILLING_SCALARS = re.compile(
    r"(pooling_.*|qk_norm_rope|reduce_(min|max|amax))_backward_(scalar|fused_tiled|row_registers)_.*"
    r"|topk_router_.*_scalar_f64"
)
# A read by index has to wait for its index.
READING_BY_INDEX = ("embedding", "getitem", "topk_router")


def declared_kernels(sources):
    """For AMD, which has no cooperative ones."""
    texts = [content.decode() for name, content in sources.items() if name.endswith(".hip")]
    names = [name for text in texts for name in DECLARATION.findall(text)]
    assert names
    return Counter(name for name in names if "_cooperative_" not in name)


def only(ops, kernels):
    """Device code for those kernels of the ops whose names match."""
    sources = read_sources(GENERATED)
    chosen = {name: content for name, content in sources.items() if name.endswith(".h")}
    for name in (f"hip/ops/{op}.hip" for op in ops):
        text = DECLARATION.sub(
            lambda line: line[0] * bool(re.search(kernels, line[1])), sources[name].decode()
        )
        chosen[name] = text.encode()
    return chosen


def sample():
    return only(SAMPLE, "_bf16|forward_(scalar|scan|list)")


def resources(codes):
    return [kernel for code in codes for kernel in kernel_resources(code)]


def assert_loads(library, ops):
    loaded = ctypes.CDLL(str(library))
    assert [op for op in ops if not hasattr(loaded, f"opsmithCall_{op}")] == []
    exported = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).stdout.split()
    assert [name for name in exported if not name.startswith(("miopen", "opsmith"))] == []


@pytest.fixture(scope="module")
def amd_library(tmp_path_factory):
    require_target("amd")
    return build_library(GENERATED, tmp_path_factory.mktemp("amd"), "amd", ["gfx942"])


@cache
def compiled(arch):
    require_target("amd")
    return compile_code_objects(sample(), amd.device_compiler(arch), arch)


@pytest.fixture(scope="module", params=TUNED_ARCHS)
def tuned_code(request):
    if request.param == "gfx942":
        return bundled_code_objects(request.getfixturevalue("amd_library"), "gfx942")
    return compiled(request.param)


@pytest.fixture(scope="module")
def listings(tuned_code):
    return {name: text for code in tuned_code for name, text in kernel_listings(disassemble(code)).items()}


def test_the_amd_library_loads(amd_library):
    assert_loads(amd_library, [spec.stem for spec in catalogue_paths()])


def test_the_amd_library_has_every_kernel(amd_library):
    kernels = resources(bundled_code_objects(amd_library, "gfx942"))
    assert Counter(kernel.kernel for kernel in kernels) == declared_kernels(read_sources(GENERATED))


@pytest.mark.parametrize("arch", OTHER_ARCHS)
def test_the_sample_compiles_for_other_cards(arch):
    assert Counter(kernel.kernel for kernel in resources(compiled(arch))) == declared_kernels(sample())


def test_no_kernel_uses_scratch_or_exceeds_the_lds_and_few_spill(tuned_code):
    kernels = resources(tuned_code)
    assert kernels
    assert [kernel for kernel in kernels if kernel.scratch or kernel.lds > 64 * 1024] == []
    assert [k for k in kernels if k.spills and not SPILLING_SCALARS.fullmatch(k.kernel)] == []


def test_every_tiled_or_row_kernel_loads_sixteen_bytes_at_a_time(listings):
    fast = [name for name in listings if re.search(r"_b?f(16|32)$", name)]
    fast = [name for name in fast if not re.search("_scalar_|_scan_|_list_|_window_|_ranks_|fold", name)]
    wide = re.compile(r"\b(global|flat|buffer)_load_(dwordx4|b128)\b")
    assert fast
    assert [name for name in fast if not wide.search(listings[name])] == []


def test_waves_reduce_their_rows_by_dpp(listings):
    rows = [
        name
        for name in listings
        if re.search("shared_tile|few_rows|row_registers|persistent|long_rows|_ranks_", name)
    ]
    assert rows
    assert [name for name in rows if "row_mirror" not in listings[name]] == []
    # Only scans, and the sums over rows that tiled kernels add up side by side, go through the LDS.
    crossing = [name for name, text in listings.items() if re.search("ds_(bpermute|swizzle)", text)]
    assert [name for name in crossing if not re.search("backward.*_tiled_|_scan_", name)] == []


def test_no_loop_over_rows_waits_for_its_stores_before_it_loads(tuned_code):
    paths = {name: path for code in tuned_code for name, path in main_paths(disassemble(code)).items()}
    loops = {name: path for name, path in paths.items() if re.search("persistent|long_rows|_tiled_", name)}
    assert {"t5_layer_norm_forward_persistent_bf16", "t5_layer_norm_forward_long_rows_bf16"} <= loops.keys()
    assert [name for name, path in loops.items() if not path.is_loop] == []
    waiting = [name for name, path in loops.items() if path.waits_after_stores]
    assert [name for name in waiting if not name.startswith(READING_BY_INDEX)] == []


@pytest.mark.parametrize(
    ("op", "kernel", "most", "exponentials"),
    [
        ("softmax", "softmax_accurate_instance_forward_row_registers_bf16", 20, 1),
        ("t5_layer_norm", "t5_layer_norm_forward_row_registers_bf16", 13, 0),
        ("t5_layer_norm", "t5_layer_norm_forward_persistent_bf16", 13, 0),
    ],
)
def test_vector_instructions_for_each_element_on_gfx942(op, kernel, most, exponentials):
    """tests/patterns/test_long_rows.py shows that row_registers takes the calls of 4,096 columns."""
    require_target("amd")
    (code,) = compile_code_objects(only([op], kernel), amd.device_compiler("gfx942"), "gfx942")
    path = main_paths(disassemble(code))[kernel]
    assert path.vector_per_element <= most
    # The path that was counted does all the work, and does it once.
    names = Counter(text.split()[0] for text in path.instructions)
    assert names["global_store_dwordx4"] * 8 == path.elements
    assert names["v_exp_f32_e32"] // path.elements == exponentials


@pytest.mark.parametrize("arch", HIPRTC_ARCHS)
def test_hiprtc_compiles_the_sample(arch):
    require_hiprtc()
    kernels = resources(compile_code_objects(sample(), amd.hiprtc_compiler(arch), arch))
    assert Counter(kernel.kernel for kernel in kernels) == declared_kernels(sample())


@pytest.mark.filterwarnings("ignore:.*loses its digits")
@pytest.mark.parametrize(("target", "arch"), [("amd", "gfx942"), ("nvidia", "sm_90")])
def test_stages_across_rows_compile(target, arch, tmp_path):
    require_target(target)
    sources = render_sources([str(CHECKOUT / "tests/plan/family_specs/head_gate.yaml")])
    assert b"kAcrossRows" in sources["hip/ops/head_gate.hip"]
    assert_loads(build_library(sources, tmp_path, target, [arch]), ["head_gate"])


def test_the_nvidia_library_loads(tmp_path):
    require_target("nvidia")
    assert_loads(build_library(render_sources(SAMPLE), tmp_path, "nvidia", ["sm_90"]), SAMPLE)
