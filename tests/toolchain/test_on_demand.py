"""Libraries that compile a pass's kernels at its first call. The emulator runs them as a GPU would."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opsmith
from opsmith.build.code_objects import bundled_code_objects, kernel_resources
from opsmith.build.on_demand import Batch, compile_with_kernels
from opsmith.cli.rendering import render_sources
from opsmith.run import Library
from support.toolchains import require_target

SPEC = """
op: {name}
summary: Multiply by a weight for each column.
axes: {{row: "x.shape[:-1]", col: "x.shape[-1:]"}}
inputs: {{x: [row, col], weight: [col]}}
outputs: {{y: [row, col]}}
forward: y = x * weight
"""


def test_a_call_compiles_its_own_pass_and_type_once(tmp_path, capfd):
    name = f"weigh_{uuid.uuid4().hex[:8]}"
    (tmp_path / "op.yaml").write_text(SPEC.format(name=name))
    whole = opsmith.load(tmp_path / "op.yaml", "emulator")
    op = whole.on(whole.builder.growing("emulator"))
    x, weight = np.arange(24, dtype=np.float32).reshape(3, 8), np.full(8, 2, np.float32)

    def compiled():
        return [line.split()[3] for line in capfd.readouterr().err.splitlines() if f"of {name} for" in line]

    assert compiled() == ["launcher"]
    with pytest.raises(opsmith.CallError, match="weight"):
        op.forward(x, weight[:5])
    assert compiled() == []

    with ThreadPoolExecutor(3) as pool:
        for y in pool.map(lambda _: op.forward(x, weight).y, range(3)):
            np.testing.assert_array_equal(y, 2 * x)
    np.testing.assert_array_equal(op.forward(x.T, weight[:3]).y, 2 * x.T)
    assert compiled() == ["forward"]

    np.testing.assert_array_equal(op.backward(x, x=x, weight=weight).dweight, (x * x).sum(0))
    np.testing.assert_array_equal(op.forward(x.astype(np.float16), weight).y, 2 * x)
    assert compiled() == ["backward", "forward"]

    again = whole.on(whole.builder.growing("emulator"))
    np.testing.assert_array_equal(again.forward(x, weight).y, 2 * x)
    alone = whole.on(Library(again.library.path, "emulator"))
    np.testing.assert_array_equal(alone.forward(x.astype(np.float64), weight.astype(np.float64)).y, 2 * x)
    assert compiled() == []


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
def test_a_library_for_a_card_has_only_the_kernels_asked_for(vendor, tmp_path):
    require_target(vendor)
    wanted, other = "silu_forward_tiled_bf16", "silu_forward_tiled_f16"
    library = compile_with_kernels(render_sources(["silu"]), vendor, [Batch("silu", "forward", (wanted,))])
    # A kernel's symbol spells the length of its name before it.
    assert [f"{len(name)}{name}I".encode() in library for name in (wanted, other)] == [True, False]
    if vendor == "amd":
        (tmp_path / "library.so").write_bytes(library)
        codes = bundled_code_objects(tmp_path / "library.so", "gfx942")
        assert sum("silu" in kernel.kernel for code in codes for kernel in kernel_resources(code)) == 1
