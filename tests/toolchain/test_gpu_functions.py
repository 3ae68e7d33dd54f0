"""Every scalar function, compiled for the cards. Nothing here runs a kernel."""

import re

import pytest

from opsmith.build import amd, build_library
from opsmith.build.code_objects import compile_code_objects, kernel_resources
from opsmith.compile import compile_specs
from opsmith.ir.functions import CONVERSIONS, FUNCTIONS
from opsmith.spec import parse_spec
from support.small_specs import spec_text
from support.toolchains import require_hiprtc, require_target

pytestmark = pytest.mark.slow

FUNCTIONS_IN_AN_OP = 8
DECLARATION = re.compile(r"^OPSMITH_\w*KERNEL\((\w+).*\n", re.MULTILINE)


def call(function):
    spelling = function.spellings[0]
    arguments = ["2" if name == "n" else own for name, own in zip(function.arguments, "xz", strict=False)]
    return f"{spelling}({', '.join(arguments)})" if spelling.isidentifier() else f"x {spelling} z"


def sources(functions_in_an_op):
    calls = [call(function) for node, function in FUNCTIONS.items() if node not in CONVERSIONS]
    calls += ["x * (col // k)", "x * (col % k)", "Cast(x, z)", "Cast(z, float8_e4m3fnuz)", "Cast(x, int8)"]
    sums = [
        " + ".join(calls[at : at + functions_in_an_op]) for at in range(0, len(calls), functions_in_an_op)
    ]
    texts = [spec_text(f"y = {terms}").replace("sample", f"sample{n}", 1) for n, terms in enumerate(sums)]
    return {name: text.encode() for name, text in compile_specs([*map(parse_spec, texts)]).items()}


def kernels(compiler, pattern):
    def keep(line):
        return line[0] * bool(re.search(pattern, line[1]))

    chosen = {
        name: DECLARATION.sub(keep, text.decode()).encode() if name.endswith(".hip") else text
        for name, text in sources(FUNCTIONS_IN_AN_OP).items()
        if name.endswith((".h", ".hip"))
    }
    return [
        kernel
        for code in compile_code_objects(chosen, compiler, "gfx942")
        for kernel in kernel_resources(code)
    ]


def test_none_spills_on_amd():
    require_target("amd")
    found = kernels(amd.device_compiler("gfx942"), "_f64|tiled_f32|forward_tiled_bf16")
    assert len(found) >= 5 * len(FUNCTIONS) // FUNCTIONS_IN_AN_OP
    assert [kernel for kernel in found if kernel.spills or kernel.scratch] == []


def test_hiprtc_compiles_them():
    require_hiprtc()
    assert kernels(amd.hiprtc_compiler("gfx942"), "forward_scalar")


def test_nvcc_compiles_them(tmp_path):
    require_target("nvidia")
    assert build_library(sources(2 * len(FUNCTIONS)), tmp_path, "nvidia", ["sm_90"]).exists()
