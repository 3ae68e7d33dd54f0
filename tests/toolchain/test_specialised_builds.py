"""Specialised kernels, compiled for both vendors. None is run."""

import re
from dataclasses import replace

import pytest

from opsmith.bench.launches import DEVICES
from opsmith.bench.suites import SUITES
from opsmith.bench.workload import workload_of
from opsmith.build.build_dir import open_build_dir
from opsmith.build.on_demand import compile_specialised
from opsmith.build.sources import read_sources
from opsmith.build.targets import find_toolchain
from opsmith.compile import compile_specs
from opsmith.paths import GENERATED
from opsmith.spec import parse_spec
from support.catalogue_ops import catalogue_op, catalogue_spec
from support.pattern_ops import launches
from support.toolchains import require_target

pytestmark = pytest.mark.slow


def forward_kernel(op, device):
    case = next(c for c in SUITES["llm"] + SUITES["resnet"] if c.op == op)
    workload = workload_of(catalogue_spec(op), case)
    return launches(catalogue_op(op), workload, DEVICES[device])["forward"][-1].specialisations[0]


@pytest.mark.parametrize(("target", "device"), [("nvidia", "h100"), ("amd", "mi300x")])
@pytest.mark.parametrize(
    ("op", "schedule"),
    [
        ("embedding", "direct"),
        ("qk_norm_rope", "tiled"),
        ("linear_recurrence", "scan"),
        ("pooling", "direct"),
        ("topk_router", "teams"),
        ("quantise_mxfp4", "teams"),
    ],
)
def test_a_model_s_call_compiles_into_a_library(op, schedule, target, device):
    require_target(target)
    wanted = forward_kernel(op, device)
    library = compile_specialised(read_sources(GENERATED), target, False, wanted)
    assert f"_{schedule}_" in wanted.kernel
    assert f"{wanted.kernel}_specialised".encode() in library


@pytest.mark.parametrize(
    ("op", "most_loads"), [("embedding", 2), ("partial_rope", 8), ("causal_conv_silu", 7), ("pooling", 9)]
)
def test_nvcc_merges_a_batch_s_reads_of_a_table(op, most_loads):
    """The source reads a table once for each element, and a small change keeps nvcc from merging those."""
    require_target("nvidia")
    compiler = find_toolchain("nvidia").kernels
    flags = [flag for flag in compiler.flags if flag != "-c" and not flag.startswith("-gencode")]
    to_ptx = replace(compiler, flags=(*flags, "-ptx", "-arch=sm_90"))
    sources = {**read_sources(GENERATED), "hip/kernel.hip": forward_kernel(op, "h100").source()}
    with open_build_dir(sources) as build_dir:
        ptx = build_dir.run(to_ptx, ["hip/kernel.hip"], "kernel.ptx").decode()
    assert 0 < ptx.count("ld.global") <= most_loads


ROTATION = """
op: rotation
axes: {batch: "x.shape[:1]", row: "x.shape[1:2]", col: {run: "x.shape[2:]", split: [half = 2, lane]}}
inputs: {x: [batch, row, col], cos: [row, col], sin: [row, col]}
outputs: {y: [batch, row, col]}
forward: y = x * cos + (2 * half - 1) * Partner(x, half) * sin
"""


def test_nvcc_finishes_a_tile_of_many_operands():
    """See at_shared_address in runtime/device/platform.h."""
    require_target("nvidia")
    sources = {name: text.encode() for name, text in compile_specs([parse_spec(ROTATION)]).items()}
    text = sources["hip/ops/rotation.hip"].decode().partition("#if defined(OPSMITH_HOST_PASS)")[0]
    tiles = re.sub(r"(?m)^OPSMITH_(?!TILED_KERNEL\(\w+backward\w+bf16).*\n", "", text)
    assert "OPSMITH_TILED_KERNEL" in tiles
    compiler = find_toolchain("nvidia").kernels
    limited = type(compiler)(("timeout", "120", *compiler.program), compiler.flags)
    with open_build_dir(sources | {"hip/tiles.hip": tiles.encode()}) as build_dir:
        assert b"_tiled_bf16" in build_dir.run(limited, ["hip/tiles.hip"], "tiles.o")
